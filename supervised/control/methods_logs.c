/* `logs`: a follower of the children's recent lines. */
#include "common/json.h"
#include "control/connection.h"
#include "control/methods.h"
#include "output/output.h"
#include "output/recent.h"
#include "unit.h"

enum { DEFAULT_LINES = 100 };

struct log_stream {
    struct subscription subscription;
    struct follower *follower;
};

static struct log_stream *log_stream_of(struct subscription *subscription)
{
    return CONTAINER_OF(subscription, struct log_stream, subscription);
}

static json_t *line_record(const struct passage *line)
{
    char stamp[CLOCK_STAMP_LEN + 1];

    clock_stamp(line->time, stamp);
    return json_pack("{ss sI ss ss sI so}", "name", line->author->name, "epoch",
                     (json_int_t)line->epoch, "stream", channel_name(line->channel), "time", stamp,
                     "offset", (json_int_t)line->offset, "text", json_text(line->text, line->size));
}

static json_t *gap_record(uint64_t missed)
{
    return missed ? json_pack("{ss sI}", "type", "gap", "missed", (json_int_t)missed)
                  : json_pack("{ss}", "type", "gap");
}

static enum pull pull_line(struct subscription *subscription)
{
    struct passage line;
    uint64_t missed;
    enum follow_step step = follower_next(log_stream_of(subscription)->follower, &line, &missed);

    if (step == FOLLOW_LINE)
        subscription_send(subscription, line_record(&line));
    if (step == FOLLOW_GAP)
        subscription_send(subscription, gap_record(missed));
    return step == FOLLOW_WAIT ? PULL_IDLE : step == FOLLOW_END ? PULL_END : PULL_MORE;
}

static void close_stream(struct subscription *subscription)
{
    follower_free(log_stream_of(subscription)->follower);
    free(log_stream_of(subscription));
}

static void wake(void *subscription)
{
    subscription_wake(subscription);
}

static json_t *result(const struct call *call)
{
    return json_pack("{sI}", "offset", (json_int_t)output_recent(call->daemon->output)->end);
}

enum fault method_logs(struct call *call, struct buf *why)
{
    static const struct stream stream = { STREAM_LOGS, pull_line, close_stream, result };
    const char *name = call_string(call, "name");
    struct node *node = tree_root(call->daemon->tree);
    enum fault fault = name ? tree_lookup(call->daemon->tree, name, &node, why) : FAULT_NONE;
    if (fault)
        return fault;

    struct log_stream *logs = calloc(1, sizeof *logs);
    if (!logs)
        return call_no_memory(why);

    const struct source *source = unit_of(node)->source;
    bool resumes = json_is_integer(json_object_get(call->params, "from"));
    const struct selection selection = {
        .name = node_name(node),
        .single = source != nullptr,
        .author = source ? source_author(source) : nullptr,
        .lines = call_integer(call, "lines", resumes ? UINT64_MAX : DEFAULT_LINES),
        .resumes = resumes,
        .from = call_integer(call, "from", 0),
        .viewer = call->connection->access != ACCESS_FULL,
        .wake = call_bool(call, "follow", false) ? wake : nullptr,
        .context = &logs->subscription,
    };
    logs->follower = follower_new(output_recent(call->daemon->output), &selection);
    if (!logs->follower) {
        free(logs);
        return call_no_memory(why);
    }
    return subscription_open(&logs->subscription, &stream, call, why);
}
