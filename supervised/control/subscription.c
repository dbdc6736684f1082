#include "common/json.h"
#include "control/connection.h"

#include <inttypes.h>

enum { PULLS_PER_TURN = 1024, PULLS_IN_A_ROW = 64 };

/* A handle holds its connection, its kind and its number among that kind. So one that has ended
 * can be told from one that was never issued, with no record of either; and it fits a double. */
enum { NUMBER_BITS = 30, KIND_BITS = 2, SERIAL_BITS = 20 };
static_assert(STREAM_KINDS <= 1 << KIND_BITS, "a handle has room for every kind");

static const char *const notifications[STREAM_KINDS] = {
    [STREAM_EVENTS] = "event",
    [STREAM_LOGS] = "log",
    [STREAM_LIFECYCLE] = "lifecycle",
    [STREAM_ACTIVITY] = "activity",
};

static uint64_t handle(const struct connection *connection, enum stream_kind kind, uint32_t number)
{
    uint64_t serial = connection->serial % (1U << SERIAL_BITS);

    return (serial << NUMBER_BITS | number) << KIND_BITS | kind;
}

static bool was_issued(const struct connection *connection, uint64_t id, enum stream_kind kind)
{
    return id % (1U << KIND_BITS) == kind && id >= handle(connection, kind, 1) &&
           id <= handle(connection, kind, connection->issued[kind]);
}

/* Writes a notification up to its handle. */
static struct buf *begin_notification(struct subscription *subscription, const char *method)
{
    struct buf *out = connection_output(subscription->connection);

    buf_puts(out, "{\"jsonrpc\":\"2.0\",\"method\":\"");
    buf_puts(out, method);
    buf_puts(out, "\",\"params\":{\"subscription\":");
    buf_number(out, (int64_t)subscription->id);
    return out;
}

/* Ends a notification, once the record's text has been added at `start`. Its opening brace becomes
 * the comma after the handle. */
static void join(struct buf *out, size_t start)
{
    if (!out->failed)
        out->data[start] = ',';
    buf_puts(out, "}\n");
}

static void notify(struct subscription *subscription, const char *method, json_t *record)
{
    struct buf *out = begin_notification(subscription, method);
    size_t start = out->len;

    json_append(out, record);
    join(out, start);
    json_decref(record);
}

void subscription_send(struct subscription *subscription, json_t *record)
{
    notify(subscription, notifications[subscription->stream->kind], record);
}

void subscription_send_text(struct subscription *subscription, const struct buf *record)
{
    struct buf *out = begin_notification(subscription, notifications[subscription->stream->kind]);
    size_t start = out->len;

    buf_add(out, record->data, record->len);
    out->failed |= record->failed;
    join(out, start);
}

static void move_to(struct subscription *subscription, struct subscriptions *list)
{
    if (subscription->list)
        TAILQ_REMOVE(subscription->list, subscription, link);
    subscription->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, subscription, link);
}

void subscription_wake(struct subscription *subscription)
{
    struct connection *connection = subscription->connection;

    if (!connection || subscription->list)
        return;
    move_to(subscription, &connection->awake);
    control_schedule(connection);
}

/* Returns the number of pulls. The subscription stays awake unless it is idle. */
static size_t pull_some(struct subscription *subscription)
{
    enum pull pull = subscription->complete ? PULL_END : PULL_MORE;
    size_t pulls = 0;

    move_to(subscription, nullptr);
    for (; pull == PULL_MORE && pulls < PULLS_IN_A_ROW; pulls++) {
        if (!connection_has_room(subscription->connection))
            break;
        pull = subscription->stream->pull(subscription);
    }
    if (pull == PULL_IDLE && subscription->connection->control->draining) {
        subscription->end_reason = "shutdown";
        pull = PULL_END;
    }
    subscription->complete = pull == PULL_END;
    if (pull != PULL_IDLE)
        subscription_wake(subscription);
    return pulls;
}

void subscription_wake_now(struct subscription *subscription)
{
    const struct connection *connection = subscription->connection;

    if (connection && (!subscription->list || subscription->list == &connection->awake))
        pull_some(subscription);
}

