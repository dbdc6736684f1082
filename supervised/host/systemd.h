/* Reports to a service manager by the sd_notify protocol. Without NOTIFY_SOCKET, nothing here does
 * anything. */
#pragma once

#include <ev.h>

struct systemd {
    struct ev_loop *loop;
    const char *address; /* nullptr when nobody listens */
    int fd;
    ev_timer heartbeat;
    ev_tstamp watchdog_interval; /* or 0 */
    bool owes_ready;             /* the manager's queue was full */
    bool stopping;
};

void systemd_open(struct systemd *systemd, struct ev_loop *loop);
void systemd_close(struct systemd *systemd);

/* The file is loaded and the socket answers. Readiness does not wait for the tree, or the manager
 * would end all of it for one child that is slow to start. */
void systemd_ready(struct systemd *systemd);

/* The whole tree is up. */
void systemd_running(struct systemd *systemd);

void systemd_reloading(struct systemd *systemd, bool begins);

/* From now on, keeps asking for more time: the tree has its own bounds. */
void systemd_stopping(struct systemd *systemd);
