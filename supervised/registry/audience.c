/* A target's observers and waiters. */
#include "registry/target.h"

#include <errno.h>
#include <string.h>

static struct target *target_with_audience(struct registry *registry, const char *name)
{
    struct target *target = target_get(registry, name);

    if (target && !target->audience && !(target->audience = calloc(1, sizeof *target->audience))) {
        target_tidy(registry, target);
        return nullptr;
    }
    return target;
}

static void unqueue(struct observer *observer, size_t index)
{
    observer->queued--;
    memmove(&observer->queue[index], &observer->queue[index + 1],
            (observer->queued - index) * sizeof *observer->queue);
}

/* Returns whether the record is one that the observer wants. */
static bool offer(struct observer *observer, const struct record *record)
{
    if (!record->seq || (observer->epoch != NO_EPOCH && observer->epoch != record->epoch))
        return false;

    if (observer->queued && !lifecycle_is_terminal(observer->queue[observer->queued - 1].event))
        observer->queued--;
    /* The first record that waits ends the last run that the observer knows of, so it stays. */
    if (observer->queued == COUNT_OF(observer->queue))
        unqueue(observer, 1);
    observer->queue[observer->queued++] = *record;
    return true;
}

bool observer_take(struct observer *observer, struct record *record)
{
    if (!observer->queued)
        return false;
    *record = observer->queue[0];
    unqueue(observer, 0);
    return true;
}

int registry_observe(struct registry *registry, const char *name, struct observer *observer)
{
    struct target *target = target_with_audience(registry, name);

    if (!target)
        return -ENOMEM;
    observer->target = target;
    observer->queued = 0;
    LIST_INSERT_HEAD(&target->audience->observers, observer, link);
    offer(observer, &target->current);
    activity_enter(registry, target, ACTIVITY_FIRST_OBSERVER);
    return 0;
}

void registry_unobserve(struct registry *registry, struct observer *observer)
{
    struct target *target = observer->target;

    if (!target)
        return;
    LIST_REMOVE(observer, link);
    observer->target = nullptr;
    if (!target->current.seq && LIST_EMPTY(&target->audience->observers))
        activity_leave(registry, target, ACTIVITY_LAST_OBSERVER_LEFT);
    target_tidy(registry, target);
}

/* The record that answers the waiter, or nullptr while it must wait. */
static const struct record *verdict(struct waiter *waiter, const struct target *target)
{
    if (!target->current.seq)
        return nullptr;
    if (waiter->epoch == NO_EPOCH)
        waiter->epoch = target->current.epoch;

    if (waiter->epoch == target->previous.epoch && lifecycle_is_terminal(target->previous.event))
        return &target->previous;
    if (waiter->epoch == target->current.epoch && lifecycle_is_terminal(target->current.event))
        return &target->current;
    return waiter->epoch < target->current.epoch ? &target->current : nullptr;
}

static void settle(struct waiter *waiter, const struct target *target)
{
    const struct record *record = verdict(waiter, target);

    if (record) {
        LIST_REMOVE(waiter, link);
        waiter->answer(waiter, record->epoch == waiter->epoch ? FAULT_NONE : FAULT_EPOCH_SUPERSEDED,
                       target->name, record);
    }
}

int registry_await(struct registry *registry, const char *name, struct waiter *waiter)
{
    struct target *target = target_with_audience(registry, name);

    if (!target)
        return -ENOMEM;
    waiter->target = target;
    LIST_INSERT_HEAD(&target->audience->waiters, waiter, link);
    settle(waiter, target);
    target_tidy(registry, target);
    return 0;
}

void registry_cancel(struct registry *registry, struct waiter *waiter)
{
    LIST_REMOVE(waiter, link);
    target_tidy(registry, waiter->target);
}

void audience_tell(struct target *target, bool new_epoch)
{
    struct observer *observer;

    LIST_FOREACH(observer, &target->audience->observers, link)
        if (offer(observer, &target->current))
            observer->wake(observer);

    /* No other record can decide a wait, so it costs nothing however many are waiting. */
    if (!new_epoch && !lifecycle_is_terminal(target->current.event))
        return;
    for (struct waiter *waiter = LIST_FIRST(&target->audience->waiters), *next; waiter;
         waiter = next) {
        next = LIST_NEXT(waiter, link);
        settle(waiter, target);
    }
}

void audience_dismiss(struct target *target)
{
    struct observer *observer;
    struct waiter *waiter;

    if (!target->audience)
        return;
    while ((observer = LIST_FIRST(&target->audience->observers))) {
        LIST_REMOVE(observer, link);
        observer->target = nullptr;
        observer->wake(observer);
    }
    while ((waiter = LIST_FIRST(&target->audience->waiters))) {
        LIST_REMOVE(waiter, link);
        waiter->answer(waiter, FAULT_UNKNOWN_NAME, target->name, &target->current);
    }
}
