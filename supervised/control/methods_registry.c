/* The methods of the lifecycle registry. */
#include "control/connection.h"
#include "control/fields.h"
#include "control/methods.h"
#include "registry/activity.h"
#include "unit.h"

#include <inttypes.h>
#include <string.h>

enum { DEFAULT_TIMEOUT_MS = 60000 };

/* A node is one target, with or without the slashes that the other methods allow around it. */
static const char *target_name(const struct call *call)
{
    const char *name = call_string(call, "name");
    bool has_slash = name[0] == '/' || name[strlen(name) - 1] == '/';
    const struct node *node = has_slash ? tree_find(call->daemon->tree, name) : nullptr;

    return node ? node_name(node) : name;
}

static uint64_t epoch_of(const struct call *call)
{
    return call_integer(call, "epoch", NO_EPOCH);
}

static json_t *record_json(const char *name, const struct record *record)
{
    struct fields fields = {};

    fields_string(&fields, "name", name);
    fields_string(&fields, "event", lifecycle_name(record->event));
    fields_integer(&fields, "epoch", true, (int64_t)record->epoch);
    fields_integer(&fields, "seq", true, (int64_t)record->seq);
    if (record->seq)
        fields_time(&fields, "time", record->time);
    if (record->reason)
        fields_string(&fields, "reason", tree_reason_name(record->reason));
    return fields_take(&fields);
}

static enum fault answer_with(struct call *call, const char *json)
{
    call_answer_text(call, json, strlen(json));
    return FAULT_NONE;
}

static void act_on_node(const struct unit *unit, enum lifecycle event)
{
    const struct spec *spec = node_spec(unit->node);
    struct node_status status;

    node_status(unit->node, &status);
    if (event == LIFECYCLE_COMPLETED) {
        tree_condemn(unit->node, REASON_DONE, "a client published `completed`");
    } else if (event == LIFECYCLE_FAILED) {
        tree_condemn(unit->node, REASON_FAILED, "a client published `failed`");
    } else if (event == LIFECYCLE_RUNNING && status.state == STATE_STARTING && status.pid &&
               spec->kind == KIND_CHILD && spec->ready && spec->ready->kind == CHECK_NOTIFY) {
        proc_assume_ready(unit->proc);
        tree_ready(unit->node);
    }
}

static enum fault event_of(const struct call *call, enum lifecycle *event, struct buf *why)
{
    const char *names[LIFECYCLE_FAILED + 1] = {};
    int index = 0;

    for (enum lifecycle each = LIFECYCLE_STARTED; each <= LIFECYCLE_FAILED; each++)
        names[each - LIFECYCLE_STARTED] = lifecycle_name(each);
    enum fault fault = call_keyword(call, "event", names, &index, why);
    *event = LIFECYCLE_STARTED + index;
    return fault;
}

enum fault method_publish(struct call *call, struct buf *why)
{
    static const char *const results[] = {
        [PUBLICATION_APPLIED] = "\"applied\"",
        [PUBLICATION_ALREADY_TERMINAL] = "\"already-terminal\"",
        [PUBLICATION_STALE_EPOCH] = "\"stale-epoch\"",
    };
    struct published published;
    enum lifecycle event;
    enum fault fault = event_of(call, &event, why);

    if (!fault)
        fault = registry_publish(call->daemon->registry, target_name(call), event, epoch_of(call),
                                 clock_wall(), &published, why);
    if (fault)
        return fault;
    if (published.owner && published.result == PUBLICATION_APPLIED) {
        act_on_node(unit_of(published.owner), event);
        daemon_wake(call->daemon);
    }
    return answer_with(call, results[published.result]);
}

enum fault method_query(struct call *call, struct buf *)
{
    const char *name = target_name(call);
    struct record record = registry_query(call->daemon->registry, name);

    call_answer(call, record_json(name, &record));
    return FAULT_NONE;
}

enum fault method_admission(struct call *call, struct buf *)
{
    bool admitted = registry_admits(call->daemon->registry, target_name(call), epoch_of(call));

    return answer_with(call, admitted ? "\"admitted\"" : "\"rejected-fenced\"");
}

enum fault method_remove_target(struct call *call, struct buf *why)
{
    const char *name = target_name(call);

    if (!registry_remove(call->daemon->registry, name))
        return buf_fail(why, FAULT_DENIED, "%s is a node of the tree; `stop-child` removes it",
                        name);
    return answer_with(call, "null");
}

/* ---- await ---- */

struct wait {
    struct pending pending;
    struct waiter waiter;
    ev_timer timeout;
};

static void on_run_ended(struct waiter *waiter, enum fault fault, const char *name,
                         const struct record *record)
{
    struct wait *wait = CONTAINER_OF(waiter, struct wait, waiter);
    struct call *call = &wait->pending.call;
    AUTO_BUF struct buf why = {};

    if (fault == FAULT_EPOCH_SUPERSEDED)
        buf_printf(&why, "epoch %" PRIu64 " of %s has been superseded by epoch %" PRIu64,
                   waiter->epoch, name, record->epoch);
    else if (fault)
        buf_printf(&why, "%s has been removed", name);

    if (fault)
        call_fail(call, fault, buf_str(&why), nullptr);
    else
        call_answer(call, record_json(name, record));
    ev_timer_stop(call->daemon->loop, &wait->timeout);
    pending_free(&wait->pending);
}

