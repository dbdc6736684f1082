#include "registry/mirror.h"

static enum lifecycle lifecycle_of(const struct tree_event *event)
{
    switch (event->type) {
    case TREE_STARTED:
    case TREE_RESTARTED:
        return LIFECYCLE_STARTED;
    case TREE_READY:
        return LIFECYCLE_RUNNING;
    case TREE_STOPPING:
        return LIFECYCLE_SUSPENDING;
    case TREE_ABANDONED:
        return LIFECYCLE_LOSING_LOCALITY;
    case TREE_EXITED:
        return event->outcome.reason == REASON_DONE ? LIFECYCLE_COMPLETED : LIFECYCLE_FAILED;
    default:
        return LIFECYCLE_UNKNOWN;
    }
}

void mirror_event(struct registry *registry, struct target *target, uint64_t epoch, nsec_t time,
                  const struct tree_event *event)
{
    enum lifecycle lifecycle = lifecycle_of(event);
    enum reason reason = event->type == TREE_EXITED ? event->outcome.reason : REASON_NONE;

    if (lifecycle != LIFECYCLE_UNKNOWN)
        registry_report(registry, target, lifecycle, epoch, reason, time);
}
