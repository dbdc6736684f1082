#include "output/place.h"

#include "common/util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

enum { MAX_LINKS = 40, PROC_MAGIC = 0x9fa0 };

static const char cannot_reach[] = "cannot reach its folder";
static const char cannot_open[] = "cannot open it";

struct walk {
    struct place *place;
    struct trouble *trouble;
    char *rest; /* what is left to walk, at the end of `path` */
    int links;
    bool
        tainted; /* another user could have replaced a folder on the way, or an entry in this one */
    char path[PATH_MAX];
};

static int fail(struct trouble *trouble, const char *step, int error)
{
    *trouble = (struct trouble){ step, error };
    return error ? -error : -EPERM;
}

int place_inherited(const char *path)
{
    char own[32];

    if (strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;

    snprintf(own, sizeof own, "/proc/%d/fd/", (int)getpid());
    const char *const folders[] = { "/dev/fd/", "/proc/self/fd/", own };
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        size_t size = strlen(folders[i]);

        if (strncmp(path, folders[i], size) == 0 && (path[size] == '1' || path[size] == '2') &&
            path[size + 1] == '\0')
            return path[size] - '0';
    }
    return -1;
}

static void enter(struct walk *walk, int folder, const struct stat *status)
{
    bool writable = status->st_mode & (S_IWGRP | S_IWOTH);

    place_close(walk->place);
    walk->place->folder = folder;
    if (geteuid() != 0)
        return;
    /* In a sticky folder others may add entries, but cannot move root's. */
    walk->tainted |= status->st_uid != 0 || (writable && !(status->st_mode & S_ISVTX));
    walk->place->exposed = walk->tainted || writable;
}

/* Opens an entry itself, be it a link. Returns a descriptor or -errno. */
static int look(int folder, const char *name, struct stat *status)
{
    int fd = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    if (fd >= 0 && fstat(fd, status) == 0)
        return fd;
    int error = errno;
    if (fd >= 0)
        close(fd);
    return error ? -error : -EIO;
}

/* Puts a path before what is left to walk. */
static int push(struct walk *walk, const char *path)
{
    size_t size = strlen(path);

    if (!*walk->rest && (walk->place->inherited = place_inherited(path)) >= 0)
        return 0;
    if (size > (size_t)(walk->rest - walk->path))
        return fail(walk->trouble, cannot_reach, ENAMETOOLONG);
    walk->rest -= size;
    memcpy(walk->rest, path, size); /* NOLINT(bugprone-not-null-terminated-result) */
    if (path[0] != '/')
        return 0;

    struct stat status = {};
    int root = look(AT_FDCWD, "/", &status);
    if (root < 0)
        return fail(walk->trouble, cannot_reach, -root);
    enter(walk, root, &status);
    return 0;
}

static int follow(struct walk *walk, int link, const struct stat *status)
{
    char target[PATH_MAX];
    struct statfs system;

    if (walk->tainted || (walk->place->exposed && (status->st_uid != 0 || status->st_nlink > 1)))
        return fail(walk->trouble, "will not follow a link that another user could have planted",
                    0);
    if (++walk->links > MAX_LINKS)
        return fail(walk->trouble, cannot_reach, ELOOP);
    if (!*walk->rest && fstatfs(link, &system) == 0 && system.f_type == PROC_MAGIC) {
        walk->place->magic = true;
        return 0;
    }
    ssize_t size = readlinkat(link, "", target, sizeof target - 1);
    if (size < 0)
        return fail(walk->trouble, cannot_reach, errno);
    target[size] = '\0';
    return push(walk, target);
}

/* Takes the next name off the path, and enters or follows it. */
static int advance(struct walk *walk)
{
    struct place *place = walk->place;
    struct stat status = {};

    walk->rest += strspn(walk->rest, "/");
    size_t size = strcspn(walk->rest, "/");
    if (size == 0 || size > NAME_MAX)
        return fail(walk->trouble, cannot_open, size ? ENAMETOOLONG : EISDIR);
    *(char *)mempcpy(place->name, walk->rest, size) = '\0';
    walk->rest += size;

    bool last = !*walk->rest;
    int fd = look(place->folder, place->name, &status);
    if (fd == -ENOENT && last)
        return 0;
    if (fd == -ENOENT) {
        if (mkdirat(place->folder, place->name, 0755) < 0 && errno != EEXIST)
            return fail(walk->trouble, "cannot create its folder", errno);
        fd = look(place->folder, place->name, &status);
    }
    if (fd < 0)
        return fail(walk->trouble, last ? cannot_open : cannot_reach, -fd);
    if (S_ISDIR(status.st_mode) && !last) {
        enter(walk, fd, &status);
        return 0;
    }

    int result = 0;
    if (S_ISLNK(status.st_mode))
        result = follow(walk, fd, &status);
    else if (!last)
        result = fail(walk->trouble, cannot_reach, ENOTDIR);
    close(fd);
    return result;
}

int place_find(struct place *place, const char *path, struct trouble *trouble)
{
    struct walk walk = { .place = place, .trouble = trouble };

    *place = (struct place){ .folder = -1, .inherited = -1 };
    walk.rest = walk.path + sizeof walk.path - 1;
    int result = push(&walk, path);
    while (result == 0 && *walk.rest)
        result = advance(&walk);
    return result;
}

/* One look at the name gives both facts, so a link that is removed meanwhile hides nothing. */
static bool has_one_name(const struct place *place, int fd)
{
    struct stat opened;
    struct stat named;

    return fstat(fd, &opened) == 0 &&
           fstatat(place->folder, place->name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           named.st_dev == opened.st_dev && named.st_ino == opened.st_ino && named.st_nlink == 1;
}

static bool is_fifo(const struct place *place)
{
    struct stat status;

    return fstatat(place->folder, place->name, &status, 0) == 0 && S_ISFIFO(status.st_mode);
}

int place_open(const struct place *place, mode_t mode, bool may_wait, struct trouble *trouble)
{
    int flags = O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | (may_wait ? 0 : O_NONBLOCK) |
                (place->magic ? 0 : O_NOFOLLOW);

    if (place->inherited >= 0) {
        int copy = fcntl(place->inherited, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

        return copy < 0 ? fail(trouble, cannot_open, errno) : copy;
    }

    int fd = openat(place->folder, place->name, flags | O_CREAT | O_EXCL, mode);
    if (fd >= 0) {
        /* Undoes the umask. Where the file system has no modes, the log is still of use. */
        fchmod(fd, mode);
        return fd;
    }
    if (errno != EEXIST)
        return fail(trouble, "cannot create it", errno);

    fd = openat(place->folder, place->name, flags);
    if (fd < 0) {
        int error = errno;

        return fail(trouble, cannot_open, error == ENXIO && is_fifo(place) ? EAGAIN : error);
    }
    if (place->exposed && !has_one_name(place, fd)) {
        close(fd);
        return fail(trouble, "will not write through a link that another user could have planted",
                    0);
    }
    return fd;
}

void place_close(struct place *place)
{
    if (place->folder >= 0)
        close(place->folder);
    place->folder = -1;
}
