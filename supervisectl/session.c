#include "supervisectl/session.h"

#include "supervisectl/commands.h"
#include "supervisectl/view.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

constexpr nsec_t FIRST_BACKOFF = 200 * MSEC;
constexpr nsec_t LONGEST_BACKOFF = 10 * SEC;

struct open_call {
    STAILQ_ENTRY(open_call) of_peer;
    json_int_t id;
    json_t *name;
    answer_fn *on_answer;
};

void peer_call(struct peer *peer, const char *method, json_t *params, answer_fn *on_answer)
{
    struct open_call *call = params ? calloc(1, sizeof *call) : nullptr;

    if (!call) {
        json_decref(params);
        peer_complain(peer, "out of memory");
        peer_fail(peer, EXIT_REFUSED);
        return;
    }
    call->name = json_incref(json_object_get(params, "name"));
    call->on_answer = on_answer;
    call->id = link_send(peer->link, method, params);
    STAILQ_INSERT_TAIL(&peer->calls, call, of_peer);
}

void peer_call_command(struct peer *peer, answer_fn *on_answer)
{
    const struct request *request = peer->session->request;

    peer_call(peer, request->command->name, json_incref(request->params), on_answer);
}

static void free_call(struct open_call *call)
{
    json_decref(call->name);
    free(call);
}

static void hang_up(struct peer *peer)
{
    while (!STAILQ_EMPTY(&peer->calls)) {
        struct open_call *call = STAILQ_FIRST(&peer->calls);

        STAILQ_REMOVE_HEAD(&peer->calls, of_peer);
        free_call(call);
    }
    link_close(peer->link);
    peer->link = nullptr;
    peer->listening = false;
}

bool peer_can_resume(const struct peer *peer)
{
    return peer->host && peer->session->script->outage;
}

static void lose(struct peer *peer, int error, const char *cause)
{
    struct session *session = peer->session;
    bool resumable = peer_can_resume(peer);

    hang_up(peer);
    if (!resumable || (!session->answered && !peer->in_outage))
        peer_complain(peer, cause);
    if (!resumable) {
        peer_fail(peer, link_loss_code(peer->host, error));
        return;
    }
    if (!peer->in_outage && (session->answered || session->peer_count > 1))
        session->script->outage(peer, cause);
    peer->backoff = peer->in_outage ? MIN(2 * peer->backoff, LONGEST_BACKOFF) : FIRST_BACKOFF;
    peer->retry = clock_monotonic() + peer->backoff;
    peer->in_outage = true;
}

void peer_lose(struct peer *peer, const char *cause)
{
    lose(peer, -ECONNRESET, cause);
}

static void dial(struct peer *peer)
{
    const struct script *script = peer->session->script;
    AUTO_BUF struct buf why = {};

    peer->retry = NEVER;
    peer->link = link_open(peer->host, peer->session->request->options.socket, &why);
    if (!peer->link)
        lose(peer, -errno, buf_str(&why));
    else if (script->begin)
        script->begin(peer);
    else
        peer_call_command(peer, script->on_answer);
}

static void take_answer(struct peer *peer, json_t *message)
{
    const json_t *id = json_object_get(message, "id");
    struct answer answer = { .error = json_object_get(message, "error") };
    struct open_call *call;

    /* An error with no id is about the connection, so it answers the oldest call. */
    STAILQ_FOREACH(call, &peer->calls, of_peer)
        if (json_is_null(id) || call->id == json_integer_value(id))
            break;
    if (!call)
        return;
    STAILQ_REMOVE(&peer->calls, call, open_call, of_peer);
    answer.result = answer.error ? nullptr : json_object_get(message, "result") ?: json_null();
    answer.name = json_string_value(call->name) ?: "";
    peer->session->answered = true;
    call->on_answer(peer, &answer);
    free_call(call);
}

static bool expects_more(const struct peer *peer)
{
    return peer->listening || !STAILQ_EMPTY(&peer->calls);
}

static void serve(struct peer *peer)
{
    const struct script *script = peer->session->script;
    AUTO_BUF struct buf why = {};
    int error = link_pump(peer->link, &why);

    if (error) {
        lose(peer, error, buf_str(&why));
        return;
    }
    for (json_t *message; expects_more(peer) && (message = link_next(peer->link));) {
        const char *method = view_string(message, "method");

        if (!*method)
            take_answer(peer, message);
        else if (script->notice)
            script->notice(peer, method, json_object_get(message, "params"));
        json_decref(message);
    }
}

