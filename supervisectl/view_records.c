/* One line for each record of a stream. */
#include "supervisectl/view.h"

#include "common/clock.h"
#include "common/text.h"

#include <string.h>
#include <time.h>

enum { TYPE_WIDTH = 15 };

static enum colour colour_of_name(const char *name)
{
    static const enum colour palette[] = { CYAN, GREEN, YELLOW, BLUE, MAGENTA };
    size_t hash = 0;

    for (const char *at = name; *at; at++)
        hash = hash * 31 + (unsigned char)*at;
    return palette[hash % COUNT_OF(palette)];
}

/* For a type of event, a lifecycle event or an activity's state. */
static enum colour colour_of_word(const char *word, const json_t *record)
{
    static const struct {
        const char *word;
        enum colour colour;
    } words[] = {
        { "child-started", GREEN }, { "child-ready", GREEN },   { "running", GREEN },
        { "completed", GREEN },     { "active", GREEN },        { "reconnected", GREEN },
        { "gap", YELLOW },          { "suspending", YELLOW },   { "child-restarted", YELLOW },
        { "failed", RED },          { "child-abandoned", RED }, { "daemon-restarted", YELLOW },
        { "gave-up", RED },         { "losing-locality", RED },
    };

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcmp(words[i].word, word) == 0)
            return words[i].colour;
    return view_is(record, "reason", "failed") ? RED : PLAIN;
}

static void add_word(struct buf *out, const json_t *record, const char *key, bool colour)
{
    const char *word = view_string(record, key);
    size_t length = strlen(word);

    view_text(out, word, colour ? colour_of_word(word, record) : PLAIN);
    buf_printf(out, "%*s  ", length < TYPE_WIDTH ? (int)(TYPE_WIDTH - length) : 0, "");
}

static void add_host(struct buf *out, const json_t *record, bool colour)
{
    const char *host = view_string(record, "host");

    if (*host) {
        view_text(out, host, colour ? colour_of_name(host) : PLAIN);
        buf_puts(out, "  ");
    }
}

void view_time(struct buf *out, const json_t *record, bool colour)
{
    struct tm fields = {};
    const char *fraction = strptime(view_string(record, "time"), "%Y-%m-%dT%H:%M:%S.", &fields);
    char text[32];

    if (!fraction)
        return;
    time_t second = timegm(&fields);
    if (!localtime_r(&second, &fields) || !strftime(text, sizeof text, "%F %T.", &fields))
        return;
    view_begin_colour(out, colour ? FAINT : PLAIN);
    buf_puts(out, text);
    text_add_printable(out, fraction, strnlen(fraction, 3));
    view_end_colour(out, colour ? FAINT : PLAIN);
    buf_puts(out, "  ");
}

/* Facts follow a name after two blanks, and one another after a comma. */
struct facts {
    struct buf *out;
    const json_t *record;
    bool any;
};

static struct buf *next_fact(struct facts *facts)
{
    buf_puts(facts->out, facts->any ? ", " : "  ");
    facts->any = true;
    return facts->out;
}

static void add_number(struct facts *facts, const char *key)
{
    if (json_object_get(facts->record, key))
        buf_printf(next_fact(facts), "%s %lld", key, view_integer(facts->record, key));
}

static void add_milliseconds(struct buf *out, json_int_t milliseconds)
{
    bool fits = milliseconds >= 0 && milliseconds < NEVER / MSEC;

    clock_add_duration(out, fits ? milliseconds * MSEC : NEVER);
}

static void add_event_facts(struct buf *out, const json_t *event)
{
    struct facts facts = { out, event, false };

    if (json_object_get(event, "reason"))
        view_outcome(next_fact(&facts), event);
    if (json_object_get(event, "restarts")) {
        buf_printf(next_fact(&facts), "restarts %lld within ", view_integer(event, "restarts"));
        add_milliseconds(out, view_integer(event, "window_ms"));
    }
    add_number(&facts, "pid");
    add_number(&facts, "epoch");
    if (view_integer(event, "attempt"))
        add_number(&facts, "attempt");
    if (view_integer(event, "delay_ms")) {
        buf_puts(next_fact(&facts), "after ");
        add_milliseconds(out, view_integer(event, "delay_ms"));
    }
    if (*view_string(event, "detail")) {
        buf_puts(out, ": ");
        view_text(out, view_string(event, "detail"), PLAIN);
    }
}

void view_event(struct buf *out, const json_t *event, bool colour)
{
    add_host(out, event, colour);
    view_time(out, event, colour);
    if (json_object_get(event, "seq"))
        buf_printf(out, "%4lld  ", view_integer(event, "seq"));
    else
        buf_printf(out, "%4s  ", "-");
    add_word(out, event, "type", colour);
    if (json_object_get(event, "missed")) {
        buf_printf(out, "%lld missed", view_integer(event, "missed"));
    } else if (view_is(event, "type", "gap")) {
        buf_puts(out, "some missed");
    } else if (json_object_get(event, "kind")) {
        view_text(out, view_string(event, "name"), PLAIN);
        add_event_facts(out, event);
    } else {
        view_text(out, view_string(event, "detail"), PLAIN);
    }
}

void view_lifecycle(struct buf *out, const json_t *record, bool colour)
{
    struct facts facts = { out, record, false };

    add_host(out, record, colour);
    view_time(out, record, colour);
    add_word(out, record, "event", colour);
    view_text(out, view_string(record, "name"), PLAIN);
    add_number(&facts, "epoch");
    add_number(&facts, "seq");
    if (json_object_get(record, "reason")) {
        buf_puts(next_fact(&facts), "reason ");
        view_text(out, view_string(record, "reason"), PLAIN);
    }
    if (json_is_true(json_object_get(record, "stale")))
        buf_puts(next_fact(&facts), "may be stale");
}

void view_activity(struct buf *out, const json_t *record, bool colour)
{
    struct facts facts = { out, record, false };

    add_host(out, record, colour);
    add_word(out, record, "state", colour);
    view_text(out, view_string(record, "name"), PLAIN);
    view_text(next_fact(&facts), view_string(record, "cause"), PLAIN);
    add_number(&facts, "epoch");
}

void view_log(struct buf *out, const json_t *record, bool colour)
{
    const char *name = view_string(record, "name");

    add_host(out, record, colour);
    view_text(out, name, colour ? colour_of_name(name) : PLAIN);
    buf_puts(out, " | ");
    view_output(out, view_string(record, "text"), colour);
}
