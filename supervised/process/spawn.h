/* Makes processes, in a slot or by fork, and follows each as a flight until it has exec'd. */
#pragma once

#include "process/slots.h"
#include "process/task.h"

TAILQ_HEAD(flights, flight);

struct spawner {
    struct ev_loop *loop;
    struct slots slots;
    struct flights in_slots; /* oldest first */
    struct flights forked;
    struct flights landed; /* exec'd, and not yet reported */
    ev_prepare glance;
    ev_idle wait;
    ev_timer slow;
    struct signal_bits altered;
    unsigned fresh; /* spawns in this turn of the loop */
    int null_fd;
    int highest_fd; /* only counted without close_range */
    bool no_close_range;
    bool surveyed;
};

/* Costs no system call. Signal dispositions must not change after the first spawn: children reset
 * only those that were altered by then. */
void spawner_init(struct spawner *spawner, struct ev_loop *loop);
void spawner_close(struct spawner *spawner);

/* A descriptor for /dev/null that stays open, or -errno with the cause in `why`. */
int spawner_null_fd(struct spawner *spawner, struct buf *why);

/* Starts a process on the plan, which it takes over, and sets the task's `pid` and `flight`.
 * Returns 0, or -errno with the cause in `why`. */
int spawn_start(struct spawner *spawner, struct task *task, struct plan *plan, struct buf *why);

/* For a task that has been reaped: ends its flight, and reports its exec if that is still due.
 * Returns false if it never ran, with the failed step in `why` unless a signal ended it. */
bool spawn_conclude(struct task *task, struct buf *why);

/* Lets a flight go on with no task to report to. */
void spawn_disown(struct task *task);

/* Whether the task is known not to have become its program yet. */
bool spawn_is_pending(const struct task *task);

/* The signal to send the task in place of `signal`. */
int spawn_safe_signal(const struct task *task, int signal);
