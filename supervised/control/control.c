/* Lets clients in, and gives each its turn. */
#include "control/control.h"

#include "control/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_CLIENTS = 1024, MAX_VIEWERS = 128, ACCEPTS_PER_TURN = 16 };

constexpr nsec_t TURN_LENGTH = 3 * MSEC;
constexpr double PAUSE_SECONDS = 0.1;
constexpr double DRAIN_SECONDS = 1.0;

static void refill_spares(struct control *control)
{
    while (control->spare_count < SPARE_DESCRIPTORS) {
        int fd = fcntl(control->socket.fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

        if (fd < 0)
            return;
        control->spares[control->spare_count++] = fd;
    }
}

static void turn_away(int fd, enum fault fault, const char *message)
{
    AUTO_BUF struct buf line = {};

    rpc_add_refusal(&line, fault, message);
    if (!line.failed)
        send(fd, line.data, line.len, MSG_NOSIGNAL);
    close(fd);
}

static void admit(struct control *control, int fd, bool took_spare)
{
    enum access access = access_of_peer(fd, &control->daemon->config);

    if (access == ACCESS_NONE)
        turn_away(fd, FAULT_DENIED,
                  "only root, the daemon's user, its admin-group and its viewer-group may connect");
    else if (control->count >= MAX_CLIENTS)
        turn_away(fd, FAULT_LIMIT, "too many clients: the limit is 1024");
    else if (access == ACCESS_VIEW && control->viewer_count >= MAX_VIEWERS)
        turn_away(fd, FAULT_LIMIT, "too many viewers: the limit is 128");
    else if (access == ACCESS_VIEW && took_spare)
        turn_away(fd, FAULT_LIMIT, "the daemon is out of descriptors");
    else if (!connection_new(control, fd, access))
        turn_away(fd, FAULT_LIMIT, "out of memory");
}

static int accept_client(const struct control *control)
{
    int fd = accept4(control->socket.fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

static void on_acceptable(struct ev_loop *loop, ev_io *watcher, int)
{
    struct control *control = CONTAINER_OF(watcher, struct control, acceptor);

    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept_client(control);
        bool takes_spare = (fd == -EMFILE || fd == -ENFILE) && control->spare_count;

        if (takes_spare) {
            close(control->spares[--control->spare_count]);
            fd = accept_client(control);
        }
        if (fd >= 0)
            admit(control, fd, takes_spare);
        refill_spares(control);
        if (fd == -EAGAIN)
            return;
        if (fd < 0 && fd != -ECONNABORTED) {
            ev_io_stop(loop, watcher);
            ev_timer_again(loop, &control->pause);
            return;
        }
    }
}

static void on_pause_over(struct ev_loop *loop, ev_timer *timer, int)
{
    ev_timer_stop(loop, timer);
    ev_io_start(loop, &CONTAINER_OF(timer, struct control, pause)->acceptor);
}

static void finish_drain(struct control *control)
{
    void (*done)(void *context) = control->drained;

    ev_timer_stop(control->daemon->loop, &control->drain_bound);
    control->drained = nullptr;
    if (done)
        done(control->drained_context);
}

static void on_drain_bound(struct ev_loop *, ev_timer *timer, int)
{
    finish_drain(CONTAINER_OF(timer, struct control, drain_bound));
}

void control_lost_client(struct control *control)
{
    if (!control->draining)
        refill_spares(control);
    else if (!control->count)
        finish_drain(control);
}

void control_schedule(struct connection *connection)
{
    struct control *control = connection->control;

    if (connection->queued)
        return;
    connection->queued =
        connection->access == ACCESS_FULL ? &control->queue : &control->viewer_queue;
    TAILQ_INSERT_TAIL(connection->queued, connection, of_queue);
    ev_idle_start(control->daemon->loop, &control->awake);
}

/* Each client that was waiting gets one turn; those that time leaves out go first in the next. */
static void serve(struct queue *queue)
{
    const struct connection *last = TAILQ_LAST(queue, queue);
    nsec_t until = last ? clock_monotonic() + TURN_LENGTH : 0;

    for (bool more = last; more;) {
        more = TAILQ_FIRST(queue) != last;
        connection_serve(TAILQ_FIRST(queue));
        more = more && clock_monotonic() < until;
    }
}

static void on_turn(struct ev_loop *loop, ev_prepare *watcher, int)
{
    struct control *control = CONTAINER_OF(watcher, struct control, turn);

    serve(&control->queue);
    serve(&control->viewer_queue);
    if (TAILQ_EMPTY(&control->queue) && TAILQ_EMPTY(&control->viewer_queue))
        ev_idle_stop(loop, &control->awake);
}

static void on_awake(struct ev_loop *, ev_idle *, int)
{
}

static void choose_instance(struct control *control)
{
    /* Early in a boot there may be no randomness yet, and these differ from run to run too. */
    uint64_t bits[2] = { (uint64_t)clock_wall(), (uint64_t)clock_monotonic() ^ (uintptr_t)control };
    uint64_t random[2];

    if (getrandom(random, sizeof random, GRND_NONBLOCK) == sizeof random)
        memcpy(bits, random, sizeof bits);
    snprintf(control->instance, sizeof control->instance, "%016" PRIx64 "%016" PRIx64, bits[0],
             bits[1]);
}

struct control *control_new(struct daemon *daemon, const char *path, struct buf *why)
{
    struct control *control = calloc(1, sizeof *control);

    if (!control) {
        buf_puts(why, "out of memory");
        return nullptr;
    }
    if (socket_file_open(&control->socket, path, why) < 0) {
        socket_file_close(&control->socket);
        free(control);
        return nullptr;
    }
    control->daemon = daemon;
    TAILQ_INIT(&control->queue);
    TAILQ_INIT(&control->viewer_queue);
    choose_instance(control);
    refill_spares(control);
    control_configure(control);

    ev_io_init(&control->acceptor, on_acceptable, control->socket.fd, EV_READ);
    ev_timer_init(&control->pause, on_pause_over, 0, PAUSE_SECONDS);
    ev_timer_init(&control->drain_bound, on_drain_bound, DRAIN_SECONDS, 0);
    ev_idle_init(&control->awake, on_awake);
    ev_prepare_init(&control->turn, on_turn);
    ev_set_priority(&control->turn, EV_MINPRI);
    ev_io_start(daemon->loop, &control->acceptor);
    ev_prepare_start(daemon->loop, &control->turn);
    return control;
}

const char *control_path(const struct control *control)
{
    return control->socket.path;
}

static void for_each_client(struct control *control, void (*visit)(struct connection *))
{
    for (struct connection *client = LIST_FIRST(&control->clients), *next; client; client = next) {
        next = LIST_NEXT(client, link);
        visit(client);
    }
}

static void review_access(struct connection *connection)
{
    connection_set_access(connection,
                          access_of_peer(connection->fd, &connection->control->daemon->config));
}

void control_configure(struct control *control)
{
    socket_file_share(&control->socket, access_is_shared(&control->daemon->config));
    for_each_client(control, review_access);
}

static void stop_accepting(struct control *control)
{
    control->draining = true;
    ev_io_stop(control->daemon->loop, &control->acceptor);
    ev_timer_stop(control->daemon->loop, &control->pause);
}

static void wind_up(struct connection *connection)
{
    rpc_abort(connection);
    subscriptions_wake(connection);
    control_schedule(connection);
}

void control_drain(struct control *control, void (*done)(void *context), void *context)
{
    stop_accepting(control);
    if (!control->count) {
        done(context);
        return;
    }
    control->drained = done;
    control->drained_context = context;
    for_each_client(control, wind_up);
    ev_now_update(control->daemon->loop);
    ev_timer_start(control->daemon->loop, &control->drain_bound);
}

void control_hang_up(struct control *control)
{
    struct ev_loop *loop = control->daemon->loop;

    stop_accepting(control);
    control->drained = nullptr;
    for_each_client(control, connection_close);
    ev_timer_stop(loop, &control->drain_bound);
    ev_prepare_stop(loop, &control->turn);
    ev_idle_stop(loop, &control->awake);
    hangups_close(control);
    while (control->spare_count)
        close(control->spares[--control->spare_count]);
}

void control_free(struct control *control)
{
    socket_file_close(&control->socket);
    free(control);
}
