#include "process/listen.h"

#include "output/place.h"
#include "process/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uthash.h>

enum { BACKLOG = INT_MAX }; /* the kernel lowers it to net.core.somaxconn */

struct listener {
    UT_hash_handle hh;
    struct endpoint endpoint;
    int type;
    uint16_t port;
    int fd; /* -1 while it waits for its address */
    mode_t mode;
    size_t holds;
    dev_t device; /* with `inode`, the socket file that we made */
    ino_t inode;
    char text[];
};

static const char *file_of(const struct listener *listener)
{
    return listener->endpoint.any.sa_family == AF_UNIX ? listener->endpoint.local.sun_path
                                                       : nullptr;
}

static bool is_our_file(const struct listener *listener, const struct stat *file)
{
    return S_ISSOCK(file->st_mode) && file->st_dev == listener->device &&
           file->st_ino == listener->inode;
}

static bool file_is_in_place(const struct listener *listener)
{
    struct stat file;

    return lstat(file_of(listener), &file) == 0 && is_our_file(listener, &file);
}

static mode_t file_mode(const struct spec *child)
{
    return child->settings->umask == UNSET ? 0660 : 0666 & ~child->settings->umask;
}

static int set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value));
}

/* Returns the listening descriptor, or -errno. */
static int open_socket(const struct listener *listener, bool share_port)
{
    int family = listener->endpoint.any.sa_family;
    bool stream = listener->type == SOCK_STREAM;
    int fd = socket(family, listener->type | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    /* On a datagram socket SO_REUSEADDR would hide that the port is busy. */
    if ((family != AF_UNIX && stream && set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0) ||
        (family == AF_INET6 && set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1) < 0) ||
        (share_port && set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1) < 0) ||
        bind(fd, &listener->endpoint.any, listener->endpoint.size) < 0 ||
        (stream && listen(fd, BACKLOG) < 0)) {
        int error = -errno;
        close(fd);
        return error;
    }
    if (share_port)
        set_option(fd, SOL_SOCKET, SO_REUSEPORT, 0);
    return fd;
}

/* Sets whether our sockets on the newcomer's port let it in. False if there are none. */
static bool admit_to_port(struct listeners *listeners, const struct listener *newcomer, bool admit)
{
    bool any = false;

    for (const struct listener *held = listeners->table; held; held = held->hh.next) {
        if (held->fd >= 0 && held->port == newcomer->port && held->type == newcomer->type &&
            held->endpoint.any.sa_family == newcomer->endpoint.any.sa_family) {
            set_option(held->fd, SOL_SOCKET, SO_REUSEPORT, admit);
            any = true;
        }
    }
    return any;
}

static int open_port(struct listeners *listeners, const struct listener *listener)
{
    int fd = open_socket(listener, false);

    /* A reload from 127.0.0.1:80 to 0.0.0.0:80 needs both at once. */
    if (fd == -EADDRINUSE && admit_to_port(listeners, listener, true)) {
        fd = open_socket(listener, true);
        admit_to_port(listeners, listener, false);
    }
    return fd;
}

