/* The commands that make one call and print its answer. */
#include "supervisectl/commands.h"
#include "supervisectl/session.h"
#include "supervisectl/view.h"

#include <string.h>

static void on_plain(struct peer *peer, const struct answer *answer)
{
    peer_report(peer, answer);
}

static void on_verdict(struct peer *peer, const struct answer *answer)
{
    const char *verdict = json_string_value(answer->result) ?: "";

    if (peer_report(peer, answer)) {
        view_text(peer_line(peer), verdict, PLAIN);
        buf_putc(&peer->session->out, '\n');
    }
    if (answer->result && strcmp(verdict, "applied") != 0 && strcmp(verdict, "admitted") != 0)
        peer_fail(peer, EXIT_ANSWER_IS_NO);
}

static void print_record(struct peer *peer, const struct answer *answer)
{
    struct session *session = peer->session;

    if (peer_report(peer, answer)) {
        peer_mark(peer, answer->result);
        view_lifecycle(&session->out, answer->result, session->colour);
        buf_putc(&session->out, '\n');
    }
}

static void on_query(struct peer *peer, const struct answer *answer)
{
    if (peer->host && answer->result)
        json_object_set_new(answer->result, "stale", json_true());
    print_record(peer, answer);
}

static void on_await(struct peer *peer, const struct answer *answer)
{
    print_record(peer, answer);
    if (answer->result && !view_is(answer->result, "event", "completed"))
        peer_fail(peer, EXIT_ANSWER_IS_NO);
}

static void on_stop_child(struct peer *peer, const struct answer *answer)
{
    if (peer_report(peer, answer) && json_is_false(answer->result)) {
        buf_puts(peer_line(peer), "no node is named ");
        view_text(&peer->session->out, answer->name, PLAIN);
        buf_putc(&peer->session->out, '\n');
    }
}

static int call_once(const struct request *request, answer_fn *on_answer)
{
    return session_run(request, &(struct script){ .on_answer = on_answer });
}

int call_run(const struct request *request)
{
    return call_once(request, on_plain);
}

int verdict_run(const struct request *request)
{
    return call_once(request, on_verdict);
}

int query_run(const struct request *request)
{
    return call_once(request, on_query);
}

int await_run(const struct request *request)
{
    return call_once(request, on_await);
}

int stop_child_run(const struct request *request)
{
    return call_once(request, on_stop_child);
}
