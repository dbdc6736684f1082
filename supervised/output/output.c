/* Sets the parts up, carries the daemon's own messages, and makes the last flush. */
#include "log.h"
#include "output/internal.h"

#include <inttypes.h>
#include <unistd.h>

enum { MESSAGE_ROOM = 4 << 20 };

constexpr nsec_t DRAIN_PATIENCE = 5 * SEC;
constexpr nsec_t FINAL_PATIENCE = SEC;
constexpr double DRAIN_TICK = 0.25;

static void queue_message(void *context, const char *line, size_t size)
{
    struct output *output = context;
    AUTO_BUF struct buf bytes = {};

    if (output->dropped_messages || output->daemon->queued >= MESSAGE_ROOM) {
        output->dropped_messages++;
        return;
    }
    buf_add(&bytes, line, size);
    sink_write(output->inherited[CHANNEL_ERR], output->daemon, &bytes);
}

static void discard_message(void *, const char *, size_t)
{
}

static void report_dropped_messages(struct output *output)
{
    uint64_t dropped = output->dropped_messages;

    if (!dropped || output->daemon->queued > MESSAGE_ROOM / 2)
        return;
    output->dropped_messages = 0;
    log_message("%" PRIu64 " of these messages were dropped while stderr was blocked", dropped);
}

static bool is_settled(const struct output *output)
{
    const struct sink *sink;

    LIST_FOREACH(sink, &output->sinks, of_all)
        if (sink->queued && !sink->given_up)
            return false;
    return true;
}

/* Returns true once there is nothing more to wait for. */
static bool drain_step(struct output *output)
{
    struct sink *sink;

    if (!is_settled(output))
        return false;
    /* What stderr itself has lost is said once, as saying it may be lost again. */
    LIST_FOREACH(sink, &output->sinks, of_all)
        if (!output->losses_reported)
            sink_report_loss(sink);
    output->losses_reported = true;
    return is_settled(output);
}

static void on_flush(struct ev_loop *loop, ev_prepare *prepare, int)
{
    struct output *output = CONTAINER_OF(prepare, struct output, flush);

    output->turn_work = 0;
    report_dropped_messages(output);
    if (!ev_is_active(&output->draining)) {
        sinks_send_soon(output);
        return;
    }
    if (drain_step(output)) {
        ev_timer_stop(loop, &output->draining);
        output->drained(output->drained_context);
    }
    sinks_send(output);
}

static void on_drain_tick(struct ev_loop *, ev_timer *timer, int)
{
    struct output *output = CONTAINER_OF(timer, struct output, draining);
    nsec_t now = clock_monotonic();
    struct sink *sink;

    LIST_FOREACH(sink, &output->sinks, of_all) {
        uint64_t written = sink->file.written;

        if (!sink->queued || !sink->seen_at || written != sink->seen_written) {
            sink->seen_written = written;
            sink->seen_at = now;
        } else if (!sink->given_up && now - sink->seen_at >= DRAIN_PATIENCE) {
            sink->given_up = true;
            if (sink->bytes)
                log_message("%s: takes no more; giving up on at most %zu bytes of output",
                            sink->name, sink->bytes);
        }
    }
}

struct output *output_new(struct ev_loop *loop)
{
    struct output *output = calloc(1, sizeof *output);

    if (!output)
        return nullptr;
    output->loop = loop;
    recent_init(&output->recent);
    spares_init(&output->spares, loop);
    pipes_init(output);
    output->daemon = author_new("");
    if (!output->daemon || !sinks_init(output)) {
        sinks_free(output);
        author_unref(output->daemon);
        free(output);
        return nullptr;
    }
    ev_timer_init(&output->draining, on_drain_tick, 0, DRAIN_TICK);
    /* After the other work of a turn, so that a restart comes before the message about it. */
    ev_prepare_init(&output->flush, on_flush);
    ev_set_priority(&output->flush, EV_MINPRI);
    ev_prepare_start(loop, &output->flush);
    log_redirect(queue_message, output);
    return output;
}

void output_on_failure(struct output *output, output_failure_fn *failed, void *context)
{
    output->failed = failed;
    output->failed_context = context;
}

struct recent *output_recent(struct output *output)
{
    return &output->recent;
}

void output_reopen(struct output *output)
{
    for (struct sink *sink = output->files; sink; sink = sink->by_path.next)
        sink_reopen(sink);
}

static void finish_pipe(struct pipe *pipe, void *)
{
    pipe_finish(pipe);
}

void output_drain(struct output *output, void (*done)(void *context), void *context)
{
    pool_insist(output->pool);
    pipes_visit(output, finish_pipe, nullptr);
    if (drain_step(output)) {
        done(context);
        return;
    }
    output->drained = done;
    output->drained_context = context;
    ev_timer_again(output->loop, &output->draining);
}

/* Waits without the loop. Finishing one job may bring another, such as closing the file. */
static void settle(struct output *output)
{
    nsec_t deadline = clock_monotonic() + FINAL_PATIENCE;
    struct sink *sink;

    while (!is_settled(output) && clock_monotonic() < deadline) {
        sinks_send(output);
        LIST_FOREACH(sink, &output->sinks, of_all)
            if (sink->queued && !sink->given_up)
                pool_wait(output->pool, &sink->lane, deadline - clock_monotonic());
        pool_collect(output->pool);
    }
}

void output_free(struct output *output)
{
    output->failed = nullptr;
    pool_insist(output->pool);
    pipes_visit(output, finish_pipe, nullptr);
    settle(output);
    log_redirect(output->inherited[CHANNEL_ERR]->queued ? discard_message : nullptr, nullptr);
    ev_prepare_stop(output->loop, &output->flush);
    ev_timer_stop(output->loop, &output->draining);
    ev_timer_stop(output->loop, &output->next_turn);
    spares_clear(&output->spares);
    buf_free(&output->input);
    buf_free(&output->formatted);
    author_unref(output->daemon);
    if (sinks_free(output))
        free(output);
}
