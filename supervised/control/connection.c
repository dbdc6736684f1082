/* One client: its bytes in and out, its share of each turn, and what it may cost. */
#include "control/connection.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    STREAM_WINDOW = 64 * 1024, /* unsent bytes at which streams pause */
    KEPT_BUFFER = 4096,        /* an idle connection keeps no larger one */
    GATHERED_BY_ONE = 128 << 20,
    HELD_FOR_ALL_VIEWERS = 48 << 20,
};

constexpr nsec_t SLICE = 2 * MSEC;

static struct ev_loop *loop_of(const struct connection *connection)
{
    return connection->control->daemon->loop;
}

static size_t unsent(const struct connection *connection)
{
    return connection->out.len - connection->sent;
}

static void on_readable(struct ev_loop *, ev_io *watcher, int)
{
    struct connection *connection = CONTAINER_OF(watcher, struct connection, reader);

    connection->readable = true;
    control_schedule(connection);
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int)
{
    ev_io_stop(loop, watcher);
    control_schedule(CONTAINER_OF(watcher, struct connection, writer));
}

struct connection *connection_new(struct control *control, int fd, enum access access)
{
    struct connection *connection = calloc(1, sizeof *connection);

    if (!connection)
        return nullptr;
    connection->control = control;
    connection->fd = fd;
    connection->serial = control->accepted++;
    connection->readable = true; /* the first request is usually there already */
    TAILQ_INIT(&connection->awake);
    ev_io_init(&connection->reader, on_readable, fd, EV_READ);
    ev_io_init(&connection->writer, on_writable, fd, EV_WRITE);
    LIST_INSERT_HEAD(&control->clients, connection, link);
    control->count++;
    connection_set_access(connection, access);
    return connection;
}

void connection_set_access(struct connection *connection, enum access access)
{
    if (access == connection->access)
        return;
    connection->control->viewer_count -= connection->access == ACCESS_VIEW;
    connection->control->viewer_count += access == ACCESS_VIEW;
    connection->access = access;
    connection->in.limit = access_allowance(access)->request;
    control_schedule(connection);
}

static void leave_queue(struct connection *connection)
{
    if (connection->queued)
        TAILQ_REMOVE(connection->queued, connection, of_queue);
    connection->queued = nullptr;
}

void connection_close(struct connection *connection)
{
    struct control *control = connection->control;

    connection->deaf = true;
    rpc_abort(connection);
    subscriptions_close(connection);
    hangups_forget(connection);
    leave_queue(connection);
    LIST_REMOVE(connection, link);
    control->count--;
    control->viewer_count -= connection->access == ACCESS_VIEW;

    ev_io_stop(loop_of(connection), &connection->reader);
    ev_io_stop(loop_of(connection), &connection->writer);
    close(connection->fd);
    frame_free(&connection->in);
    buf_free(&connection->out);
    free(connection);
    control_lost_client(control);
}

struct buf *connection_output(struct connection *connection)
{
    control_schedule(connection);
    return &connection->out;
}

static void flush(struct connection *connection)
{
    struct buf *out = &connection->out;

    if (out->failed)
        return;
    if (!connection->deaf && unsent(connection) && !ev_is_active(&connection->writer)) {
        ssize_t sent =
            send(connection->fd, out->data + connection->sent, unsent(connection), MSG_NOSIGNAL);

        if (sent >= 0)
            connection->sent += (size_t)sent;
        else if (errno != EAGAIN && errno != EINTR)
            connection->deaf = true;
        if (unsent(connection) && !connection->deaf)
            ev_io_start(loop_of(connection), &connection->writer);
    }
    if (connection->deaf)
        connection->sent = out->len;
    if (connection->sent >= unsent(connection)) {
        buf_drop(out, connection->sent);
        connection->sent = 0;
    }
}

bool connection_has_room(struct connection *connection)
{
    size_t window = STREAM_WINDOW;

    /* What its own request causes goes out before that request's answer. */
    if (connection->control->serving == connection)
        window = access_allowance(connection->access)->unread;
    if (unsent(connection) >= window)
        flush(connection);
    return unsent(connection) < window && !connection->deaf && !connection->out.failed;
}

enum fault connection_may_open(const struct connection *connection, struct buf *why)
{
    size_t limit = access_allowance(connection->access)->open_calls;

    if (connection->open_calls < limit)
        return FAULT_NONE;
    return buf_fail(why, FAULT_LIMIT,
                    "this connection has %zu subscriptions and calls in progress, the limit",
                    limit);
}

