#include "supervisectl/top/feed.h"

#include "supervisectl/view.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

constexpr nsec_t STATUS_PERIOD = SEC;
constexpr nsec_t LOGS_PERIOD = 500 * MSEC;
constexpr nsec_t SHORTEST_PAUSE = 100 * MSEC;
constexpr nsec_t RETRY_PAUSE = SEC;

/* The pause after an answer is at least REST times as long as the answer took. */
enum { KEPT_LINES = 50, REST = 4, ID_SIZE = 24 };

void feed_say(struct feed *feed, bool alarming, const char *format, ...)
{
    va_list args;

    buf_clear(&feed->message);
    va_start(args, format);
    buf_vprintf(&feed->message, format, args);
    va_end(args);
    feed->alarming = alarming;
}

static void poller_ask(struct poller *poller, json_int_t id)
{
    *poller = (struct poller){ .id = id, .asked = clock_monotonic(), .due = NEVER };
}

static void poller_rest(struct poller *poller, nsec_t period)
{
    nsec_t now = clock_monotonic();

    poller->id = 0;
    poller->earliest = now + MAX(SHORTEST_PAUSE, MIN(REST * (now - poller->asked), 5 * SEC));
    poller->due = MIN(poller->due, now + period);
}

static nsec_t poller_next(const struct poller *poller)
{
    return poller->id ? NEVER : MAX(poller->due, poller->earliest);
}

static json_t *status_params(const struct feed *feed)
{
    return json_pack("{ss sb}", "name", feed->root, "usage", true);
}

static void follow_events(struct feed *feed)
{
    json_array_clear(feed->events);
    link_send(feed->link, "events", json_pack("{ss}", "name", feed->root));
}

static enum exit_code await_first_status(struct feed *feed, struct buf *why)
{
    enum exit_code code = EXIT_OK;
    json_t *answer;

    link_send(feed->link, "status", status_params(feed));
    while (!(answer = link_next(feed->link))) {
        struct pollfd watched = link_pollfd(feed->link);

        poll(&watched, 1, link_timeout(feed->link));
        int error = link_pump(feed->link, why);
        if (error)
            return link_loss_code(feed->host, error);
    }
    const json_t *error = json_object_get(answer, "error");
    json_t *nodes = json_object_get(json_object_get(answer, "result"), "nodes");

    if (error)
        code = buf_fail(why, link_error_code(error), "%s", view_string(error, "message"));
    else if (table_update(&feed->table, nodes, clock_monotonic()) < 0)
        code = buf_fail(why, EXIT_REFUSED, "out of memory");
    json_decref(answer);
    return code;
}

enum exit_code feed_open(struct feed *feed, struct buf *why)
{
    feed->events = json_array();
    feed->output = json_array();
    feed->gathered = json_array();
    feed->verbs = json_object();
    feed->link = link_open(feed->host, feed->socket, why);
    if (!feed->link)
        return link_loss_code(feed->host, -errno);

    enum exit_code code = await_first_status(feed, why);
    if (code != EXIT_OK)
        return code;
    feed->status.earliest = clock_monotonic() + SHORTEST_PAUSE;
    feed->status.due = clock_monotonic() + STATUS_PERIOD;
    follow_events(feed);
    return EXIT_OK;
}

void feed_close(struct feed *feed)
{
    link_close(feed->link);
    table_free(&feed->table);
    json_decref(feed->events);
    json_decref(feed->output);
    json_decref(feed->gathered);
    json_decref(feed->verbs);
    buf_free(&feed->outage);
    buf_free(&feed->message);
    buf_free(&feed->logs_name);
}

struct pollfd feed_pollfd(const struct feed *feed)
{
    return feed->link ? link_pollfd(feed->link) : (struct pollfd){ .fd = -1 };
}

int feed_timeout(const struct feed *feed)
{
    nsec_t next =
        feed->link ? MIN(poller_next(&feed->status), poller_next(&feed->logs)) : feed->retry;
    int own = (int)(MIN(MAX(next - clock_monotonic(), 0), STATUS_PERIOD) / MSEC) + 1;
    int links = feed->link ? link_timeout(feed->link) : -1;

    return links < 0 ? own : MIN(own, links);
}

void feed_verb(struct feed *feed, const char *verb, const char *name)
{
    char id[ID_SIZE];

    if (!feed->link) {
        feed_say(feed, true, "cannot %s %s: there is no link to the daemon", verb, name);
        return;
    }
    snprintf(id, sizeof id, "%lld", link_send(feed->link, verb, json_pack("{ss}", "name", name)));
    json_object_set_new(feed->verbs, id, json_sprintf("%s %s", verb, name));
    feed_say(feed, false, "%s %s...", verb, name);
    feed->status.due = 0;
}

