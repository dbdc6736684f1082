/* Ends what is left when the tree has stopped: as PID 1 every process, otherwise the daemon's own
 * descendants. */
#pragma once

#include "host/descendants.h"

struct daemon;

struct sweep {
    struct pids spared; /* not ours to end */
    bool hurry;         /* kill without waiting; may be set while the sweep runs */
};

/* Call it before the first child is started. */
void sweep_init(struct sweep *sweep);
void sweep_free(struct sweep *sweep);

/* Sends TERM, and KILL after a grace period. It runs the loop, in which others do the reaping, and
 * returns as soon as the last process is gone or has outlived KILL too. */
void sweep_run(struct sweep *sweep, const struct daemon *daemon);
