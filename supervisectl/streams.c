/* The commands that print a stream, and take it up again when a remote link is lost. */
#include "supervisectl/commands.h"
#include "supervisectl/session.h"
#include "supervisectl/view.h"

#include <string.h>

#define BEYOND_ALL ((json_int_t)1 << 52) /* for a seq */

/* What has been printed from one run of one daemon. */
struct position {
    bool resumes;      /* from here, rather than from the command line's --since or -n */
    json_int_t seq;    /* of the last event or lifecycle record */
    json_int_t offset; /* from which log lines are new */
    char time[CLOCK_STAMP_LEN + 1]; /* of the last lifecycle record */
};

struct stream {
    void (*view)(struct buf *out, const json_t *record, bool colour);
    /* Changes the params of a subscription that replaces another. */
    void (*resume)(const struct position *position, json_t *arguments);
    /* Moves past a record. Returns false if it has been printed before. */
    bool (*advance)(struct position *position, const json_t *record);
};

struct follower {
    json_t *instance; /* of the remote daemon */
    json_int_t subscription;
    struct position position;
};

static void resume_events(const struct position *position, json_t *arguments)
{
    json_object_set_new(arguments, "since", json_integer(position->seq));
}

static bool advance_events(struct position *position, const json_t *event)
{
    if (view_is(event, "type", "gap"))
        position->seq += view_integer(event, "missed");
    else
        position->seq = view_integer(event, "seq");
    return true;
}

static void resume_logs(const struct position *position, json_t *arguments)
{
    json_object_del(arguments, "lines");
    json_object_set_new(arguments, "from", json_integer(position->offset));
}

static bool advance_logs(struct position *position, const json_t *line)
{
    if (json_object_get(line, "offset"))
        position->offset = view_integer(line, "offset") + 1;
    return true;
}

/* A new observer is first given the current record. */
static bool advance_lifecycle(struct position *position, const json_t *record)
{
    if (position->seq == view_integer(record, "seq") && view_is(record, "time", position->time))
        return false;
    position->seq = view_integer(record, "seq");
    *stpncpy(position->time, view_string(record, "time"), CLOCK_STAMP_LEN) = '\0';
    return true;
}

static const struct stream *stream_of(const struct peer *peer)
{
    return peer->session->script->context;
}

static void print(struct peer *peer, json_t *record)
{
    struct session *session = peer->session;

    if (session->request->options.json) {
        peer_print_json(peer, record);
        return;
    }
    peer_mark(peer, record);
    if (json_object_get(record, "type")) {
        view_event(&session->out, record, session->colour);
    } else {
        if (request_has(session->request, PARAM_TIMESTAMPS))
            view_time(&session->out, record, session->colour);
        stream_of(peer)->view(&session->out, record, session->colour);
    }
    buf_putc(&session->out, '\n');
}

/* Says in the stream itself what has become of its link. */
static void print_link(struct peer *peer, const char *type, const char *detail)
{
    const struct follower *follower = peer->state;
    char now[CLOCK_STAMP_LEN + 1];

    clock_stamp(clock_wall(), now);
    json_auto_t *record =
        json_pack("{ss ss so sO*}", "time", now, "type", type, "detail",
                  json_text(detail, strlen(detail)), "instance", follower->instance);
    /* Whoever follows a target's `event` must learn that it is out of sight. */
    if (stream_of(peer)->view == view_lifecycle && strcmp(type, "losing-locality") == 0) {
        json_object_set(record, "name", json_object_get(peer->session->request->params, "name"));
        json_object_set_new(record, "event", json_string(type));
    }
    print(peer, record);
}

static void on_outage(struct peer *peer, const char *cause)
{
    print_link(peer, "losing-locality", cause);
}

