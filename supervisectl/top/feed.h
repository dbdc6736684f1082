/* What `top` knows of its daemon, kept fresh over one link that is made again when it is lost. */
#pragma once

#include "supervisectl/link.h"
#include "supervisectl/top/table.h"

/* A question that is asked again and again, one at a time. */
struct poller {
    json_int_t id; /* of the open request, or 0 */
    nsec_t asked;
    nsec_t due;
    nsec_t earliest; /* however much happens: a large tree must not keep its daemon busy */
};

struct feed {
    const char *host;
    const char *socket;
    const char *root;

    struct table table;
    json_t *events;     /* the latest, oldest first */
    json_t *output;     /* likewise the `log` records of the selected node */
    struct buf outage;  /* why there is no link; empty while there is one */
    struct buf message; /* how the last verb fared */
    bool alarming;      /* the message is bad news */

    /* The rest is the feed's own. */
    struct link *link;
    nsec_t retry;
    struct poller status;
    struct poller logs;
    struct buf logs_name;
    json_t *gathered; /* the output that is coming in */
    json_t *verbs;    /* what to say of each open one, by its request's id */
};

/* Connects, and waits for the first status. `host`, `socket` and `root` must be set. Either way,
 * feed_close() must follow. */
enum exit_code feed_open(struct feed *feed, struct buf *why);
void feed_close(struct feed *feed);

/* What to poll, and for how many milliseconds at most. */
struct pollfd feed_pollfd(const struct feed *feed);
int feed_timeout(const struct feed *feed);

/* Takes in what has come and asks what is due. Returns whether there is something new to show. */
bool feed_pump(struct feed *feed);

/* Calls `start`, `stop` or `restart`. */
void feed_verb(struct feed *feed, const char *verb, const char *name);

/* Replaces the message. */
void feed_say(struct feed *feed, bool alarming, const char *format, ...) PRINTF_LIKE(3, 4);
