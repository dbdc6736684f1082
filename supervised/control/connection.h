/* The clients of the control socket: what the files that serve them share.
 *
 * Watchers only put a connection in the queue. Reading, running requests, pulling streams, writing
 * and closing all happen in its turn, which comes after the tree has done its work. */
#pragma once

#include "common/frame.h"
#include "control/access.h"
#include "control/socket_file.h"
#include "control/subscription.h"
#include "daemon.h"

enum { SPARE_DESCRIPTORS = 3, INSTANCE_LENGTH = 32 };

TAILQ_HEAD(queue, connection);

struct control {
    struct daemon *daemon;
    struct socket_file socket;
    char instance[INSTANCE_LENGTH + 1];

    ev_io acceptor;
    ev_timer pause;                /* of accepting, while there are no descriptors */
    int spares[SPARE_DESCRIPTORS]; /* given up to let the owner in when there are no others */
    size_t spare_count;
    ev_io hangups; /* an epoll set of the clients that have half-closed */

    LIST_HEAD(, connection) clients;
    size_t count;
    size_t viewer_count;
    uint32_t accepted;

    struct queue queue;
    struct queue viewer_queue; /* apart, so that no number of viewers keeps the owner waiting */
    struct connection *serving;
    ev_prepare turn;
    ev_idle awake; /* keeps the loop from sleeping */

    struct event_cache *event_cache;

    bool draining;
    ev_timer drain_bound;
    void (*drained)(void *context);
    void *drained_context;
};

/* A call that takes several turns. The connection's later requests wait for it. */
struct job {
    struct pending pending;
    struct buf done; /* the answer so far */
    struct buf rest; /* what is still to do */
    void (*resume)(struct job *job);
};

struct connection {
    struct control *control;
    int fd;
    enum access access;
    uint32_t serial;
    LIST_ENTRY(connection) link;
    TAILQ_ENTRY(connection) of_queue;
    ev_io reader;
    ev_io writer;         /* active while the client is not taking what we write */
    struct queue *queued; /* or nullptr */
    bool readable;
    bool lingers;  /* it is in `hangups` */
    bool deaf;     /* nothing can be sent any more; requests that it has sent still run */
    bool has_more; /* requests that have been read may be waiting */

    struct frame_reader in;
    struct buf out;
    size_t sent; /* of `out` */

    struct batch *batch; /* whose calls have not all been started */
    struct job *job;
    size_t batched; /* bytes of answers that wait for the rest of their batch */
    size_t open_calls;
    LIST_HEAD(, pending) pending;

    struct subscription *subscriptions; /* by id */
    struct subscriptions awake;
    uint32_t issued[STREAM_KINDS];
    uint32_t open[STREAM_KINDS];
};

/* control.c */

/* Gives the connection a turn, before the loop next sleeps. */
void control_schedule(struct connection *connection);

/* A connection has been closed and freed. */
void control_lost_client(struct control *control);

/* connection.c */

/* Takes over the descriptor. nullptr without memory. */
struct connection *connection_new(struct control *control, int fd, enum access access);
void connection_set_access(struct connection *connection, enum access access);

/* Its turn. It may be freed. */
void connection_serve(struct connection *connection);
void connection_close(struct connection *connection);

/* The buffer for what is to be sent, which must be whole lines. */
struct buf *connection_output(struct connection *connection);

/* Whether a stream may send it another record. May write to make room. */
bool connection_has_room(struct connection *connection);

/* FAULT_LIMIT if it may not have another subscription or call in progress. */
enum fault connection_may_open(const struct connection *connection, struct buf *why);

/* FAULT_LIMIT if it is a viewer's, `size` is large, and viewers hold all the memory they may. */
enum fault connection_may_hold(const struct connection *connection, size_t size, struct buf *why);

/* FAULT_LIMIT if too much has been gathered for it that cannot be sent yet. */
enum fault connection_may_gather(const struct connection *connection, struct buf *why);

/* hangups.c */

/* Makes the connection deaf once its client, whose requests have ended, has left altogether. */
void hangups_watch(struct connection *connection);
void hangups_forget(struct connection *connection);
void hangups_close(struct control *control);

/* rpc.c */

/* Starts on one line; if it is a batch, rpc_continue() runs its calls, one at a time. */
void rpc_receive(struct connection *connection, const char *line, size_t size);
void rpc_continue(struct connection *connection);

/* The streams that must wait for the answer to the call's batch; nullptr if it is in none. */
struct subscriptions *rpc_held_streams(const struct call *call);

/* Adds a line with an error that answers no request in particular. */
void rpc_add_refusal(struct buf *out, enum fault fault, const char *message);

/* Ends all calls in progress with FAULT_CLOSED, and drops those of a batch that have not begun. */
void rpc_abort(struct connection *connection);

/* subscription.c */

/* Pulls for a while from the streams that are awake. */
void subscriptions_pull(struct connection *connection);

/* Lets the streams that a batch has opened begin, now that its answer is out. */
void subscriptions_release(struct subscriptions *held);

void subscriptions_wake(struct connection *connection);
void subscriptions_close(struct connection *connection);