static void keep(json_t *records, json_t *record)
{
    json_array_append(records, record);
    if (json_array_size(records) > KEPT_LINES)
        json_array_remove(records, 0);
}

static bool logs_are_wanted(struct feed *feed)
{
    return view_is(table_selected(&feed->table), "name", buf_str(&feed->logs_name));
}

static void end_logs(struct feed *feed)
{
    json_array_clear(feed->output);
    if (logs_are_wanted(feed))
        json_array_extend(feed->output, feed->gathered);
    json_array_clear(feed->gathered);
    poller_rest(&feed->logs, LOGS_PERIOD);
}

/* Returns whether it changes the screen. */
static bool take_notice(struct feed *feed, const char *method, json_t *params)
{
    if (strcmp(method, "log") == 0) {
        if (json_object_get(params, "text"))
            keep(feed->gathered, params);
        return false;
    }
    if (strcmp(method, "event") == 0) {
        keep(feed->events, params);
        feed->status.due = 0;
    } else if (strcmp(method, "end") == 0 && feed->logs.id) {
        end_logs(feed);
    }
    return true;
}

static void take_status(struct feed *feed, const json_t *result, const json_t *error)
{
    nsec_t asked = feed->status.asked;

    poller_rest(&feed->status, STATUS_PERIOD);
    buf_clear(&feed->outage);
    if (error)
        buf_puts(&feed->outage, view_string(error, "message"));
    else if (table_update(&feed->table, json_object_get(result, "nodes"), asked) < 0)
        buf_puts(&feed->outage, "out of memory");
}

static void take_answer(struct feed *feed, const json_t *message)
{
    const json_t *error = json_object_get(message, "error");
    json_int_t number = view_integer(message, "id");
    char id[ID_SIZE];

    snprintf(id, sizeof id, "%lld", number);
    if (number && number == feed->status.id) {
        take_status(feed, json_object_get(message, "result"), error);
    } else if (number && number == feed->logs.id && error) {
        end_logs(feed);
    } else if (json_object_get(feed->verbs, id)) {
        feed_say(feed, error != nullptr, "%s: %s", view_string(feed->verbs, id),
                 error ? view_string(error, "message") : "done");
        json_object_del(feed->verbs, id);
        feed->status.due = 0;
    } else if (error) {
        feed_say(feed, true, "%s", view_string(error, "message"));
    }
}

/* Output is asked for afresh and not followed, so that a flood costs no more than a trickle. */
static void ask_what_is_due(struct feed *feed)
{
    nsec_t now = clock_monotonic();

    if (now >= poller_next(&feed->status))
        poller_ask(&feed->status, link_send(feed->link, "status", status_params(feed)));
    if (!logs_are_wanted(feed)) {
        json_array_clear(feed->output);
        feed->logs.due = feed->logs.earliest = 0;
    }
    if (now >= poller_next(&feed->logs)) {
        const char *name = view_string(table_selected(&feed->table), "name");
        json_t *params = json_pack("{ss si}", "name", name, "lines", KEPT_LINES);

        buf_clear(&feed->logs_name);
        buf_puts(&feed->logs_name, name);
        poller_ask(&feed->logs, link_send(feed->link, "logs", params));
    }
}

static void lose_link(struct feed *feed, struct buf *why)
{
    link_close(feed->link);
    feed->link = nullptr;
    feed->retry = clock_monotonic() + RETRY_PAUSE;
    feed->status = feed->logs = (struct poller){};
    buf_clear(&feed->outage);
    buf_printf(&feed->outage, "%s; trying again", buf_str(why));
    if (json_object_size(feed->verbs) > 0)
        feed_say(feed, true, "the link was lost before the answer came");
    json_object_clear(feed->verbs);
    json_array_clear(feed->gathered);
}

bool feed_pump(struct feed *feed)
{
    AUTO_BUF struct buf why = {};
    bool changed = false;

    if (!feed->link) {
        if (clock_monotonic() < feed->retry)
            return false;
        feed->link = link_open(feed->host, feed->socket, &why);
        if (feed->link)
            follow_events(feed);
    }
    if (!feed->link || link_pump(feed->link, &why) < 0) {
        lose_link(feed, &why);
        return true;
    }
    for (json_t *message; (message = link_next(feed->link)); json_decref(message)) {
        const char *method = view_string(message, "method");

        if (*method) {
            changed |= take_notice(feed, method, json_object_get(message, "params"));
        } else {
            take_answer(feed, message);
            changed = true;
        }
    }
    ask_what_is_due(feed);
    return changed;
}
