#include "common/socket_path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_NAME "/control.sock"

enum place { PLACE_RUN, PLACE_XDG, PLACE_SHM, PLACE_TMPDIR, PLACE_TMP, PLACE_COUNT };

static const char *absolute_variable(const char *name)
{
    const char *value = getenv(name);

    return value && value[0] == '/' ? value : nullptr;
}

/* Sets `folder` to where a daemon of this uid would be. False if it has no such place. */
static bool default_folder(enum place place, uid_t uid, struct buf *folder)
{
    const char *parent = nullptr;

    if (place == PLACE_RUN && uid == 0)
        parent = "/run";
    else if (place == PLACE_XDG && uid == geteuid())
        parent = absolute_variable("XDG_RUNTIME_DIR");
    else if (place == PLACE_SHM)
        parent = "/dev/shm";
    else if (place == PLACE_TMPDIR)
        parent = absolute_variable("TMPDIR");
    else if (place == PLACE_TMP)
        parent = "/tmp";
    if (!parent || (place == PLACE_TMPDIR && strcmp(parent, "/tmp") == 0))
        return false;

    buf_clear(folder);
    buf_printf(folder, "%s/supervised", parent);
    if (place >= PLACE_SHM)
        buf_printf(folder, "-%u", uid);
    return !folder->failed;
}

static int add_cause(struct buf *why, int error, const char *path, const char *cause)
{
    return buf_fail(why, error, "%s%s: %s", why->len ? "; " : "", path,
                    cause ? cause : strerror(-error));
}

/* Why somebody other than `uid` might have put a socket in the folder, or nullptr. */
static const char *distrust(const char *folder, uid_t uid)
{
    struct stat info;

    if (lstat(folder, &info) < 0)
        return nullptr;
    if (info.st_uid != uid)
        return "refused, as another user owns that folder";
    if (!S_ISDIR(info.st_mode))
        return "refused, as that is not a folder";
    if (info.st_mode & (S_IWGRP | S_IWOTH))
        return "refused, as others may write to that folder";
    return nullptr;
}

int socket_path_create(struct buf *path, struct buf *why)
{
    AUTO_BUF struct buf folder = {};
    AUTO_BUF struct buf unwritable = {};
    uid_t uid = geteuid();

    for (enum place place = 0; place < PLACE_COUNT; place++) {
        if (!default_folder(place, uid, &folder))
            continue;
        const char *name = buf_str(&folder);
        bool exists = mkdir(name, 0700) == 0 || errno == EEXIST;
        const char *doubt = exists ? distrust(name, uid) : nullptr;

        if (doubt) {
            add_cause(why, -EPERM, name, doubt);
        } else if (!exists || access(name, W_OK | X_OK) < 0) {
            add_cause(&unwritable, -errno, name, nullptr);
        } else {
            buf_printf(path, "%s" SOCKET_NAME, name);
            return path->failed ? add_cause(why, -ENOMEM, name, nullptr) : 0;
        }
    }
    return buf_fail(why, -EACCES, "%s%s", why->len && unwritable.len ? "; " : "",
                    buf_str(&unwritable));
}

/* A path that is too long for an address is reached through a descriptor of its folder. */
static int use_address(int fd, const char *path, bool binds)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    const size_t room = sizeof address.sun_path;
    const char *name = strrchr(path, '/');
    int folder = -1;

    if (!path[0])
        return -ENOENT;
    size_t size = (size_t)snprintf(address.sun_path, room, "%s", path);
    if (size >= room && name && access("/proc/self/fd", X_OK) == 0) {
        AUTO_BUF struct buf parent = {};

        buf_add(&parent, path, (size_t)(name - path) + 1);
        folder = parent.failed ? -1 : open(buf_str(&parent), O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (folder < 0)
            return -errno;
        size = (size_t)snprintf(address.sun_path, room, "/proc/self/fd/%d%s", folder, name);
    }

    const struct sockaddr *generic = (const struct sockaddr *)&address;
    int result = -ENAMETOOLONG;
    if (size < room) {
        result = binds ? bind(fd, generic, sizeof address) : connect(fd, generic, sizeof address);
        result = result < 0 ? -errno : 0;
    }
    if (folder >= 0)
        close(folder);
    return result;
}

int socket_path_bind(int fd, const char *path)
{
    return use_address(fd, path, true);
}

int socket_path_dial(int fd, const char *path)
{
    return use_address(fd, path, false);
}

static int connect_to(const char *path, struct buf *why)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return add_cause(why, -errno, path, nullptr);

    int error = socket_path_dial(fd, path);
    if (error == 0)
        return fd;
    close(fd);
    return add_cause(why, error, path, nullptr);
}

/* Of several failures, being kept out says the most: there is a daemon. */
static int connect_default(uid_t uid, int error, struct buf *why)
{
    AUTO_BUF struct buf path = {};

    for (enum place place = 0; place < PLACE_COUNT; place++) {
        if (!default_folder(place, uid, &path))
            continue;
        const char *doubt = distrust(buf_str(&path), uid);
        buf_puts(&path, SOCKET_NAME);
        int fd =
            doubt ? add_cause(why, -EPERM, buf_str(&path), doubt) : connect_to(buf_str(&path), why);

        if (fd >= 0)
            return fd;
        if (fd == -EACCES)
            error = fd;
    }
    return error;
}

int socket_path_connect(const char *path, struct buf *why)
{
    AUTO_BUF struct buf tried = {};
    uid_t uid = geteuid();
    int fd = path ? connect_to(path, &tried) : connect_default(uid, -ENOENT, &tried);

    if (fd < 0 && !path && uid != 0)
        fd = connect_default(0, fd, &tried);
    return fd < 0 ? buf_fail(why, fd, "%s", buf_str(&tried)) : fd;
}
