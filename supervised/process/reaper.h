/* The one place that waits for children.
 *
 * A wait for any child walks all of them, so exits are taken by pid: from the task's pidfd, or from
 * the siginfo of SIGCHLD. Signals merge, so a sweep follows for what they hid, once the
 * replacements are on their way and no more often than its cost warrants. */
#pragma once

#include "process/task.h"

SLIST_HEAD(bucket, task);

struct reaper {
    struct ev_loop *loop;
    /* Processes that were no task have been reaped. */
    void (*orphans_reaped)(struct reaper *reaper);
    struct bucket *buckets;
    size_t bucket_count; /* a power of two */
    size_t task_count;
    size_t pidfd_count;
    size_t pidfd_budget; /* tasks get pidfds while there are fewer tasks than this */
    ev_io signals;
    ev_io pidfds; /* an epoll set of its own, which spares each task a watcher */
    ev_timer sweep;
    nsec_t next_sweep;
    size_t buckets_to_ask; /* in the sweep that is under way */
    bool saw_orphan;
};

/* Blocks SIGCHLD for good and becomes a subreaper. Returns 0 or -errno. */
int reaper_init(struct reaper *reaper, struct ev_loop *loop, size_t expected_tasks);
void reaper_close(struct reaper *reaper);

/* Watches a task that has just been spawned, until its `exited` hook or reaper_remove(). */
void reaper_add(struct reaper *reaper, struct task *task);
void reaper_remove(struct reaper *reaper, struct task *task);

struct task *reaper_find(const struct reaper *reaper, pid_t pid);

/* Closes every pidfd, and opens no more. Returns whether that freed any descriptor. */
bool reaper_shed_pidfds(struct reaper *reaper);
