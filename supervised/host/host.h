/* One life of the daemon as a process: its loop, its signals, its last sweep and its exit code. */
#pragma once

#include "daemon.h"
#include "host/signals.h"
#include "host/sweep.h"
#include "host/systemd.h"

#define HOST_DEFAULT_FILE "/etc/supervised/supervised.ini"

struct host {
    /* Where a machine's init differs; otherwise nullptr. Each returns true if it has dealt with it.
     */
    bool (*take_signal)(struct host *host, int number);
    bool (*take_root_end)(struct host *host);

    struct daemon daemon;
    struct signals signals;
    struct sweep sweep;
    struct systemd systemd;
    enum power_action action; /* what the stop was for */
    int exit_code;
    int early_signal; /* the one that stopped the tree before its COMMAND had run, or 0 */
    bool interrupted; /* an INT has come, so the next one kills */
    bool finished;
};

/* Runs the tree until it has ended and nothing is left of it. Returns the exit code. `host` is all
 * zeroes but for its hooks. */
int host_run(struct host *host, const struct daemon_options *options);

/* Stops the tree in order because of this signal; a second INT kills. */
void host_stop(struct host *host, int number);
