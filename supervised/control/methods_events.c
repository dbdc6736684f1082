/* `events`: a position in the history. */
#include "control/connection.h"
#include "control/fields.h"
#include "control/methods.h"
#include "registry/history.h"

#include <string.h>
#include <sys/param.h>

enum { CACHED_EVENTS = 512 };

/* The text of recent events, so that many subscribers cost one dump. It exists while any does. */
struct event_cache {
    size_t subscribers;
    struct cached_event {
        uint64_t seq;
        struct buf text;
    } *events; /* by seq; allocated for the second subscriber */
};

struct follower {
    struct subscription subscription;
    struct history_reader reader;
    struct control *control;
    uint64_t end; /* UINT64_MAX when it follows */
    char top[];   /* empty for the whole tree */
};

static const char *type_name(enum tree_event_type type)
{
    static const char *const names[] = {
        [TREE_STARTED] = "child-started",     [TREE_RESTARTED] = "child-restarted",
        [TREE_READY] = "child-ready",         [TREE_EXITED] = "child-exited",
        [TREE_ABANDONED] = "child-abandoned", [TREE_GAVE_UP] = "gave-up",
    };

    return names[type];
}

static void dump_event(uint64_t seq, const struct history_entry *entry, struct buf *out)
{
    AUTO_FIELDS struct fields event = {};
    bool starts = entry->type == TREE_STARTED || entry->type == TREE_RESTARTED;
    const char *detail = history_detail(entry);

    fields_integer(&event, "seq", true, (int64_t)seq);
    fields_time(&event, "time", entry->time);
    fields_string(&event, "type", type_name(entry->type));
    fields_string(&event, "name", entry->name);
    fields_string(&event, "kind", spec_kind_name(entry->kind));
    fields_integer(&event, "epoch", true, (int64_t)entry->epoch);
    fields_integer(&event, "attempt", starts, entry->count);
    fields_integer(&event, "delay_ms", entry->type == TREE_RESTARTED, entry->duration / MSEC);
    fields_integer(&event, "pid", entry->pid, entry->pid);
    if (entry->type == TREE_EXITED)
        fields_outcome(&event, entry->outcome);
    if (entry->type == TREE_GAVE_UP) {
        fields_integer(&event, "restarts", true, entry->count);
        fields_integer(&event, "window_ms", true, entry->duration / MSEC);
        fields_integer(&event, "code", true, FAULT_RESTART_INTENSITY);
    }
    fields_string(&event, "detail", detail[0] ? detail : nullptr);
    fields_dump(&event, out);
}

static void send_event(struct follower *follower, uint64_t seq, const struct history_entry *entry)
{
    struct event_cache *cache = follower->control->event_cache;
    struct cached_event once = {};
    struct cached_event *event = cache->events ? &cache->events[seq % CACHED_EVENTS] : &once;

    if (event->seq != seq || event->text.failed) {
        event->seq = seq;
        buf_clear(&event->text);
        dump_event(seq, entry, &event->text);
    }
    subscription_send_text(&follower->subscription, &event->text);
    buf_free(&once.text);
}

static enum pull pull_event(struct subscription *subscription)
{
    struct follower *follower = CONTAINER_OF(subscription, struct follower, subscription);
    const struct history *history = follower->control->daemon->history;
    uint64_t seq = follower->reader.next;

    if (seq >= follower->end)
        return PULL_END;
    if (seq >= history_end(history))
        return PULL_IDLE;

    const struct history_entry *entry = history_get(history, seq);
    if (!entry) {
        follower->reader.next = MIN(history_skip(history, seq), follower->end);
        subscription_send(subscription, json_pack("{ss sI}", "type", "gap", "missed",
                                                  (json_int_t)(follower->reader.next - seq)));
        return PULL_MORE;
    }
    if (spec_name_is_within(entry->name, follower->top))
        send_event(follower, seq, entry);
    follower->reader.next++;
    return PULL_MORE;
}

static void on_event(struct history_reader *reader, bool urgent)
{
    struct subscription *subscription =
        &CONTAINER_OF(reader, struct follower, reader)->subscription;

    if (urgent)
        subscription_wake_now(subscription);
    else
        subscription_wake(subscription);
}

static bool join_cache(struct control *control)
{
    if (!control->event_cache && !(control->event_cache = calloc(1, sizeof(struct event_cache))))
        return false;

    struct event_cache *cache = control->event_cache;
    if (cache->subscribers++ && !cache->events)
        cache->events = calloc(CACHED_EVENTS, sizeof *cache->events);
    return true;
}

static void leave_cache(struct control *control)
{
    struct event_cache *cache = control->event_cache;

    if (--cache->subscribers)
        return;
    for (size_t i = 0; cache->events && i < CACHED_EVENTS; i++)
        buf_free(&cache->events[i].text);
    free(cache->events);
    free(cache);
    control->event_cache = nullptr;
}

static void close_follower(struct subscription *subscription)
{
    struct follower *follower = CONTAINER_OF(subscription, struct follower, subscription);

    history_unfollow(&follower->reader);
    leave_cache(follower->control);
    free(follower);
}

static bool history_mentions(const struct history *history, const char *top)
{
    for (uint64_t seq = history_first(history); seq < history_end(history); seq++) {
        const struct history_entry *entry = history_get(history, seq);

        if (entry && spec_name_is_within(entry->name, top))
            return true;
    }
    return false;
}

/* A node that has been removed can still be asked about; a misspelt one cannot. */
static enum fault choose_top(const struct call *call, const char **top, struct buf *why)
{
    const char *name = call_string(call, "name");
    struct node *node = nullptr;
    enum fault fault = name ? tree_lookup(call->daemon->tree, name, &node, why) : FAULT_NONE;

    if (fault && !history_mentions(call->daemon->history, name))
        return fault;
    buf_clear(why);
    *top = fault ? name : node && node_parent(node) ? node_name(node) : "";
    return FAULT_NONE;
}

static uint64_t since_of(const struct call *call)
{
    return call_integer(call, "since", history_first(call->daemon->history) - 1);
}

static json_t *result(const struct call *call)
{
    return json_pack("{ss sI}", "instance", call->connection->control->instance, "since",
                     (json_int_t)since_of(call));
}

enum fault method_events(struct call *call, struct buf *why)
{
    static const struct stream stream = { STREAM_EVENTS, pull_event, close_follower, result };
    struct history *history = call->daemon->history;
    const char *top;
    enum fault fault = choose_top(call, &top, why);
    if (fault)
        return fault;

    size_t size = strlen(top) + 1;
    struct follower *follower = calloc(1, sizeof *follower + size);
    if (!follower || !join_cache(call->connection->control)) {
        free(follower);
        return call_no_memory(why);
    }
    memcpy(follower->top, top, size);
    follower->control = call->connection->control;
    follower->end = call_bool(call, "follow", true) ? UINT64_MAX : history_end(history);
    follower->reader.next = since_of(call) + 1;
    follower->reader.wake = on_event;
    history_follow(history, &follower->reader);
    return subscription_open(&follower->subscription, &stream, call, why);
}