static void on_notice(struct peer *peer, const char *method, json_t *record)
{
    struct follower *follower = peer->state;
    const struct stream *stream = stream_of(peer);

    if (view_integer(record, "subscription") != follower->subscription)
        return;
    json_object_del(record, "subscription");
    if (strcmp(method, "end") != 0) {
        if (!stream->advance || stream->advance(&follower->position, record))
            print(peer, record);
    } else if (view_is(record, "reason", "overrun")) {
        peer_complain(peer, "the stream was ended, as it was read too slowly");
        peer_fail(peer, EXIT_REFUSED);
        peer->listening = false;
    } else if (view_is(record, "reason", "shutdown") && peer_can_resume(peer)) {
        peer_lose(peer, "the daemon has shut down");
    } else {
        peer->listening = false;
    }
}

static void on_subscribed(struct peer *peer, const struct answer *answer)
{
    struct follower *follower = peer->state;
    struct position *position = &follower->position;
    const json_t *lines = json_object_get(peer->session->request->params, "lines");

    if (peer_refused(peer, answer))
        return;
    peer->listening = true;
    follower->subscription = view_integer(answer->result, "subscription");
    if (position->resumes)
        return;
    /* There may be no record to go by when the link is lost. */
    position->resumes = true;
    position->seq = view_integer(answer->result, "since");
    if (json_is_integer(lines) && json_integer_value(lines) == 0)
        position->offset = view_integer(answer->result, "offset");
}

static void subscribe(struct peer *peer)
{
    const struct request *request = peer->session->request;
    const struct follower *follower = peer->state;
    json_t *arguments = json_copy(request->params);

    if (follower->position.resumes && stream_of(peer)->resume)
        stream_of(peer)->resume(&follower->position, arguments);
    peer_call(peer, request->command->name, arguments, on_subscribed);
}

static void on_instance(struct peer *peer, const struct answer *answer)
{
    struct follower *follower = peer->state;
    json_t *instance = json_object_get(answer->result, "instance");
    bool restarted = follower->instance && !json_equal(follower->instance, instance);

    if (peer_refused(peer, answer))
        return;
    json_decref(follower->instance);
    follower->instance = json_incref(instance);
    if (restarted) {
        follower->position = (struct position){ .resumes = true };
        print_link(peer, "daemon-restarted", "this is a new daemon, whose records begin afresh");
    } else if (peer->in_outage) {
        print_link(peer, "reconnected", "the stream goes on");
    }
    peer->in_outage = false;
    subscribe(peer);
}

/* Where to resume depends on which daemon it is, and an empty stream is the cheapest way to ask. */
static void begin(struct peer *peer)
{
    ((struct follower *)peer->state)->subscription = 0;
    if (peer_can_resume(peer))
        peer_call(peer, "events", json_pack("{sb sI}", "follow", false, "since", BEYOND_ALL),
                  on_instance);
    else
        subscribe(peer);
}

static void finish(struct session *session)
{
    for (size_t i = 0; i < session->peer_count; i++)
        json_decref(((struct follower *)session->peers[i].state)->instance);
}

static int run_stream(const struct request *request, const struct stream *stream, bool follows)
{
    const struct script script = {
        .state_size = sizeof(struct follower),
        .begin = begin,
        .notice = on_notice,
        .outage = follows ? on_outage : nullptr,
        .finish = finish,
        .context = stream,
    };

    return session_run(request, &script);
}

int events_run(const struct request *request)
{
    static const struct stream stream = { view_event, resume_events, advance_events };

    return run_stream(request, &stream, !request_has(request, PARAM_NO_FOLLOW));
}

int logs_run(const struct request *request)
{
    static const struct stream stream = { view_log, resume_logs, advance_logs };

    return run_stream(request, &stream, request_has(request, PARAM_FOLLOW));
}

int observe_run(const struct request *request)
{
    static const struct stream stream = { view_lifecycle, .advance = advance_lifecycle };

    return run_stream(request, &stream, true);
}

/* Nothing says which targets went away during an outage, so all that are left are told again. */
int activity_run(const struct request *request)
{
    static const struct stream stream = { .view = view_activity };

    return run_stream(request, &stream, true);
}