/* A stream waits for lost hosts, but not if there never was any to talk to. */
static bool is_hopeless(const struct session *session)
{
    for (size_t i = 0; i < session->peer_count; i++)
        if (!session->peers[i].in_outage)
            return false;
    return !session->answered;
}

static int sooner(int timeout, int other)
{
    return timeout < 0 || (other >= 0 && other < timeout) ? other : timeout;
}

static int timeout_until(nsec_t when)
{
    return when == NEVER ? -1 : (int)(MAX(when - clock_monotonic() + MSEC, 0) / MSEC);
}

/* Fills `fds` and `timeout` for the next wait. Returns false if no peer has anything left. */
static bool plan_wait(struct session *session, struct pollfd *fds, int *timeout)
{
    struct pollfd *reader = &fds[session->peer_count];
    bool busy = false;

    *timeout = timeout_until(session->alarm);
    *reader = (struct pollfd){ .fd = -1 };
    for (size_t i = 0; i < session->peer_count; i++) {
        struct peer *peer = &session->peers[i];

        if (peer->link && !expects_more(peer))
            hang_up(peer);
        fds[i] = peer->link ? link_pollfd(peer->link) : (struct pollfd){ .fd = -1 };
        *timeout =
            sooner(*timeout, peer->link ? link_timeout(peer->link) : timeout_until(peer->retry));
        busy |= peer->link || peer->retry != NEVER;
    }
    /* So that `events | grep -m1 ready` ends at the match, and not at the event after it. */
    if (session->script->outage)
        reader->fd = STDOUT_FILENO;
    return busy;
}

static enum exit_code converse(struct session *session, struct pollfd *fds)
{
    for (int timeout; plan_wait(session, fds, &timeout);) {
        if (is_hopeless(session))
            return EXIT_NO_DAEMON;
        if (poll(fds, session->peer_count + 1, timeout) < 0 && errno != EINTR) {
            view_complain(nullptr, "cannot wait for the daemon: %m");
            return EXIT_REFUSED;
        }
        if (fds[session->peer_count].revents)
            break;
        for (size_t i = 0; i < session->peer_count; i++) {
            struct peer *peer = &session->peers[i];

            if (peer->link && (fds[i].revents || link_timeout(peer->link) == 0))
                serve(peer);
            else if (timeout_until(peer->retry) == 0)
                dial(peer);
        }
        if (timeout_until(session->alarm) == 0) {
            session->alarm = NEVER;
            session->script->alarm(session);
        }
        if (!view_print(&session->out))
            return EXIT_REFUSED;
    }
    return EXIT_OK;
}

enum exit_code session_run(const struct request *request, const struct script *script)
{
    const struct options *options = &request->options;
    size_t count = options->host_count ?: 1;
    AUTO_FREE struct peer *peers = calloc(count, sizeof *peers);
    AUTO_FREE struct pollfd *fds = calloc(count + 1, sizeof *fds);
    AUTO_FREE char *states = calloc(count, script->state_size ?: 1);
    struct session session = {
        .request = request,
        .script = script,
        .peers = peers,
        .peer_count = count,
        .alarm = NEVER,
        .colour = !options->json && view_has_colour(),
    };

    if (!peers || !fds || !states) {
        view_complain(nullptr, "out of memory");
        return EXIT_REFUSED;
    }
    for (size_t i = 0; i < count; i++) {
        peers[i].session = &session;
        peers[i].host = options->host_count ? options->hosts[i] : nullptr;
        peers[i].state = states + i * script->state_size;
        STAILQ_INIT(&peers[i].calls);
        dial(&peers[i]);
    }

    enum exit_code code = converse(&session, fds);
    if (script->finish)
        script->finish(&session);
    if (!view_print(&session.out))
        code = MAX(code, EXIT_REFUSED);
    for (size_t i = 0; i < count; i++) {
        hang_up(&peers[i]);
        code = MAX(code, peers[i].code);
    }
    buf_free(&session.out);
    return code;
}
