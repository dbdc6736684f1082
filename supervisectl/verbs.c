/* The commands that change the tree, and wait until it has changed. */
#include "common/fault.h"
#include "supervisectl/commands.h"
#include "supervisectl/roll.h"
#include "supervisectl/session.h"
#include "supervisectl/view.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

constexpr nsec_t FIRST_NOTE = SEC;
constexpr nsec_t NEXT_NOTE = 500 * MSEC;

enum { LAST_LINES = 10 };

struct verb {
    struct roll roll;
    size_t next;       /* of the names */
    size_t open;       /* calls that the tree has yet to answer */
    size_t open_logs;  /* streams of last lines */
    json_t *failed;    /* for each child that did not start, the epoch of that run */
    bool asking;       /* what the tree is waiting for */
    struct buf waited; /* the node and state of the last note on that */
};

static void on_logs(struct peer *peer, const struct answer *answer)
{
    struct verb *verb = peer->state;

    verb->open_logs += answer->result != nullptr;
    peer->listening = verb->open_logs > 0;
}

static void on_culprit(struct peer *peer, const struct answer *answer)
{
    struct verb *verb = peer->state;
    const json_t *row = json_array_get(json_object_get(answer->result, "nodes"), 0);

    /* Policy may have begun the next run already. Runs before the failed one would mislead. */
    bool runs_again = view_is(row, "state", "running") ||
                      (view_is(row, "state", "starting") && view_integer(row, "pid"));
    if (!row)
        return;
    verb->failed = verb->failed ?: json_object();
    json_object_set_new(verb->failed, answer->name,
                        json_integer(view_integer(row, "epoch") - runs_again));
    peer_call(peer, "logs", json_pack("{ss si}", "name", answer->name, "lines", LAST_LINES),
              on_logs);
}

static void on_notice(struct peer *peer, const char *method, json_t *record)
{
    struct verb *verb = peer->state;

    if (strcmp(method, "event") == 0) {
        roll_show(peer, record);
    } else if (strcmp(method, "end") == 0) {
        verb->open_logs -= verb->open_logs > 0;
        peer->listening = verb->open_logs > 0;
    } else if (json_object_get(record, "text") &&
               view_integer(record, "epoch") >=
                   view_integer(verb->failed, view_string(record, "name"))) {
        AUTO_BUF struct buf line = {};

        peer_mark(peer, record);
        view_log(&line, record, false);
        fprintf(stderr, "  %s\n", buf_str(&line));
    }
}

/* As peer_report(), and after a failed start it goes on to fetch the child's last lines. */
static bool report(struct peer *peer, const struct answer *answer)
{
    struct verb *verb = peer->state;
    const char *culprit = view_string(json_object_get(answer->error, "data"), "node");

    verb->open--;
    if (view_integer(answer->error, "code") == FAULT_START_FAILED && *culprit &&
        !json_object_get(verb->failed, culprit))
        peer_call(peer, "status", json_pack("{ss}", "name", culprit), on_culprit);
    return peer_report(peer, answer);
}

/* The row that best says what holds things up: a process on its way, else the first that waits. */
static const json_t *holdup(const json_t *nodes)
{
    const json_t *waiting = nullptr;

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *row = json_array_get(nodes, i);

        if (view_is(row, "state", "running") || view_is(row, "state", "stopped"))
            continue;
        if (view_integer(row, "pid"))
            return row;
        waiting = waiting ?: row;
    }
    return waiting;
}

static void on_holdup(struct peer *peer, const struct answer *answer)
{
    struct verb *verb = peer->state;
    const json_t *row = holdup(json_object_get(answer->result, "nodes"));
    AUTO_BUF struct buf note = {};

    verb->asking = false;
    buf_printf(&note, "%s is %s", view_string(row, "name"), view_string(row, "state"));
    if (!row || !verb->open || strcmp(buf_str(&note), buf_str(&verb->waited)) == 0)
        return;
    buf_clear(&verb->waited);
    buf_puts(&verb->waited, buf_str(&note));
    if (*view_string(row, "detail"))
        buf_printf(&note, ": %s", view_string(row, "detail"));
    peer_complain(peer, buf_str(&note));
}

/* Somebody at a terminal is told why a command takes long. A reload always tells, as it may be
 * rolling through instances. */
static void ask_for_holdup(struct session *session)
{
    const struct request *request = session->request;

    if (request->command->run != reload_run && !isatty(STDERR_FILENO))
        return;
    session->alarm = clock_monotonic() + NEXT_NOTE;
    for (size_t i = 0; i < session->peer_count; i++) {
        struct peer *peer = &session->peers[i];
        struct verb *verb = peer->state;
        const char *name = request->operand_count == 1 ? request->operands[0] : nullptr;

        if (peer->link && verb->open && !verb->asking) {
            verb->asking = true;
            peer_call(peer, "status", json_pack("{ss*}", "name", name), on_holdup);
        }
    }
}

