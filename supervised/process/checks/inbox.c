#include "process/checks/inbox.h"

#include "process/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    MESSAGE_SIZE = 4096, /* as in systemd */
    READS_PER_TURN = 16,
    READS_PER_DRAIN = 1024, /* more than a queue holds, yet a flood cannot keep us */
};

struct inbox {
    ev_io io; /* its descriptor is -1 once a pipe has ended */
    struct ev_loop *loop;
    bool (*read_one)(struct inbox *inbox); /* false when there is no more */
    inbox_fn *deliver;
    void *context;
    pid_t pid;
    uid_t uid;
    bool heard_ready;
    char address[8]; /* the kernel picks five hex digits */
};

static void hang_up(struct inbox *inbox)
{
    ev_io_stop(inbox->loop, &inbox->io);
    if (inbox->io.fd >= 0)
        close(inbox->io.fd);
    inbox->io.fd = -1;
}

/* The session covers a child that starts as root and changes its user by itself. */
static bool may_speak(const struct inbox *inbox, const struct msghdr *message)
{
    const struct cmsghdr *control = CMSG_FIRSTHDR(message);
    struct ucred sender;

    if (!control || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_CREDENTIALS)
        return false;
    memcpy(&sender, CMSG_DATA(control), sizeof(sender));
    return sender.uid == inbox->uid || sender.uid == 0 ||
           (sender.pid > 0 && (sender.pid == inbox->pid || getsid(sender.pid) == inbox->pid));
}

static bool read_socket(struct inbox *inbox)
{
    /* With room for credentials alone, the kernel closes any descriptor that was sent along. That
     * is also the answer that BARRIER=1 waits for. */
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    char text[MESSAGE_SIZE + 1];
    struct iovec room = { text, MESSAGE_SIZE };
    struct msghdr message = {
        .msg_iov = &room,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof(control),
    };
    ssize_t size = recvmsg(inbox->io.fd, &message, MSG_CMSG_CLOEXEC);

    if (size < 0)
        return false;
    if (!may_speak(inbox, &message))
        return true;

    text[size] = '\0';
    struct notice notice = { .status = "it sent a notification too long to be read" };
    if (!(message.msg_flags & MSG_TRUNC))
        notice = notice_parse(text);
    inbox->deliver(inbox->context, &notice);
    return true;
}

/* Reads on after the newline, so that a child that writes again gets no SIGPIPE. */
static bool read_pipe(struct inbox *inbox)
{
    char bytes[512];
    ssize_t size = read(inbox->io.fd, bytes, sizeof(bytes));

    if (size == 0) {
        struct notice notice = { .status = "it closed its ready descriptor with no newline" };
        hang_up(inbox);
        if (!inbox->heard_ready)
            inbox->deliver(inbox->context, &notice);
    } else if (size > 0 && !inbox->heard_ready && memchr(bytes, '\n', size)) {
        inbox->heard_ready = true;
        inbox->deliver(inbox->context, &(struct notice){ .ready = true });
    }
    return size > 0;
}

static void read_up_to(struct inbox *inbox, int count)
{
    while (count > 0 && inbox->read_one(inbox))
        count--;
}

static void on_readable(struct ev_loop *, ev_io *io, int)
{
    read_up_to(CONTAINER_OF(io, struct inbox, io), READS_PER_TURN);
}

static uid_t user_of(const struct spec *child)
{
    const struct identity *identity = child->settings->identity;

    return identity && identity->uid != (uid_t)-1 ? identity->uid : geteuid();
}

/* Takes `fd` over, unless it returns nullptr. */
static struct inbox *inbox_new(struct ev_loop *loop, const struct spec *child, int fd,
                               bool (*read_one)(struct inbox *))
{
    struct inbox *inbox = calloc(1, sizeof(*inbox));

    if (inbox) {
        ev_io_init(&inbox->io, on_readable, fd, EV_READ);
        inbox->loop = loop;
        inbox->read_one = read_one;
        inbox->uid = user_of(child);
    }
    return inbox;
}

int inbox_open_socket(struct ev_loop *loop, const struct spec *child, struct inbox **inbox)
{
    struct endpoint name = { .size = sizeof(name.local), .local.sun_family = AF_UNIX };
    struct inbox *made = nullptr;
    int on = 1;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    /* Binding to no name has the kernel pick a free one. */
    if (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) < 0 ||
        bind(fd, &name.any, sizeof(sa_family_t)) < 0 ||
        getsockname(fd, &name.any, &name.size) < 0 ||
        !(made = inbox_new(loop, child, fd, read_socket))) {
        int error = -errno;
        close(fd);
        return error;
    }
    memcpy(made->address, name.local.sun_path, sizeof(made->address) - 1);
    made->address[0] = '@';
    *inbox = made;
    return 0;
}

int inbox_open_pipe(struct ev_loop *loop, const struct spec *child, struct inbox **inbox)
{
    struct inbox *made = nullptr;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    /* Only the pipe's owner can open it again as /dev/fd/N. A daemon that may not give it away
     * cannot start the child either, and that failure is the clearer one. */
    if (fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0 ||
        (fchown(ends[1], user_of(child), (gid_t)-1) < 0 && errno != EPERM) ||
        !(made = inbox_new(loop, child, ends[0], read_pipe))) {
        int error = -errno;
        close(ends[0]);
        close(ends[1]);
        return error;
    }
    *inbox = made;
    return ends[1];
}

const char *inbox_address(const struct inbox *inbox)
{
    return inbox->address;
}

void inbox_listen(struct inbox *inbox, pid_t pid, inbox_fn *deliver, void *context)
{
    if (!inbox)
        return;
    inbox->pid = pid;
    inbox->deliver = deliver;
    inbox->context = context;
    ev_io_start(inbox->loop, &inbox->io);
}

void inbox_drain(struct inbox *inbox)
{
    if (inbox && ev_is_active(&inbox->io))
        read_up_to(inbox, READS_PER_DRAIN);
}

void inbox_close(struct inbox *inbox)
{
    if (inbox)
        hang_up(inbox);
    free(inbox);
}
