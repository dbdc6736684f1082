/* What the registry's own files share. */
#pragma once

#include "registry/activity.h"

/* Few targets are watched, so the others do not pay for these lists. */
struct audience {
    LIST_HEAD(, observer) observers;
    LIST_HEAD(, waiter) waiters;
};

/* It exists while it has a record, an audience or an owner. */
struct target {
    struct target *next_in_bucket;
    const char *name; /* the owner's, or `own_name` */
    void *owner;
    struct audience *audience;
    struct record current;
    struct record previous; /* the last one of the epoch before */
    TAILQ_ENTRY(target) of_active;
    uint64_t activation : 56; /* its place among the active; 0 when it is not */
    uint64_t cause : 8;       /* an enum activity_cause */
    char own_name[];
};

/* Targets by name. uthash would add 56 bytes to each, and stall the loop to rehash a million of
 * them; this grows by splitting one bucket at a time (linear hashing). */
struct table {
    uint64_t seed;
    struct target **buckets;
    size_t round; /* the number of buckets when this round of splitting began: a power of two */
    size_t split; /* the next bucket to split */
    size_t count;
};

/* The highest epochs of names that are gone. */
struct retired {
    struct retired_set *sets;
    uint64_t floor;
};

struct registry {
    struct table table;
    struct retired retired;
    size_t external_count; /* targets with a record and no owner */
    TAILQ_HEAD(, target) active;
    uint64_t activations;
    LIST_HEAD(, activity_watcher) watchers;
};

/* table.c */
bool targets_init(struct table *table, uint64_t seed);
void targets_free(struct table *table); /* and the targets in it */
uint64_t targets_hash(const struct table *table, const char *name);
struct target *targets_find(const struct table *table, const char *name);
void targets_add(struct table *table, struct target *target);
void targets_remove(struct table *table, struct target *target);

/* retired.c. The memory is bounded, so what is recalled may be higher than what was noted. */
void retired_note(struct retired *retired, uint64_t hash, uint64_t epoch);
uint64_t retired_recall(const struct retired *retired, uint64_t hash);

/* registry.c */

/* Finds or makes the target; nullptr without memory. */
struct target *target_get(struct registry *registry, const char *name);

/* Frees whatever of it is no longer needed, which may be all. */
void target_tidy(struct registry *registry, struct target *target);

/* audience.c */

/* The target has a new record. */
void audience_tell(struct target *target, bool new_epoch);

/* The target is being removed. */
void audience_dismiss(struct target *target);

/* activity.c. Each does nothing to a target that is in that state already. */
void activity_enter(struct registry *registry, struct target *target, enum activity_cause cause);
void activity_leave(struct registry *registry, struct target *target, enum activity_cause cause);
