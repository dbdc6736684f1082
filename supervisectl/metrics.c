#include "supervisectl/metrics.h"

#include "supervisectl/view.h"

#include <string.h>
#include <time.h>

enum family {
    UP,
    STATE,
    START_TIME,
    ATTEMPTS,
    RESTARTS,
    GIVE_UPS,
    EXIT_CODE,
    EXIT_FAILED,
    CPU,
    MEMORY,
    LOST_LOG,
    FAMILY_COUNT,
};

static const struct {
    const char *name;
    const char *type;
    const char *help;
} families[FAMILY_COUNT] = {
    [UP] = { "supervised_up", "gauge", "Whether the daemon answered." },
    [STATE] = { "supervised_node_state", "gauge", "1 for the state that the node is in." },
    [START_TIME] = { "supervised_node_start_time_seconds", "gauge",
                     "Since when the node has been running, as Unix time." },
    [ATTEMPTS] = { "supervised_node_attempts", "gauge", "Restarts since its last healthy run." },
    [RESTARTS] = { "supervised_node_restarts_total", "counter", "Restarts that policy decided." },
    [GIVE_UPS] = { "supervised_node_give_ups_total", "counter",
                   "Times that the group exceeded its max-restarts." },
    [EXIT_CODE] = { "supervised_node_last_exit_code", "gauge",
                    "The exit code of its last run, or 128 plus the signal." },
    [EXIT_FAILED] = { "supervised_node_last_exit_failed", "gauge",
                      "Whether its last run ended as failed." },
    [CPU] = { "supervised_node_cpu_seconds_total", "counter", "CPU time of the current run." },
    [MEMORY] = { "supervised_node_memory_bytes", "gauge", "Memory of the current run." },
    [LOST_LOG] = { "supervised_node_lost_log_bytes_total", "counter",
                   "Output that write errors have cost." },
};

/* A family's samples must stand together, so each gathers its own while the rows go by once. */
struct exposition {
    struct buf samples[FAMILY_COUNT];
    struct buf labels; /* of the row at hand */
};

static void add_label(struct buf *labels, const char *key, const char *value)
{
    buf_puts(labels, labels->len ? "," : "{");
    buf_puts(labels, key);
    buf_puts(labels, "=\"");
    for (;; value++) {
        size_t plain = strcspn(value, "\\\"\n");

        buf_add(labels, value, plain);
        value += plain;
        if (*value == '\0')
            break;
        buf_putc(labels, '\\');
        buf_add(labels, *value == '\n' ? "n" : value, 1);
    }
    buf_putc(labels, '"');
}

/* Leaves the labels open. */
static struct buf *begin_sample(struct exposition *exposition, enum family family)
{
    struct buf *out = &exposition->samples[family];

    buf_puts(out, families[family].name);
    buf_add(out, buf_str(&exposition->labels), exposition->labels.len);
    return out;
}

static void add_sample(struct exposition *exposition, enum family family, json_int_t value)
{
    struct buf *out = begin_sample(exposition, family);

    buf_puts(out, exposition->labels.len ? "} " : " ");
    buf_number(out, value);
    buf_putc(out, '\n');
}

static void add_field(struct exposition *exposition, enum family family, const json_t *row,
                      const char *key)
{
    const json_t *value = json_object_get(row, key);

    if (value)
        add_sample(exposition, family, json_integer_value(value));
}

static void add_state(struct exposition *exposition, const char *current)
{
    static const char *const states[] = { "starting",   "running", "stopping",
                                          "restarting", "stopped", "abandoned" };

    for (size_t i = 0; i < COUNT_OF(states); i++) {
        struct buf *out = begin_sample(exposition, STATE);

        buf_puts(out, ",state=\"");
        buf_puts(out, states[i]);
        buf_puts(out, strcmp(current, states[i]) == 0 ? "\"} 1\n" : "\"} 0\n");
    }
}

/* Whole seconds: `since` is worked out from two clocks, so its last digits waver. */
static void add_start_time(struct exposition *exposition, const char *since)
{
    struct tm fields = {};

    if (strptime(since, "%Y-%m-%dT%H:%M:%S", &fields))
        add_sample(exposition, START_TIME, timegm(&fields));
}

static void add_last_exit(struct exposition *exposition, const json_t *exit)
{
    json_int_t signal = view_integer(exit, "signal");

    if (signal > 0 && signal < 128)
        add_sample(exposition, EXIT_CODE, 128 + signal);
    else
        add_field(exposition, EXIT_CODE, exit, "code");
    add_sample(exposition, EXIT_FAILED, view_is(exit, "reason", "failed"));
}

static void add_row(struct exposition *exposition, const json_t *row)
{
    const char *kind = view_string(row, "kind");
    const char *state = view_string(row, "state");
    const json_t *exit = json_object_get(row, "last_exit");
    const json_t *cpu = json_object_get(row, "cpu_ms");

    add_label(&exposition->labels, "name", view_string(row, "name"));
    add_label(&exposition->labels, "kind", kind);
    add_state(exposition, state);
    if (strcmp(state, "running") == 0)
        add_start_time(exposition, view_string(row, "since"));
    add_field(exposition, ATTEMPTS, row, "attempts");
    add_field(exposition, RESTARTS, row, "restarts");
    if (strcmp(kind, "group") == 0)
        add_field(exposition, GIVE_UPS, row, "give_ups");
    if (exit)
        add_last_exit(exposition, exit);
    if (cpu && json_integer_value(cpu) >= 0)
        buf_printf(begin_sample(exposition, CPU), "} %lld.%03lld\n", json_integer_value(cpu) / 1000,
                   json_integer_value(cpu) % 1000);
    add_field(exposition, MEMORY, row, "memory_bytes");
    add_field(exposition, LOST_LOG, row, "lost_log_bytes");
}

static void add_source(struct exposition *exposition, const struct metrics_source *source)
{
    const json_t *row;
    size_t index;

    exposition->labels.len = 0;
    if (source->host)
        add_label(&exposition->labels, "host", source->host);
    size_t shared = exposition->labels.len;

    add_sample(exposition, UP, source->nodes != nullptr);
    json_array_foreach(source->nodes, index, row) {
        exposition->labels.len = shared;
        add_row(exposition, row);
    }
}

void metrics_format(struct buf *out, const struct metrics_source *sources, size_t count)
{
    struct exposition exposition = {};

    for (size_t i = 0; i < count; i++)
        add_source(&exposition, &sources[i]);
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        struct buf *samples = &exposition.samples[i];

        if (samples->len > 0) {
            buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", families[i].name, families[i].help,
                       families[i].name, families[i].type);
            buf_add(out, samples->data, samples->len);
        }
        out->failed |= samples->failed;
        buf_free(samples);
    }
    out->failed |= exposition.labels.failed;
    buf_free(&exposition.labels);
}