/* Removes a socket file that nobody listens on, and nothing else. */
static int remove_stale_file(const struct listener *listener, const struct place *place)
{
    struct stat file;

    if (lstat(file_of(listener), &file) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (!S_ISSOCK(file.st_mode))
        return -ENOTSOCK;

    int fd = socket(AF_UNIX, listener->type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    bool stale =
        connect(fd, &listener->endpoint.any, listener->endpoint.size) < 0 && errno == ECONNREFUSED;
    close(fd);
    if (!stale)
        return -EADDRINUSE;
    return unlinkat(place->folder, place->name, 0) < 0 ? -errno : 0;
}

/* Returns the listening descriptor, or -errno: -ELOOP for a link that cannot be trusted. */
static int open_file(struct listener *listener)
{
    struct place place;
    struct trouble trouble = {};
    struct stat file;
    mode_t mask = umask(022);
    int result = place_find(&place, file_of(listener), &trouble);

    if (result < 0 && !trouble.error)
        result = -ELOOP;
    if (result == 0)
        result = remove_stale_file(listener, &place);
    if (result == 0) {
        umask(0777 & ~listener->mode);
        result = open_socket(listener, false);
    }
    umask(mask);
    if (result >= 0 && fstatat(place.folder, place.name, &file, AT_SYMLINK_NOFOLLOW) == 0) {
        listener->device = file.st_dev;
        listener->inode = file.st_ino;
    }
    place_close(&place);
    return result;
}

/* Gives the listener a new socket, in place of any that it has. Returns 0 or -errno. */
static int bind_anew(struct listeners *listeners, struct listener *listener)
{
    int fd = file_of(listener) ? open_file(listener) : open_port(listeners, listener);

    if (fd < 0)
        return fd;
    if (listener->fd >= 0)
        close(listener->fd);
    listener->fd = fd;
    return 0;
}

/* Works through a descriptor, as the child's user may be able to put a link in the file's place. */
static int hand_file_over(const struct listener *listener, const struct spec *child)
{
    const struct identity *identity = child->settings->identity;
    uid_t uid = identity && identity->uid != (uid_t)-1 ? identity->uid : geteuid();
    gid_t gid = identity ? identity->gid : (gid_t)-1;
    int fd = open(file_of(listener), O_PATH | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0)
        return -errno;

    char link[32];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);

    struct stat file;
    int error = 0;
    if (fstat(fd, &file) < 0 || !is_our_file(listener, &file))
        error = -EADDRINUSE;
    else if (((file.st_mode & 0777) != file_mode(child) && chmod(link, file_mode(child)) < 0) ||
             fchownat(fd, "", uid, gid, AT_EMPTY_PATH) < 0)
        error = -errno;
    close(fd);
    return error;
}

static int fail(struct buf *why, int error, const char *address)
{
    const char *cause = strerror(-error);

    if (error == -ENOTSOCK)
        cause = "a file that is not a socket is in the way";
    else if (error == -ELOOP)
        cause = "a link in its path loops, or could have been planted by another user";
    return buf_fail(why, error, "cannot listen on %s: %s", address, cause);
}

static struct listener *find(const struct listeners *listeners, const struct address *address)
{
    struct listener *listener;

    HASH_FIND_STR(listeners->table, address->text, listener);
    return listener;
}

static void discard(struct listener *listener)
{
    if (listener->fd >= 0) {
        if (file_of(listener) && file_is_in_place(listener))
            unlink(file_of(listener));
        close(listener->fd);
    }
    free(listener);
}

static int add(struct listeners *listeners, const struct address *address, mode_t mode)
{
    struct endpoint endpoint;
    int error = endpoint_of(address, &endpoint);

    if (error)
        return error;

    size_t size = strlen(address->text) + 1;
    struct listener *listener = calloc(1, sizeof(*listener) + size);
    if (!listener)
        return -ENOMEM;
    memcpy(listener->text, address->text, size);
    listener->endpoint = endpoint;
    listener->type = address->type;
    listener->port = address->port;
    listener->holds = 1;
    listener->mode = mode;
    listener->fd = -1;

    error = bind_anew(listeners, listener);
    if (error == 0 || (error == -EADDRINUSE && listeners->patient)) {
        HASH_ADD_STR(listeners->table, text, listener);
        if (listener->hh.tbl)
            return 0;
        error = -ENOMEM;
    }
    discard(listener);
    return error;
}

static void release_first(struct listeners *listeners, const struct spec *child, size_t count)
{
    for (size_t i = 0; i < count && listeners->table; i++) {
        struct listener *listener = find(listeners, child->listen[i]);
        if (listener && --listener->holds == 0) {
            HASH_DEL(listeners->table, listener);
            discard(listener);
        }
    }
}

size_t listen_count(const struct spec *child)
{
    size_t count = 0;

    while (child->kind == KIND_CHILD && child->listen && child->listen[count])
        count++;
    return count;
}

int listen_hold(struct listeners *listeners, const struct spec *child, struct buf *why)
{
    size_t count = listen_count(child);

    for (size_t i = 0; i < count; i++) {
        const struct address *address = child->listen[i];
        struct listener *listener = find(listeners, address);
        if (listener) {
            listener->holds++;
            continue;
        }

        int error = add(listeners, address, file_mode(child));
        if (error) {
            release_first(listeners, child, i);
            return fail(why, error, address->text);
        }
    }
    return 0;
}

void listen_release(struct listeners *listeners, const struct spec *child)
{
    release_first(listeners, child, listen_count(child));
}

void listen_catch_up(struct listeners *listeners)
{
    listeners->patient = false;
    for (struct listener *listener = listeners->table; listener; listener = listener->hh.next)
        if (listener->fd < 0)
            bind_anew(listeners, listener);
}

static bool is_shut_down(const struct listener *listener)
{
    struct pollfd socket = { .fd = listener->fd, .events = POLLRDHUP };

    return poll(&socket, 1, 0) > 0 && (socket.revents & POLLRDHUP);
}

/* Undoes what servers do to a socket that they take for their own: unlink() and shutdown(). Only a
 * TCP socket can be made to listen again. */
static int repair(struct listeners *listeners, struct listener *listener, const struct spec *child)
{
    bool has_file = file_of(listener) != nullptr;
    int error = 0;

    listener->mode = file_mode(child);
    if (listener->fd >= 0 && !has_file && listener->type == SOCK_STREAM)
        return listen(listener->fd, BACKLOG) < 0 ? -errno : 0;
    if (listener->fd < 0 || is_shut_down(listener) || (has_file && !file_is_in_place(listener)))
        error = bind_anew(listeners, listener);
    return error || !has_file ? error : hand_file_over(listener, child);
}

int listen_fd(struct listeners *listeners, const struct spec *child, size_t index, struct buf *why)
{
    const struct address *address = child->listen[index];
    struct listener *listener = find(listeners, address);
    int error = listener ? repair(listeners, listener, child) : -EBADF;

    return error ? fail(why, error, address->text) : listener->fd;
}
