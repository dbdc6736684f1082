#include "registry/target.h"

#include <string.h>

/* A departure is kept as the part of a `struct activity` that is in use. */
enum { HEAD_SIZE = offsetof(struct activity, name) };

const char *activity_cause_name(enum activity_cause cause)
{
    static const char *const names[] = {
        [ACTIVITY_ALREADY_ACTIVE] = "already-active",
        [ACTIVITY_FIRST_EVENT] = "first-event",
        [ACTIVITY_FIRST_OBSERVER] = "first-observer",
        [ACTIVITY_LAST_OBSERVER_LEFT] = "last-observer-left",
        [ACTIVITY_REMOVED] = "removed",
    };

    return names[cause];
}

/* Returns the number of bytes in use. */
static size_t describe(struct activity *activity, const struct target *target,
                       enum activity_cause cause)
{
    size_t length = strnlen(target->name, MAX_NAME);

    activity->cause = cause;
    activity->epoch = target->current.epoch;
    memcpy(activity->name, target->name, length);
    activity->name[length] = '\0';
    return HEAD_SIZE + length + 1;
}

static void forget_departures(struct activity_watcher *watcher)
{
    buf_free(&watcher->departures);
    watcher->taken = 0;
}

void activity_watch(struct registry *registry, struct activity_watcher *watcher)
{
    *watcher = (struct activity_watcher){
        .limit = watcher->limit,
        .wake = watcher->wake,
        .next = TAILQ_FIRST(&registry->active),
        .first_live = registry->activations + 1,
    };
    LIST_INSERT_HEAD(&registry->watchers, watcher, link);
}

void activity_unwatch(struct activity_watcher *watcher)
{
    LIST_REMOVE(watcher, link);
    forget_departures(watcher);
}

static void take_departure(struct activity_watcher *watcher, struct activity *activity)
{
    const char *bytes = watcher->departures.data + watcher->taken;
    size_t size = HEAD_SIZE + strlen(bytes + HEAD_SIZE) + 1;

    memcpy(activity, bytes, size);
    watcher->taken += size;
    if (watcher->taken == watcher->departures.len) {
        forget_departures(watcher);
    } else if (watcher->taken > watcher->departures.len / 2) {
        buf_drop(&watcher->departures, watcher->taken);
        watcher->taken = 0;
    }
}

bool activity_take(struct activity_watcher *watcher, struct activity *activity)
{
    const struct target *target = watcher->next;

    /* Departures go first: the same name may be waiting further on, active again. */
    if (watcher->departures.len) {
        take_departure(watcher, activity);
        return true;
    }
    if (!target || watcher->overrun)
        return false;
    describe(activity, target,
             target->activation < watcher->first_live ? ACTIVITY_ALREADY_ACTIVE : target->cause);
    watcher->next = TAILQ_NEXT(target, of_active);
    return true;
}

void activity_enter(struct registry *registry, struct target *target, enum activity_cause cause)
{
    struct activity_watcher *watcher;

    if (target->activation)
        return;
    target->activation = ++registry->activations;
    target->cause = cause;
    TAILQ_INSERT_TAIL(&registry->active, target, of_active);
    LIST_FOREACH(watcher, &registry->watchers, link) {
        if (!watcher->next)
            watcher->next = target;
        watcher->wake(watcher);
    }
}

static void add_departure(struct activity_watcher *watcher, const struct target *target,
                          enum activity_cause cause)
{
    struct activity activity;
    size_t size = describe(&activity, target, cause);

    if (watcher->departures.len - watcher->taken + size <= watcher->limit &&
        buf_reserve(&watcher->departures, size))
        buf_add(&watcher->departures, &activity, size);
    else
        watcher->overrun = true;
    watcher->wake(watcher);
}

void activity_leave(struct registry *registry, struct target *target, enum activity_cause cause)
{
    struct activity_watcher *watcher;

    if (!target->activation)
        return;
    LIST_FOREACH(watcher, &registry->watchers, link) {
        bool was_told = !watcher->next || target->activation < watcher->next->activation;

        if (watcher->next == target)
            watcher->next = TAILQ_NEXT(target, of_active);
        if (was_told && !watcher->overrun)
            add_departure(watcher, target, cause);
    }
    TAILQ_REMOVE(&registry->active, target, of_active);
    target->activation = 0;
}
