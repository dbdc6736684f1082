/* The lifecycle registry: a record for each target, and those who observe or await it.
 *
 * It makes no system call. Callbacks run inside the function that causes them. They may read the
 * registry, and take what waits for their own observer or watcher, but change nothing else. */
#pragma once

#include "tree/tree.h"

struct registry;
struct target;

enum { MAX_EXTERNAL_TARGETS = 1000000 };

/* Stands for an epoch that was not given. */
#define NO_EPOCH UINT64_MAX

enum lifecycle {
    LIFECYCLE_UNKNOWN,
    LIFECYCLE_STARTED,
    LIFECYCLE_RUNNING,
    LIFECYCLE_SUSPENDING,
    LIFECYCLE_LOSING_LOCALITY,
    LIFECYCLE_COMPLETED,
    LIFECYCLE_FAILED,
};

const char *lifecycle_name(enum lifecycle event);

static inline bool lifecycle_is_terminal(enum lifecycle event)
{
    return event >= LIFECYCLE_COMPLETED;
}

/* All zeroes is the record of a name that has none. */
struct record {
    uint64_t epoch;
    nsec_t time; /* by the wall clock */
    uint64_t seq : 56;
    uint64_t event : 4;  /* an enum lifecycle */
    uint64_t reason : 4; /* an enum reason: for a node's terminal record */
};

/* `seed` should be random, so that nobody can choose names that collide. nullptr without memory. */
struct registry *registry_new(uint64_t seed);

/* Observers, waiters and activity watchers must have left. */
void registry_free(struct registry *registry);

/* ---- The supervisor's side ---- */

/* Makes `name`, which must stay valid until the release, a node's target. `epoch` is at least the
 * highest that the name has had, and usually just that. nullptr without memory. */
struct target *registry_claim(struct registry *registry, const char *name, void *owner,
                              uint64_t *epoch);

/* The node is gone: as registry_remove(). */
void registry_release(struct registry *registry, struct target *target);

/* Publishes for a claimed target, and allocates nothing. A repeat, or a move that the table of
 * transitions refuses, is dropped, except that `completed` becomes `failed` where only that may
 * follow. So a run's end is always latched, by this call or by a client before it. */
void registry_report(struct registry *registry, struct target *target, enum lifecycle event,
                     uint64_t epoch, enum reason reason, nsec_t time);

/* ---- The clients' side ---- */

enum publication { PUBLICATION_APPLIED, PUBLICATION_ALREADY_TERMINAL, PUBLICATION_STALE_EPOCH };

struct published {
    enum publication result;
    void *owner; /* the node that has claimed the target, or nullptr */
};

enum fault registry_publish(struct registry *registry, const char *name, enum lifecycle event,
                            uint64_t epoch, nsec_t time, struct published *published,
                            struct buf *why);

struct record registry_query(const struct registry *registry, const char *name);

/* False if that epoch has ended or has been superseded. */
bool registry_admits(const struct registry *registry, const char *name, uint64_t epoch);

/* Forgets an external target, ends its observers and fails its waiters. False for a node's. */
bool registry_remove(struct registry *registry, const char *name);

/* Follows one target. While nothing is taken, a newer record replaces one that is not terminal; of
 * terminal ones, the first and the latest are kept. */
struct observer {
    uint64_t epoch; /* only records of this one; or NO_EPOCH */
    void (*wake)(struct observer *observer);

    /* The rest is the registry's own. */
    struct target *target; /* nullptr once it has been removed */
    LIST_ENTRY(observer) link;
    struct record queue[3];
    uint8_t queued;
};

/* The current record, if any, is ready to be taken at once. Returns 0 or -ENOMEM. */
int registry_observe(struct registry *registry, const char *name, struct observer *observer);
void registry_unobserve(struct registry *registry, struct observer *observer);

/* Takes the oldest record that waits. False if there is none. */
bool observer_take(struct observer *observer, struct record *record);

/* Waits for the end of one run. */
struct waiter {
    uint64_t epoch; /* or NO_EPOCH for the current run, or else the first */
    /* Called once, and may free the waiter. `record` is the terminal one; with
     * FAULT_EPOCH_SUPERSEDED or FAULT_UNKNOWN_NAME, the target's last. */
    void (*answer)(struct waiter *waiter, enum fault fault, const char *name,
                   const struct record *record);

    /* The rest is the registry's own. */
    struct target *target;
    LIST_ENTRY(waiter) link;
};

/* Returns 0, perhaps after answering at once, or -ENOMEM. */
int registry_await(struct registry *registry, const char *name, struct waiter *waiter);

/* Withdraws a waiter that has not been answered. */
void registry_cancel(struct registry *registry, struct waiter *waiter);
