/* One command's talk with every daemon that it was asked of, side by side in one poll loop. */
#pragma once

#include "common/clock.h"
#include "supervisectl/link.h"
#include "supervisectl/request.h"

#include <sys/queue.h>

struct peer;
struct session;

/* Exactly one of `result` and `error` is set. Both are the session's. */
struct answer {
    json_t *result;
    json_t *error;
    const char *name; /* the request's `name`, or "" */
};

typedef void answer_fn(struct peer *peer, const struct answer *answer);

/* What a command does with one daemon. It needs `begin` or `on_answer`, and nothing else. */
struct script {
    size_t state_size;
    /* Makes the first calls: on a new link, and again on each one that replaces it. */
    void (*begin)(struct peer *peer);
    /* Without `begin`, the one call is peer_call_command(), with this. */
    answer_fn *on_answer;
    void (*notice)(struct peer *peer, const char *method, json_t *params);
    /* With this, a remote link is made again whenever it is lost. Called once for each outage. */
    void (*outage)(struct peer *peer, const char *cause);
    /* The session's `alarm` has come. */
    void (*alarm)(struct session *session);
    /* The session is over: prints what is left, and frees what the states hold. */
    void (*finish)(struct session *session);
    const void *context;
};

/* One daemon. It is finished when it owes no answer and is not `listening`. */
struct peer {
    struct session *session;
    const char *host;    /* nullptr for this machine */
    void *state;         /* the script's own: `state_size` bytes, at first all zeroes */
    enum exit_code code; /* the worst so far */
    bool listening;      /* for notifications */
    bool in_outage;      /* until the script clears it, having resumed */

    /* The rest is the session's own. */
    struct link *link;
    STAILQ_HEAD(, open_call) calls;
    nsec_t retry; /* when to connect again, or NEVER */
    nsec_t backoff;
};

struct session {
    const struct request *request;
    const struct script *script;
    struct peer *peers;
    size_t peer_count;
    nsec_t alarm; /* on the monotonic clock, or NEVER */
    bool colour;
    bool answered;  /* by any daemon */
    struct buf out; /* for stdout, and written before each wait */
};

/* Runs until every peer is finished. Returns the highest of their exit codes. */
enum exit_code session_run(const struct request *request, const struct script *script);

/* Calls a method, and later `on_answer` unless the link is lost first. Takes over `params`. */
void peer_call(struct peer *peer, const char *method, json_t *params, answer_fn *on_answer);

/* Calls the method that the command is named for, with the command line's params. */
void peer_call_command(struct peer *peer, answer_fn *on_answer);

/* Raises the peer's exit code to `code`. */
void peer_fail(struct peer *peer, enum exit_code code);

/* If the answer is an error: reports it, raises the exit code and returns true. */
bool peer_refused(struct peer *peer, const struct answer *answer);

/* Reports an error or, with --json, prints the result. Returns true if neither, so that the result
 * is the caller's to print. */
bool peer_report(struct peer *peer, const struct answer *answer);

/* Whether a lost link would be made again. */
bool peer_can_resume(const struct peer *peer);

/* Drops the link as if it had broken. */
void peer_lose(struct peer *peer, const char *cause);

/* Adds `host` to a remote daemon's record. */
void peer_mark(const struct peer *peer, json_t *record);

/* Prints a result or a record as one line of JSON, with its host. */
void peer_print_json(struct peer *peer, json_t *value);

/* Begins a line of text, with the host if there are several, and returns where to add the rest. */
struct buf *peer_line(struct peer *peer);

/* Prints a status row as a sentence. */
void peer_print_row(struct peer *peer, const json_t *row);

/* Writes to stderr after all that has been printed. */
void peer_complain(struct peer *peer, const char *message);
