#include "supervisectl/roll.h"

#include "supervisectl/view.h"

static json_t *only_name(const struct roll *roll)
{
    return json_pack("{ss}", "name", view_string(roll->arguments, "name"));
}

static void on_unsubscribed(struct peer *peer, const struct answer *answer)
{
    struct roll *roll = peer->state;
    json_auto_t *error = json_incref(roll->error);
    struct answer outcome = { error ? nullptr : json_null(), error, answer->name };
    answer_fn *on_answer = roll->on_answer;

    roll_free(roll);
    on_answer(peer, &outcome);
}

/* The last events may follow the answer, but come before the answer to a later call. */
static void on_restarted(struct peer *peer, const struct answer *answer)
{
    struct roll *roll = peer->state;

    roll->error = json_incref(answer->error);
    peer_call(peer, "unsubscribe", json_pack("{sI}", "subscription", roll->subscription),
              on_unsubscribed);
}

/* Whatever is wrong with the name or the caller, `restart` says it best. */
static void on_subscribed(struct peer *peer, const struct answer *answer)
{
    struct roll *roll = peer->state;

    roll->subscription = view_integer(answer->result, "subscription");
    peer_call(peer, "restart", json_incref(roll->arguments), on_restarted);
}

static void on_members(struct peer *peer, const struct answer *answer)
{
    struct roll *roll = peer->state;
    const json_t *nodes = json_object_get(answer->result, "nodes");

    roll->members = json_object();
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *row = json_array_get(nodes, i);

        if (view_is(row, "kind", "child")) {
            json_object_set(roll->members, view_string(row, "name"), row);
            json_object_set_new(row, "place",
                                json_integer((json_int_t)json_object_size(roll->members)));
        }
    }
    peer_call(peer, "events", only_name(roll), on_subscribed);
}

void roll_begin(struct peer *peer, json_t *arguments, answer_fn *on_answer)
{
    struct roll *roll = peer->state;

    *roll = (struct roll){ .arguments = arguments, .on_answer = on_answer };
    peer_call(peer, "status", only_name(roll), on_members);
}

/* The history comes first. Only a later run is news, or the end of the one that was up. */
static bool is_news(const json_t *event, const json_t *row)
{
    json_int_t epoch = view_integer(event, "epoch");

    if (epoch != view_integer(row, "epoch"))
        return epoch > view_integer(row, "epoch");
    return view_is(event, "type", "child-exited") && view_integer(row, "pid");
}

void roll_show(struct peer *peer, const json_t *event)
{
    const struct roll *roll = peer->state;
    const json_t *row = json_object_get(roll->members, view_string(event, "name"));
    bool colour = peer->session->colour;

    if (!row || !is_news(event, row))
        return;
    struct buf *out = peer_line(peer);
    buf_printf(out, "[%lld/%zu] ", view_integer(row, "place"), json_object_size(roll->members));
    view_text(out, view_string(event, "name"), PLAIN);
    buf_putc(out, ' ');
    if (view_is(event, "type", "child-ready"))
        view_text(out, "ready", colour ? GREEN : PLAIN);
    else if (view_is(event, "type", "child-abandoned"))
        view_text(out, "abandoned", colour ? RED : PLAIN);
    else if (view_is(event, "reason", "cancelled"))
        buf_puts(out, "stopped");
    else if (view_is(event, "type", "child-exited"))
        view_outcome(out, event);
    else if (view_integer(event, "pid"))
        buf_printf(out, "started, pid %lld", view_integer(event, "pid"));
    else
        buf_puts(out, "starting");
    buf_putc(out, '\n');
}

void roll_free(struct roll *roll)
{
    json_decref(roll->arguments);
    json_decref(roll->members);
    json_decref(roll->error);
    *roll = (struct roll){};
}