/* Counts a call that report() will close. */
static void open_call(struct peer *peer)
{
    struct verb *verb = peer->state;

    verb->open++;
    peer->session->alarm = clock_monotonic() + FIRST_NOTE;
}

static void finish(struct session *session)
{
    for (size_t i = 0; i < session->peer_count; i++) {
        struct verb *verb = session->peers[i].state;

        json_decref(verb->failed);
        buf_free(&verb->waited);
        roll_free(&verb->roll);
    }
}

static int run_verb(const struct request *request, void (*begin)(struct peer *peer))
{
    const struct script script = { sizeof(struct verb), begin, .notice = on_notice,
                                   .alarm = ask_for_holdup, .finish = finish };

    return session_run(request, &script);
}

/* Returns false if every name has had its turn. */
static bool call_for_next_name(struct peer *peer, answer_fn *on_answer)
{
    const struct request *request = peer->session->request;
    struct verb *verb = peer->state;

    if (verb->next == request->operand_count)
        return false;
    const char *name = request->operands[verb->next++];
    json_t *arguments = json_copy(request->params);

    json_object_set_new(arguments, "name", json_string(name));
    open_call(peer);
    if (request_has(request, PARAM_ROLLING) && !request->options.json)
        roll_begin(peer, arguments, on_answer);
    else
        peer_call(peer, request->command->name, arguments, on_answer);
    return true;
}

static void on_done(struct peer *peer, const struct answer *answer)
{
    report(peer, answer);
}

/* All at once: a name may be waiting for one that comes after it on the command line. */
static void begin_together(struct peer *peer)
{
    while (call_for_next_name(peer, on_done))
        continue;
}

static void on_turn_done(struct peer *peer, const struct answer *answer)
{
    report(peer, answer);
    call_for_next_name(peer, on_turn_done);
}

static void begin_in_turn(struct peer *peer)
{
    call_for_next_name(peer, on_turn_done);
}

int start_run(const struct request *request)
{
    return run_verb(request, begin_together);
}

int in_turn_run(const struct request *request)
{
    return run_verb(request, begin_in_turn);
}

static void begin_scale(struct peer *peer)
{
    open_call(peer);
    peer_call_command(peer, on_done);
}

int scale_run(const struct request *request)
{
    return run_verb(request, begin_scale);
}

static void on_child_started(struct peer *peer, const struct answer *answer)
{
    if (report(peer, answer))
        peer_print_row(peer, answer->result);
}

static void begin_start_child(struct peer *peer)
{
    open_call(peer);
    peer_call_command(peer, on_child_started);
}

int start_child_run(const struct request *request)
{
    return run_verb(request, begin_start_child);
}

static void print_changes(struct peer *peer, const json_t *result)
{
    static const struct {
        const char *list;
        const char *planned;
        enum colour colour;
    } changes[] = {
        { "removed", "would remove", RED },
        { "added", "would add", GREEN },
        { "restarted", "would restart", YELLOW },
        { "updated", "would update", CYAN },
    };
    bool dry_run = request_has(peer->session->request, PARAM_DRY_RUN);
    size_t width = strlen(dry_run ? "would restart" : "restarted");
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        const json_t *names = json_object_get(result, changes[i].list);
        const char *word = dry_run ? changes[i].planned : changes[i].list;

        for (size_t j = 0; j < json_array_size(names); j++, count++) {
            const char *name = json_string_value(json_array_get(names, j)) ?: "";
            const char *key = view_string(json_object_get(result, "keys"), name);
            struct buf *out = peer_line(peer);

            view_text(out, word, peer->session->colour ? changes[i].colour : PLAIN);
            buf_printf(out, "%*s  ", (int)(width - strlen(word)), "");
            view_text(out, name, PLAIN);
            buf_puts(out, *key ? "  (" : "");
            view_text(out, key, PLAIN);
            buf_puts(out, *key ? ")\n" : "\n");
        }
    }
    if (!count)
        buf_puts(peer_line(peer), "no changes\n");
}

static void on_reloaded(struct peer *peer, const struct answer *answer)
{
    const json_t *warnings = json_object_get(answer->result, "warnings");

    if (!report(peer, answer))
        return;
    for (size_t i = 0; i < json_array_size(warnings); i++)
        peer_complain(peer, json_string_value(json_array_get(warnings, i)) ?: "");
    print_changes(peer, answer->result);
}

static void begin_reload(struct peer *peer)
{
    open_call(peer);
    peer_call_command(peer, on_reloaded);
}

int reload_run(const struct request *request)
{
    return run_verb(request, begin_reload);
}