static void cancel_wait(struct pending *pending)
{
    struct wait *wait = (struct wait *)pending;

    ev_timer_stop(pending->call.daemon->loop, &wait->timeout);
    registry_cancel(pending->call.daemon->registry, &wait->waiter);
}

static void on_timeout(struct ev_loop *, ev_timer *timer, int)
{
    struct pending *pending = &CONTAINER_OF(timer, struct wait, timeout)->pending;

    cancel_wait(pending);
    call_fail(&pending->call, FAULT_TIMEOUT, "the run did not end within the timeout", nullptr);
    pending_free(pending);
}

enum fault method_await(struct call *call, struct buf *why)
{
    uint64_t timeout_ms = call_integer(call, "timeout_ms", DEFAULT_TIMEOUT_MS);
    struct wait *wait = pending_new(call, sizeof *wait, cancel_wait, why);

    if (!wait)
        return FAULT_LIMIT;
    wait->waiter = (struct waiter){ .epoch = epoch_of(call), .answer = on_run_ended };
    ev_timer_init(&wait->timeout, on_timeout, (double)timeout_ms / 1000, 0);
    if (timeout_ms) {
        ev_now_update(call->daemon->loop);
        ev_timer_start(call->daemon->loop, &wait->timeout);
    }
    if (registry_await(call->daemon->registry, target_name(call), &wait->waiter) == 0)
        return FAULT_NONE;
    ev_timer_stop(call->daemon->loop, &wait->timeout);
    pending_free(&wait->pending);
    return call_no_memory(why);
}

/* ---- observe ---- */

struct observation {
    struct subscription subscription;
    struct observer observer;
    struct registry *registry;
    char name[];
};

static enum pull pull_record(struct subscription *subscription)
{
    struct observation *observation = (struct observation *)subscription;
    struct record record;

    if (observer_take(&observation->observer, &record)) {
        subscription_send(subscription, record_json(observation->name, &record));
        return PULL_MORE;
    }
    if (observation->observer.target)
        return PULL_IDLE;
    subscription->end_reason = "removed";
    return PULL_END;
}

static void on_record(struct observer *observer)
{
    subscription_wake_now(&CONTAINER_OF(observer, struct observation, observer)->subscription);
}

static void close_observation(struct subscription *subscription)
{
    struct observation *observation = (struct observation *)subscription;

    registry_unobserve(observation->registry, &observation->observer);
    free(observation);
}

enum fault method_observe(struct call *call, struct buf *why)
{
    static const struct stream stream = { STREAM_LIFECYCLE, pull_record, close_observation,
                                          nullptr };
    const char *name = target_name(call);
    size_t size = strlen(name) + 1;
    struct observation *observation = calloc(1, sizeof *observation + size);

    if (!observation)
        return call_no_memory(why);
    memcpy(observation->name, name, size);
    observation->registry = call->daemon->registry;
    observation->observer = (struct observer){ .epoch = epoch_of(call), .wake = on_record };
    if (registry_observe(observation->registry, name, &observation->observer) < 0) {
        free(observation);
        return call_no_memory(why);
    }
    return subscription_open(&observation->subscription, &stream, call, why);
}

/* ---- observe-activity ---- */

struct survey {
    struct subscription subscription;
    struct activity_watcher watcher;
    uint64_t epoch;
};

static enum pull pull_activity(struct subscription *subscription)
{
    struct survey *survey = (struct survey *)subscription;
    struct activity activity;

    if (!activity_take(&survey->watcher, &activity)) {
        if (!survey->watcher.overrun)
            return PULL_IDLE;
        subscription->end_reason = "overrun";
        return PULL_END;
    }
    if (survey->epoch == NO_EPOCH || survey->epoch == activity.epoch) {
        const char *state = activity.cause < ACTIVITY_LAST_OBSERVER_LEFT ? "active" : "inactive";

        subscription_send(subscription,
                          json_pack("{ss ss ss sI}", "name", activity.name, "state", state, "cause",
                                    activity_cause_name(activity.cause), "epoch",
                                    (json_int_t)activity.epoch));
    }
    return PULL_MORE;
}

static void on_activity(struct activity_watcher *watcher)
{
    subscription_wake_now(&CONTAINER_OF(watcher, struct survey, watcher)->subscription);
}

static void close_survey(struct subscription *subscription)
{
    struct survey *survey = (struct survey *)subscription;

    activity_unwatch(&survey->watcher);
    free(survey);
}

enum fault method_observe_activity(struct call *call, struct buf *why)
{
    static const struct stream stream = { STREAM_ACTIVITY, pull_activity, close_survey, nullptr };
    struct survey *survey = calloc(1, sizeof *survey);

    if (!survey)
        return call_no_memory(why);
    survey->epoch = epoch_of(call);
    survey->watcher.limit = access_allowance(call->connection->access)->departures;
    survey->watcher.wake = on_activity;
    activity_watch(call->daemon->registry, &survey->watcher);
    return subscription_open(&survey->subscription, &stream, call, why);
}
