#include "registry/target.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define TO(event) (1U << LIFECYCLE_##event)
#define TO_AN_END (TO(COMPLETED) | TO(FAILED) | TO(LOSING_LOCALITY))

static const struct {
    const char *name;
    unsigned moves;
} events[] = {
    [LIFECYCLE_UNKNOWN] = { "unknown", TO(STARTED) },
    [LIFECYCLE_STARTED] = { "started", TO(STARTED) | TO(RUNNING) | TO_AN_END },
    [LIFECYCLE_RUNNING] = { "running", TO(RUNNING) | TO(SUSPENDING) | TO_AN_END },
    [LIFECYCLE_SUSPENDING] = { "suspending", TO(RUNNING) | TO(SUSPENDING) | TO_AN_END },
    [LIFECYCLE_LOSING_LOCALITY] = { "losing-locality", TO(FAILED) },
    [LIFECYCLE_COMPLETED] = { "completed", 0 },
    [LIFECYCLE_FAILED] = { "failed", 0 },
};

const char *lifecycle_name(enum lifecycle event)
{
    return events[event].name;
}

static bool may_move(enum lifecycle from, enum lifecycle to)
{
    return events[from].moves & (1U << to);
}

struct registry *registry_new(uint64_t seed)
{
    struct registry *registry = calloc(1, sizeof *registry);

    if (!registry || !targets_init(&registry->table, seed)) {
        free(registry);
        return nullptr;
    }
    TAILQ_INIT(&registry->active);
    return registry;
}

void registry_free(struct registry *registry)
{
    if (!registry)
        return;
    targets_free(&registry->table);
    free(registry->retired.sets);
    free(registry);
}

static struct target *target_new(struct registry *registry, const char *name, bool copies_name)
{
    size_t size = copies_name ? strlen(name) + 1 : 0;
    struct target *target = malloc(sizeof *target + size);

    if (!target)
        return nullptr;
    *target = (struct target){ .name = copies_name ? target->own_name : name };
    memcpy(target->own_name, name, size);
    targets_add(&registry->table, target);
    return target;
}

struct target *target_get(struct registry *registry, const char *name)
{
    struct target *target = targets_find(&registry->table, name);

    return target ? target : target_new(registry, name, true);
}

void target_tidy(struct registry *registry, struct target *target)
{
    struct audience *audience = target->audience;

    if (audience && LIST_EMPTY(&audience->observers) && LIST_EMPTY(&audience->waiters)) {
        free(audience);
        target->audience = nullptr;
    }
    if (!target->audience && !target->owner && !target->current.seq) {
        targets_remove(&registry->table, target);
        free(target);
    }
}

static bool is_external(const struct target *target)
{
    return target->current.seq && !target->owner;
}

struct target *registry_claim(struct registry *registry, const char *name, void *owner,
                              uint64_t *epoch)
{
    struct target *target = targets_find(&registry->table, name);

    if (!target && !(target = target_new(registry, name, false)))
        return nullptr;
    registry->external_count -= is_external(target);
    target->owner = owner;

    uint64_t retired = retired_recall(&registry->retired, targets_hash(&registry->table, name));
    *epoch = MAX(target->current.epoch, retired);
    return target;
}

void registry_release(struct registry *registry, struct target *target)
{
    registry->external_count -= is_external(target);
    retired_note(&registry->retired, targets_hash(&registry->table, target->name),
                 target->current.epoch);
    activity_leave(registry, target, ACTIVITY_REMOVED);
    audience_dismiss(target);
    target->owner = nullptr;
    target->current = (struct record){};
    target_tidy(registry, target);
}

bool registry_remove(struct registry *registry, const char *name)
{
    struct target *target = targets_find(&registry->table, name);

    if (target && target->owner)
        return false;
    if (target)
        registry_release(registry, target);
    return true;
}

static bool begins_epoch(const struct record *current, uint64_t epoch)
{
    return !current->seq || epoch > current->epoch;
}

