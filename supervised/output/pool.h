/* Threads for the system calls that may block.
 *
 * Tasks in one lane run in order, on one thread at a time. A lane that is stuck costs a thread and
 * delays no other for long. Threads start when there is work, and all but a few leave after it. */
#pragma once

#include "common/clock.h"

#include <ev.h>
#include <sys/queue.h>

struct pool;

struct task {
    STAILQ_ENTRY(task) link;
    size_t weight; /* the bytes that it holds */
};

STAILQ_HEAD(tasks, task);

/* The pool's own. All zeroes is an empty lane. */
struct lane {
    STAILQ_ENTRY(lane) link;
    struct tasks tasks;
    nsec_t since;
    bool busy;
};

/* Runs on a thread, and must not allocate: that would give the thread a heap of its own. */
typedef void pool_run_fn(struct lane *lane, struct tasks *tasks);

/* Runs on the loop, for each task in turn once it has been run. */
typedef void pool_done_fn(struct task *task);

/* nullptr without memory. */
struct pool *pool_new(struct ev_loop *loop, pool_run_fn *run, pool_done_fn *done);

/* Hands the tasks over, and leaves the list empty. */
void pool_submit(struct pool *pool, struct lane *lane, struct tasks *tasks);

/* Blocks until all of the lane's tasks have been run, or `patience` has passed; true if they have.
 */
bool pool_wait(struct pool *pool, struct lane *lane, nsec_t patience);

/* From now on, if not even one thread can be started, tasks run on the caller's: for the very end,
 * when the choice is between that and losing them. */
void pool_insist(struct pool *pool);

/* Calls `done` for what has been run, as the loop otherwise would. */
void pool_collect(struct pool *pool);

/* Returns false if tasks are left: they and their lanes must then never be freed. */
bool pool_free(struct pool *pool);
