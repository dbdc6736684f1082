/* The commands that read `status`. */
#include "supervisectl/commands.h"
#include "supervisectl/metrics.h"
#include "supervisectl/region.h"
#include "supervisectl/session.h"
#include "supervisectl/table.h"
#include "supervisectl/view.h"

#include <sys/ioctl.h>
#include <unistd.h>

/* Hosts that answer this close together are shown in the order given, with columns in common. */
constexpr nsec_t GRACE = 250 * MSEC;

struct status {
    json_t *nodes;      /* that wait to be shown */
    struct table table; /* the first peer's serves all */
};

static void mark_rows(const struct peer *peer, const json_t *rows)
{
    for (size_t i = 0; peer->host && i < json_array_size(rows); i++)
        peer_mark(peer, json_array_get(rows, i));
}

static void keep_nodes(struct peer *peer, const struct answer *answer)
{
    struct status *status = peer->state;

    if (!peer_refused(peer, answer))
        status->nodes = json_incref(json_object_get(answer->result, "nodes"));
}

static void on_status(struct peer *peer, const struct answer *answer)
{
    struct session *session = peer->session;

    if (answer->result && session->request->options.json) {
        mark_rows(peer, json_object_get(answer->result, "nodes"));
        peer_print_json(peer, answer->result);
        return;
    }
    keep_nodes(peer, answer);
    if (session->alarm == NEVER)
        session->alarm = clock_monotonic() + GRACE;
}

static void ask_for_status(struct peer *peer)
{
    const struct request *request = peer->session->request;
    const json_t *name = json_object_get(request->params, "name");

    peer_call(peer, "status", json_pack("{sO* sb}", "name", name, "brief", !request->options.json),
              peer->session->script->on_answer);
}

static struct table *table_of(const struct session *session)
{
    return &((struct status *)session->peers->state)->table;
}

static void show_status(struct session *session)
{
    struct table *table = table_of(session);
    struct winsize screen;

    /* In a pipe, the name stays the first word of its line. */
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) == 0) {
        table->style = view_has_unicode() ? BRANCH_UNICODE : BRANCH_ASCII;
        table->screen_width = screen.ws_col;
    }
    table->colour = session->colour;
    for (size_t i = 0; i < session->peer_count; i++) {
        const struct peer *peer = &session->peers[i];
        struct status *status = peer->state;

        if (status->nodes)
            table_add(table, session->peer_count > 1 ? peer->host : nullptr, status->nodes);
        json_decref(status->nodes);
        status->nodes = nullptr;
    }
    table_render(table, &session->out);
}

static void finish_status(struct session *session)
{
    show_status(session);
    table_free(table_of(session));
}

int status_run(const struct request *request)
{
    static const struct script script = { sizeof(struct status), ask_for_status, on_status,
                                          .alarm = show_status, .finish = finish_status };

    region_use();
    return session_run(request, &script);
}

/* A stopped member is not meant to be up, but for a group that has failed and taken its own down.
 * The node that was asked about is. */
static bool is_healthy(const json_t *row, bool asked_about)
{
    const json_t *exit = json_object_get(row, "last_exit");

    if (!view_is(row, "state", "stopped"))
        return strcmp(view_state(row), "running") == 0;
    if (asked_about)
        return view_is(exit, "reason", "done");
    return !json_object_get(row, "strategy") || !view_is(exit, "reason", "failed") ||
           json_object_get(row, "held");
}

static void on_health(struct peer *peer, const struct answer *answer)
{
    bool json = peer->session->request->options.json;
    const json_t *nodes = json_object_get(answer->result, "nodes");
    json_auto_t *problems = json_array();
    bool healthy = true;

    if (peer_refused(peer, answer))
        return;
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *row = json_array_get(nodes, i);

        if (is_healthy(view_notes(row), i == 0))
            continue;
        healthy = false;
        if (json)
            json_array_append(problems, row);
        else
            peer_print_row(peer, row);
    }
    if (json) {
        json_auto_t *verdict = json_pack("{sb sO}", "healthy", healthy, "problems", problems);

        mark_rows(peer, problems);
        peer_print_json(peer, verdict);
    } else if (healthy) {
        buf_puts(peer_line(peer), "healthy\n");
    }
    peer_fail(peer, healthy ? EXIT_OK : EXIT_ANSWER_IS_NO);
}

int health_run(const struct request *request)
{
    region_use();
    return session_run(request,
                       &(struct script){ .begin = ask_for_status, .on_answer = on_health });
}

static void begin_metrics(struct peer *peer)
{
    const json_t *name = json_object_get(peer->session->request->params, "name");

    peer_call(peer, "status", json_pack("{sO* sb}", "name", name, "usage", true), keep_nodes);
}

static void finish_metrics(struct session *session)
{
    AUTO_FREE struct metrics_source *sources = calloc(session->peer_count, sizeof *sources);

    for (size_t i = 0; sources && i < session->peer_count; i++) {
        sources[i].host = session->peers[i].host;
        sources[i].nodes = ((struct status *)session->peers[i].state)->nodes;
    }
    if (sources)
        metrics_format(&session->out, sources, session->peer_count);
    session->out.failed |= !sources;
    for (size_t i = 0; i < session->peer_count; i++)
        json_decref(((struct status *)session->peers[i].state)->nodes);
}

int metrics_run(const struct request *request)
{
    static const struct script script = { sizeof(struct status), begin_metrics,
                                          .finish = finish_metrics };

    region_use();
    return session_run(request, &script);
}
