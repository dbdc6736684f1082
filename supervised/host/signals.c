#include "host/signals.h"

#include "common/util.h"

#include <errno.h>
#include <sys/signalfd.h>
#include <unistd.h>

static const int faults[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGABRT };

/* Caused by our own writes and terminal calls. Blocked and unread, they leave just an errno. */
static const int side_effects[] = { SIGPIPE, SIGXFSZ, SIGTTIN, SIGTTOU };

static void remove_all(sigset_t *set, const int *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sigdelset(set, numbers[i]);
}

void signals_block(bool has_command)
{
    sigset_t set;

    sigfillset(&set);
    remove_all(&set, faults, COUNT_OF(faults));
    if (!has_command)
        sigdelset(&set, SIGTSTP);
    sigprocmask(SIG_SETMASK, &set, nullptr);
}

static void on_readable(struct ev_loop *, ev_io *watcher, int)
{
    struct signals *signals = CONTAINER_OF(watcher, struct signals, watcher);
    struct signalfd_siginfo info;

    if (read(watcher->fd, &info, sizeof info) == sizeof info)
        signals->deliver(signals, (int)info.ssi_signo);
}

int signals_open(struct signals *signals, struct ev_loop *loop,
                 void (*deliver)(struct signals *signals, int number))
{
    sigset_t set;

    sigfillset(&set);
    remove_all(&set, faults, COUNT_OF(faults));
    remove_all(&set, side_effects, COUNT_OF(side_effects));
    sigdelset(&set, SIGCHLD);

    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    signals->deliver = deliver;
    ev_io_init(&signals->watcher, on_readable, fd, EV_READ);
    ev_io_start(loop, &signals->watcher);
    return 0;
}

void signals_close(struct signals *signals, struct ev_loop *loop)
{
    if (!ev_is_active(&signals->watcher))
        return;
    ev_io_stop(loop, &signals->watcher);
    close(signals->watcher.fd);
}
