/* Finds the processes below this one, for a daemon that is not PID 1. */
#pragma once

#include "common/buf.h"

#include <sys/types.h>

/* A list of pids in a byte buffer. All zeroes is an empty one. */
struct pids {
    struct buf bytes;
};

void pids_free(struct pids *pids);

static inline size_t pids_count(const struct pids *pids)
{
    return pids->bytes.len / sizeof(pid_t);
}

pid_t pids_at(const struct pids *pids, size_t index);

/* Whether this process has a child, living or not yet reaped. A subreaper with no child has no
 * descendant. */
bool descendants_exist(void);

/* Adds the descendants to `found`, except those in `spared` with their sessions, their process
 * groups and all below them. Without /proc it is slow, and finds only direct children. */
void descendants_find(const struct pids *spared, struct pids *found);
