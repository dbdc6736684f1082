/* Streams of notifications. Records stay with their source until the client has room for them, so
 * a reader sets its own pace and a slow one costs nothing. */
#pragma once

#include "control/call.h"

#include <uthash.h>

enum pull {
    PULL_MORE, /* ask again: a record was sent or passed over */
    PULL_IDLE, /* nothing more until subscription_wake() */
    PULL_END,  /* the stream is complete */
};

enum stream_kind { STREAM_EVENTS, STREAM_LOGS, STREAM_LIFECYCLE, STREAM_ACTIVITY, STREAM_KINDS };

TAILQ_HEAD(subscriptions, subscription);

struct stream {
    enum stream_kind kind;
    /* Does one small step, such as one subscription_send(). */
    enum pull (*pull)(struct subscription *subscription);
    /* Leaves the source and frees the subscription. Never called from inside a wake. */
    void (*close)(struct subscription *subscription);
    /* Optional: the object that the handle is added to, as the call's result. */
    json_t *(*result)(const struct call *call);
};

/* A member of the stream's own state. Zero it before it is opened. */
struct subscription {
    const char *end_reason; /* for `end`, if not "complete": a pull may set it */

    /* The rest is the mechanism's own. */
    const struct stream *stream;
    struct connection *connection;
    /* The connection's that are awake, those of a batch whose answer must go out first, or nullptr.
     */
    struct subscriptions *list;
    uint64_t id;
    bool complete;
    TAILQ_ENTRY(subscription) link;
    UT_hash_handle hh;
};

/* Answers the call with the new handle and starts to pull; a method ends with this. On a fault it
 * has called `close`. At shutdown, a stream is ended as soon as it is idle. */
enum fault subscription_open(struct subscription *subscription, const struct stream *stream,
                             struct call *call, struct buf *why);

/* There may be more to pull. Cheap, and calls nothing back: pulls follow later in this turn. */
void subscription_wake(struct subscription *subscription);

/* As subscription_wake(), but pulls at once while the client has room: for a source that is about
 * to overwrite what it holds. */
void subscription_wake_now(struct subscription *subscription);

/* For a pull: sends a record, an object that it takes over; nullptr stands for a failed allocation.
 */
void subscription_send(struct subscription *subscription, json_t *record);

/* Likewise, for a record that is JSON text already. */
void subscription_send_text(struct subscription *subscription, const struct buf *record);

/* Ends the subscription that the call names, if it is of this kind; STREAM_KINDS for any. */
enum fault subscription_cancel(struct call *call, enum stream_kind kind, struct buf *why);
