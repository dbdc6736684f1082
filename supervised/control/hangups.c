/* Tells a client that has only finished writing from one that has gone.
 *
 * libev can watch only for reading or writing, and a half-closed socket is always ready for both.
 * An epoll set that asks for neither reports just the hang-up. */
#include "control/connection.h"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

static void on_hangups(struct ev_loop *, ev_io *watcher, int)
{
    struct epoll_event gone[16];
    int count = epoll_wait(watcher->fd, gone, COUNT_OF(gone), 0);

    for (int i = 0; i < count; i++) {
        struct connection *connection = gone[i].data.ptr;

        connection->deaf = true;
        control_schedule(connection);
    }
}

/* Without a descriptor for the set, a client that goes later is noticed at the next write. */
void hangups_watch(struct connection *connection)
{
    struct control *control = connection->control;
    struct pollfd now = { .fd = connection->fd };
    struct epoll_event later = { .data.ptr = connection };

    if (connection->lingers)
        return;
    if (poll(&now, 1, 0) > 0) {
        connection->deaf = true;
        return;
    }
    if (!ev_is_active(&control->hangups)) {
        int fd = epoll_create1(EPOLL_CLOEXEC);

        if (fd < 0)
            return;
        ev_io_init(&control->hangups, on_hangups, fd, EV_READ);
        ev_io_start(control->daemon->loop, &control->hangups);
    }
    connection->lingers =
        epoll_ctl(control->hangups.fd, EPOLL_CTL_ADD, connection->fd, &later) == 0;
}

void hangups_forget(struct connection *connection)
{
    if (connection->lingers)
        epoll_ctl(connection->control->hangups.fd, EPOLL_CTL_DEL, connection->fd, nullptr);
}

void hangups_close(struct control *control)
{
    if (ev_is_active(&control->hangups)) {
        ev_io_stop(control->daemon->loop, &control->hangups);
        close(control->hangups.fd);
    }
}
