/* Which targets are active, that is, have a record or an observer: a replay, then the changes. */
#pragma once

#include "registry/registry.h"

enum activity_cause {
    ACTIVITY_ALREADY_ACTIVE,
    ACTIVITY_FIRST_EVENT,
    ACTIVITY_FIRST_OBSERVER,
    ACTIVITY_LAST_OBSERVER_LEFT, /* this and the next leave a target inactive */
    ACTIVITY_REMOVED,
};

struct activity {
    enum activity_cause cause;
    uint64_t epoch;
    char name[MAX_NAME + 1];
};

/* A position among the active targets, so a replay of any length costs no memory. A target that
 * comes and goes before the watcher gets to it is never told. */
struct activity_watcher {
    size_t limit; /* bytes to spend on targets that it was told of and that have since left */
    void (*wake)(struct activity_watcher *watcher);

    /* The rest is the registry's own. */
    bool overrun; /* `limit` was passed: it has missed something, and gets nothing more */
    LIST_ENTRY(activity_watcher) link;
    struct target *next;
    uint64_t first_live;
    struct buf departures;
    size_t taken;
};

void activity_watch(struct registry *registry, struct activity_watcher *watcher);
void activity_unwatch(struct activity_watcher *watcher);

/* Takes the next change. False if there is none for now. */
bool activity_take(struct activity_watcher *watcher, struct activity *activity);

const char *activity_cause_name(enum activity_cause cause);