static size_t gathered(const struct connection *connection)
{
    const struct job *job = connection->job;

    return connection->batched + (job ? job->done.len + job->rest.len : 0);
}

enum fault connection_may_hold(const struct connection *connection, size_t size, struct buf *why)
{
    const struct connection *other;
    size_t held = 0;

    if (connection->access == ACCESS_FULL || size <= access_allowance(connection->access)->unread)
        return FAULT_NONE;

    /* A buffer keeps its size until the last byte has been read. */
    LIST_FOREACH(other, &connection->control->clients, link)
        if (other->access == ACCESS_VIEW)
            held += gathered(other) + other->out.cap;
    if (held > HELD_FOR_ALL_VIEWERS)
        return buf_fail(why, FAULT_LIMIT, "viewers have too many answers that they have not read");
    return FAULT_NONE;
}

enum fault connection_may_gather(const struct connection *connection, struct buf *why)
{
    if (gathered(connection) > GATHERED_BY_ONE)
        return buf_fail(why, FAULT_LIMIT, "the answer is too large; ask for less at a time");
    return connection_may_hold(connection, gathered(connection), why);
}

static bool may_run(const struct connection *connection)
{
    return !connection->control->draining && !connection->out.failed &&
           connection->access != ACCESS_NONE &&
           (connection->deaf || unsent(connection) < access_allowance(connection->access)->unread);
}

static void receive(struct connection *connection)
{
    ssize_t got = frame_read(&connection->in, connection->fd);

    connection->readable = false;
    if (got == -ENOMEM) {
        rpc_add_refusal(connection_output(connection), FAULT_LIMIT, "out of memory");
        frame_free(&connection->in);
        /* Requests are lost, so its streams must not keep it open for answers that never come. */
        flush(connection);
        connection->deaf = true;
    }
    if (got < 0 && got != -EAGAIN)
        connection->in.ended = true;
    connection->has_more = got != -EAGAIN;
}

static void run_next(struct connection *connection)
{
    const char *line;
    size_t size;
    enum frame frame = frame_next(&connection->in, &line, &size);

    connection->has_more = frame != FRAME_NONE;
    if (frame == FRAME_LINE) {
        rpc_receive(connection, line, size);
    } else if (frame == FRAME_TOO_LONG) {
        AUTO_BUF struct buf why = {};

        buf_printf(&why, "the request is too long: the limit is %zu bytes", connection->in.limit);
        rpc_add_refusal(connection_output(connection), FAULT_LIMIT, buf_str(&why));
    }
}

static void run_requests(struct connection *connection)
{
    if (connection->job) {
        connection->job->resume(connection->job);
        return;
    }
    if (connection->readable && !connection->has_more && may_run(connection))
        receive(connection);

    nsec_t until = clock_monotonic() + SLICE;
    connection->control->serving = connection;
    while (connection->has_more && !connection->job && may_run(connection)) {
        if (connection->batch)
            rpc_continue(connection);
        else
            run_next(connection);
        if (clock_monotonic() > until)
            break;
    }
    connection->control->serving = nullptr;
}

static bool is_finished(struct connection *connection)
{
    bool owes = connection->open_calls || unsent(connection);

    if (connection->out.failed || connection->access == ACCESS_NONE)
        return true;
    if (connection->control->draining)
        return connection->deaf || !owes;
    if (!connection->in.ended || connection->has_more)
        return false;
    if (owes && !connection->deaf)
        hangups_watch(connection);
    return connection->deaf || !owes;
}

/* Sets up whatever will bring the connection its next turn. */
static void wait_for_more(struct connection *connection)
{
    bool runs = may_run(connection);
    bool pulls = !TAILQ_EMPTY(&connection->awake) && !connection->deaf;

    leave_queue(connection);
    if (connection->job || (runs && connection->has_more) ||
        (pulls && unsent(connection) < STREAM_WINDOW))
        control_schedule(connection);

    if (runs && !connection->in.ended)
        ev_io_start(loop_of(connection), &connection->reader);
    else
        ev_io_stop(loop_of(connection), &connection->reader);

    if (!connection->queued) {
        frame_trim(&connection->in);
        if (!connection->out.len && connection->out.cap > KEPT_BUFFER)
            buf_free(&connection->out);
    }
}

void connection_serve(struct connection *connection)
{
    run_requests(connection);
    if (connection->access != ACCESS_NONE)
        subscriptions_pull(connection);
    flush(connection);
    if (is_finished(connection))
        connection_close(connection);
    else
        wait_for_more(connection);
}
