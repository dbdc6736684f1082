#include "control/socket_file.h"

#include "common/socket_path.h"
#include "log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static int choose_path(struct socket_file *file, const char *given, struct buf *why)
{
    AUTO_BUF struct buf path = {};
    AUTO_BUF struct buf causes = {};

    if (!given) {
        int error = socket_path_create(&path, &causes);

        if (error)
            return buf_fail(why, error, "no folder for the control socket (name one with -s): %s",
                            buf_str(&causes));
        if (causes.len)
            log_message("%s; the control socket is %s", buf_str(&causes), buf_str(&path));
    } else if (given[0] == '/') {
        buf_puts(&path, given);
    } else {
        AUTO_FREE char *here = getcwd(nullptr, 0);

        if (!here)
            return buf_fail(why, -errno, "cannot place the socket %s: %s", given, strerror(errno));
        buf_printf(&path, "%s/%s", here[1] ? here : "", given);
    }

    file->path = buf_take(&path);
    if (file->path)
        buf_printf(&path, "%s.lock", file->path);
    file->lock_path = file->path ? buf_take(&path) : nullptr;
    return file->lock_path ? 0 : buf_fail(why, -ENOMEM, "out of memory");
}

/* Makes the folders above a path, as far as it can. */
static int make_folders(char *path)
{
    int error = 0;

    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0755) < 0 && errno != EEXIST && !error)
            error = -errno;
        *slash = '/';
    }
    return error;
}

static int open_lock(char *path)
{
    const int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    int fd = open(path, flags, 0600);

    if (fd < 0 && errno == ENOENT) {
        int error = make_folders(path);

        fd = open(path, flags, 0600);
        if (fd < 0 && error)
            return error;
    }
    return fd < 0 ? -errno : fd;
}

static bool is_file_at(int fd, const char *path)
{
    struct stat held;
    struct stat named;

    return fstat(fd, &held) == 0 && lstat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

static int take_lock(struct socket_file *file, struct buf *why)
{
    enum { ATTEMPTS = 10 };
    int error = -ESTALE;

    /* A daemon removes its lock file as it leaves, perhaps between our open and our flock. */
    for (int attempt = 0; attempt < ATTEMPTS && error == -ESTALE; attempt++) {
        int fd = open_lock(file->lock_path);

        if (fd < 0)
            return buf_fail(why, fd, "cannot create %s: %s", file->lock_path, strerror(-fd));
        if (flock(fd, LOCK_EX | LOCK_NB) < 0) {
            error = -errno;
        } else if (is_file_at(fd, file->lock_path)) {
            file->lock = fd;
            return 0;
        }
        close(fd);
    }
    if (error == -EWOULDBLOCK)
        return buf_fail(why, -EADDRINUSE,
                        "another daemon is already running on %s (name another socket with -s)",
                        file->path);
    return buf_fail(why, error, "cannot lock %s: %s", file->lock_path, strerror(-error));
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Only a socket that nobody listens on is ours to remove. */
static int clear_leftover(const char *path, struct buf *why)
{
    struct stat info;

    if (lstat(path, &info) < 0)
        return 0;
    if (!S_ISSOCK(info.st_mode))
        return buf_fail(why, -EEXIST, "cannot listen on %s: it exists and is not a socket", path);

    int probe = new_socket();
    int error = probe < 0 ? -errno : socket_path_dial(probe, path);
    if (probe >= 0)
        close(probe);
    if (error == 0 || error == -EAGAIN || error == -EPROTOTYPE)
        return buf_fail(why, -EADDRINUSE, "another program is already listening on %s", path);
    if (error == -ECONNREFUSED)
        error = unlink(path) < 0 ? -errno : 0;
    return error ? buf_fail(why, error, "cannot replace %s: %s", path, strerror(-error)) : 0;
}

static int start_listening(struct socket_file *file)
{
    file->fd = new_socket();
    if (file->fd < 0)
        return -errno;

    mode_t mask = umask(0177);
    int error = socket_path_bind(file->fd, file->path);
    umask(mask);
    if (error)
        return error;
    file->bound = true;
    return listen(file->fd, SOMAXCONN) < 0 ? -errno : 0;
}

static void set_mode(const char *path, mode_t type, mode_t mode)
{
    struct stat info;

    if (lstat(path, &info) < 0 || (info.st_mode & S_IFMT) != type ||
        (info.st_mode & ALLPERMS) == mode)
        return;
    /* Never through a link. Without /proc the C library cannot promise that, and says so. */
    if (fchmodat(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW) < 0 &&
        (errno != EOPNOTSUPP || access("/proc/self", F_OK) == 0 || chmod(path, mode) < 0))
        log_message("cannot set the mode of %s: %s", path, strerror(errno));
}

static void set_folder_mode(struct socket_file *file)
{
    if (!file->is_default)
        return;

    char *slash = strrchr(file->path, '/');
    *slash = '\0';
    set_mode(file->path, S_IFDIR, file->shared ? 0711 : 0700);
    *slash = '/';
}

int socket_file_open(struct socket_file *file, const char *path, struct buf *why)
{
    *file = (struct socket_file){ .fd = -1, .lock = -1, .is_default = !path };

    int error = choose_path(file, path, why);
    if (!file->lock_path)
        return error;
    error = take_lock(file, why);
    if (!error)
        error = clear_leftover(file->path, why);
    if (error)
        return error;
    error = start_listening(file);
    if (error)
        return buf_fail(why, error, "cannot listen on %s: %s", file->path, strerror(-error));
    set_folder_mode(file);
    return 0;
}

/* A mode can name only one group and there are two, so credentials decide who stays. */
void socket_file_share(struct socket_file *file, bool shared)
{
    if (file->shared == shared)
        return;
    file->shared = shared;
    set_mode(file->path, S_IFSOCK, shared ? 0666 : 0600);
    set_folder_mode(file);
}

void socket_file_close(struct socket_file *file)
{
    /* If somebody has removed our files, those at these paths are another daemon's. */
    if (file->lock >= 0 && is_file_at(file->lock, file->lock_path)) {
        if (file->bound)
            unlink(file->path);
        unlink(file->lock_path);
    }
    if (file->fd >= 0)
        close(file->fd);
    if (file->lock >= 0)
        close(file->lock);
    free(file->path);
    free(file->lock_path);
}