static void apply(struct registry *registry, struct target *target, enum lifecycle event,
                  uint64_t epoch, enum reason reason, nsec_t time)
{
    bool new_epoch = begins_epoch(&target->current, epoch);

    if (new_epoch)
        target->previous = target->current;
    target->current = (struct record){
        .epoch = epoch,
        .time = time,
        .seq = new_epoch ? 1 : (uint64_t)target->current.seq + 1,
        .event = event,
        .reason = lifecycle_is_terminal(event) ? reason : REASON_NONE,
    };
    activity_enter(registry, target, ACTIVITY_FIRST_EVENT);
    if (target->audience) {
        audience_tell(target, new_epoch);
        target_tidy(registry, target);
    }
}

void registry_report(struct registry *registry, struct target *target, enum lifecycle event,
                     uint64_t epoch, enum reason reason, nsec_t time)
{
    enum lifecycle last = target->current.event;

    if (begins_epoch(&target->current, epoch)) {
        if (event == LIFECYCLE_STARTED)
            apply(registry, target, event, epoch, reason, time);
        return;
    }
    if (last == LIFECYCLE_LOSING_LOCALITY && event == LIFECYCLE_COMPLETED)
        event = LIFECYCLE_FAILED;
    if (epoch == target->current.epoch && event != last && may_move(last, event))
        apply(registry, target, event, epoch, reason, time);
}

static enum fault judge(const struct target *target, const char *name, enum lifecycle event,
                        uint64_t epoch, enum publication *result, struct buf *why)
{
    struct record current = target ? target->current : (struct record){};

    *result = PUBLICATION_APPLIED;
    if (begins_epoch(&current, epoch)) {
        if (target && target->owner)
            return buf_fail(why, FAULT_INVALID_TRANSITION,
                            "%s is a node, and only the supervisor begins its epochs", name);
        if (event != LIFECYCLE_STARTED)
            return buf_fail(why, FAULT_INVALID_TRANSITION,
                            "epoch %" PRIu64 " of %s must begin with `started`, not `%s`", epoch,
                            name, lifecycle_name(event));
    } else if (epoch < current.epoch) {
        *result = PUBLICATION_STALE_EPOCH;
    } else if (lifecycle_is_terminal(current.event) && lifecycle_is_terminal(event)) {
        *result = PUBLICATION_ALREADY_TERMINAL;
    } else if (!may_move(current.event, event)) {
        return buf_fail(why, FAULT_INVALID_TRANSITION,
                        "%s cannot go from `%s` to `%s` in epoch %" PRIu64, name,
                        lifecycle_name(current.event), lifecycle_name(event), epoch);
    }
    return FAULT_NONE;
}

enum fault registry_publish(struct registry *registry, const char *name, enum lifecycle event,
                            uint64_t epoch, nsec_t time, struct published *published,
                            struct buf *why)
{
    struct target *target = targets_find(&registry->table, name);
    enum publication result;

    if (epoch == NO_EPOCH)
        epoch = target ? target->current.epoch : 0;
    enum fault fault = judge(target, name, event, epoch, &result, why);
    if (fault)
        return fault;

    if (!target || !target->current.seq) {
        if (registry->external_count >= MAX_EXTERNAL_TARGETS)
            return buf_fail(why, FAULT_LIMIT,
                            "there are %d external targets already; `remove-target` frees one",
                            MAX_EXTERNAL_TARGETS);
        if (!target && !(target = target_new(registry, name, true)))
            return buf_fail(why, FAULT_LIMIT, "out of memory");
        registry->external_count++;
    }
    *published = (struct published){ result, target->owner };
    if (result == PUBLICATION_APPLIED) {
        enum reason reason = event == LIFECYCLE_COMPLETED ? REASON_DONE : REASON_FAILED;

        apply(registry, target, event, epoch, target->owner ? reason : REASON_NONE, time);
    }
    return FAULT_NONE;
}

struct record registry_query(const struct registry *registry, const char *name)
{
    const struct target *target = targets_find(&registry->table, name);

    return target ? target->current : (struct record){};
}

bool registry_admits(const struct registry *registry, const char *name, uint64_t epoch)
{
    struct record current = registry_query(registry, name);

    if (epoch == NO_EPOCH || epoch == current.epoch)
        return !lifecycle_is_terminal(current.event);
    return epoch > current.epoch;
}