static void close_subscription(struct subscription *subscription)
{
    struct connection *connection = subscription->connection;

    move_to(subscription, nullptr);
    HASH_DEL(connection->subscriptions, subscription);
    connection->open_calls--;
    connection->open[subscription->stream->kind]--;
    subscription->connection = nullptr;
    subscription->stream->close(subscription);
}

void subscriptions_pull(struct connection *connection)
{
    struct subscription *subscription;

    for (size_t pulls = 0; pulls < PULLS_PER_TURN; pulls++) {
        subscription = TAILQ_FIRST(&connection->awake);
        if (!subscription || !connection_has_room(connection))
            return;
        pulls += pull_some(subscription);
        if (subscription->complete) {
            const char *reason = subscription->end_reason ? subscription->end_reason : "complete";

            notify(subscription, "end", json_pack("{ss}", "reason", reason));
            close_subscription(subscription);
        }
    }
}

static enum fault enrol(struct subscription *subscription, struct connection *connection,
                        struct buf *why)
{
    enum stream_kind kind = subscription->stream->kind;
    enum fault fault = connection_may_open(connection, why);

    if (fault)
        return fault;
    if (kind != STREAM_LIFECYCLE &&
        connection->open[kind] >= access_allowance(connection->access)->broad_streams)
        return buf_fail(why, FAULT_LIMIT, "this connection has %u such streams, the limit",
                        connection->open[kind]);
    if (connection->issued[kind] + 1 >= 1U << NUMBER_BITS)
        return buf_fail(why, FAULT_LIMIT, "this connection has used up its handles; open another");
    subscription->id = handle(connection, kind, connection->issued[kind] + 1);
    HASH_ADD(hh, connection->subscriptions, id, sizeof subscription->id, subscription);
    if (!subscription->hh.tbl)
        return call_no_memory(why);
    connection->issued[kind]++;
    connection->open[kind]++;
    connection->open_calls++;
    return FAULT_NONE;
}

enum fault subscription_open(struct subscription *subscription, const struct stream *stream,
                             struct call *call, struct buf *why)
{
    struct connection *connection = call->connection;

    subscription->stream = stream;
    enum fault fault = enrol(subscription, connection, why);
    if (fault) {
        stream->close(subscription);
        return fault;
    }
    subscription->connection = connection;

    json_t *result = stream->result ? stream->result(call) : json_object();
    if (json_object_set_new(result, "subscription", json_integer((json_int_t)subscription->id))) {
        json_decref(result);
        close_subscription(subscription);
        return call_no_memory(why);
    }
    call_answer(call, result);
    move_to(subscription, rpc_held_streams(call));
    subscription_wake_now(subscription);
    return FAULT_NONE;
}

enum fault subscription_cancel(struct call *call, enum stream_kind kind, struct buf *why)
{
    struct connection *connection = call->connection;
    uint64_t id = call_integer(call, "subscription", 0);
    struct subscription *subscription;

    if (kind == STREAM_KINDS)
        kind = id % (1U << KIND_BITS);
    if (!was_issued(connection, id, kind))
        return buf_fail(why, FAULT_UNKNOWN_SUBSCRIPTION,
                        "this connection was given no such subscription as %" PRIu64, id);

    HASH_FIND(hh, connection->subscriptions, &id, sizeof id, subscription);
    if (subscription)
        close_subscription(subscription);
    call_answer(call, json_null());
    return FAULT_NONE;
}

void subscriptions_release(struct subscriptions *held)
{
    for (struct subscription *first; (first = TAILQ_FIRST(held));) {
        move_to(first, nullptr);
        subscription_wake(first);
    }
}

void subscriptions_wake(struct connection *connection)
{
    for (struct subscription *each = connection->subscriptions; each; each = each->hh.next)
        subscription_wake(each);
}

void subscriptions_close(struct connection *connection)
{
    struct subscription *subscription;
    struct subscription *next;

    HASH_ITER(hh, connection->subscriptions, subscription, next)
        close_subscription(subscription);
}
