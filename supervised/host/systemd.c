#include "host/systemd.h"

#include "common/clock.h"
#include "log.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

constexpr double BUSY_INTERVAL_SECONDS = 1.0;
#define MORE_TIME "EXTEND_TIMEOUT_USEC=30000000"

/* Returns false if the message is worth sending again. */
static bool notify(const struct systemd *systemd, const char *message)
{
    struct sockaddr_un to = { .sun_family = AF_UNIX };

    if (!systemd->address)
        return true;

    size_t length = strlen(systemd->address);
    memcpy(to.sun_path, systemd->address, length);
    if (to.sun_path[0] == '@')
        to.sun_path[0] = '\0';
    return sendto(systemd->fd, message, strlen(message), MSG_NOSIGNAL, (struct sockaddr *)&to,
                  (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) >= 0 ||
           errno != EAGAIN;
}

/* The timer runs only while there is something to repeat. */
static void schedule(struct systemd *systemd)
{
    ev_tstamp interval = systemd->watchdog_interval;

    if (!systemd->address)
        return;
    if ((systemd->stopping || systemd->owes_ready) &&
        (interval == 0 || interval > BUSY_INTERVAL_SECONDS))
        interval = BUSY_INTERVAL_SECONDS;
    if (interval != systemd->heartbeat.repeat) {
        systemd->heartbeat.repeat = interval;
        ev_timer_again(systemd->loop, &systemd->heartbeat);
    }
}

void systemd_ready(struct systemd *systemd)
{
    systemd->owes_ready = !systemd->stopping && !notify(systemd, "READY=1");
    schedule(systemd);
}

static void on_heartbeat(struct ev_loop *, ev_timer *timer, int)
{
    struct systemd *systemd = CONTAINER_OF(timer, struct systemd, heartbeat);

    if (systemd->owes_ready)
        systemd_ready(systemd);
    if (systemd->watchdog_interval > 0)
        notify(systemd, "WATCHDOG=1");
    if (systemd->stopping)
        notify(systemd, MORE_TIME);
}

/* Half of the manager's patience, in seconds; 0 if it does not watch this process. */
static ev_tstamp watchdog_interval(void)
{
    const char *microseconds = getenv("WATCHDOG_USEC");
    const char *pid = getenv("WATCHDOG_PID");

    if (!microseconds || (pid && strtol(pid, nullptr, 10) != getpid()))
        return 0;
    return (ev_tstamp)strtoull(microseconds, nullptr, 10) / 2e6;
}

void systemd_open(struct systemd *systemd, struct ev_loop *loop)
{
    const char *address = getenv("NOTIFY_SOCKET");

    *systemd = (struct systemd){ .loop = loop };
    if (!address || *address == '\0')
        return;
    if (!strchr("/@", *address) || strlen(address) >= sizeof((struct sockaddr_un){}).sun_path) {
        log_message("NOTIFY_SOCKET is not the address of a Unix socket: %s", address);
        return;
    }
    systemd->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (systemd->fd < 0) {
        log_message("cannot report to NOTIFY_SOCKET: %m");
        return;
    }
    systemd->address = address;
    systemd->watchdog_interval = watchdog_interval();
    ev_init(&systemd->heartbeat, on_heartbeat);
}

void systemd_close(struct systemd *systemd)
{
    if (!systemd->address)
        return;
    ev_timer_stop(systemd->loop, &systemd->heartbeat);
    close(systemd->fd);
    systemd->address = nullptr;
}

void systemd_running(struct systemd *systemd)
{
    notify(systemd, "STATUS=The tree has started");
}

void systemd_reloading(struct systemd *systemd, bool begins)
{
    char message[64];

    if (!begins) {
        systemd_ready(systemd);
    } else if (!systemd->stopping) {
        snprintf(message, sizeof message, "RELOADING=1\nMONOTONIC_USEC=%lld",
                 (long long)(clock_monotonic() / 1000));
        notify(systemd, message);
    }
}

void systemd_stopping(struct systemd *systemd)
{
    if (systemd->stopping)
        return;
    systemd->stopping = true;
    notify(systemd, "STOPPING=1\nSTATUS=Stopping the tree\n" MORE_TIME);
    schedule(systemd);
}
