#include "supervisectl/top/table.h"

#include "supervisectl/view.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

constexpr nsec_t RATE_SPAN = 900 * MSEC;

enum { MOST_LEVELS = 32 };

/* Finds rows by name. Mostly they are where they were, and no index is built. */
struct lookup {
    json_t *nodes;
    json_t *by_name;
};

static const json_t *look_up(struct lookup *lookup, size_t likely, const char *name)
{
    json_t *row = json_array_get(lookup->nodes, likely);
    size_t index;

    if (view_is(row, "name", name))
        return row;
    if (!lookup->by_name) {
        lookup->by_name = json_object();
        json_array_foreach(lookup->nodes, index, row)
            json_object_set_nocheck(lookup->by_name, view_string(row, "name"), row);
    }
    return json_object_get(lookup->by_name, name);
}

static struct usage own_usage(const json_t *row, size_t index, struct lookup *earlier, nsec_t span)
{
    const json_t *memory = json_object_get(row, "memory_bytes");
    const json_t *cpu = json_object_get(row, "cpu_ms");
    struct usage usage = { -1, memory ? json_number_value(memory) : -1 };

    if (!cpu || !earlier->nodes || span <= 0)
        return usage;
    const json_t *before = look_up(earlier, index, view_string(row, "name"));
    double spent = json_number_value(cpu);

    if (view_integer(before, "pid") == view_integer(row, "pid"))
        spent -= (double)view_integer(before, "cpu_ms");
    usage.cpu = MAX(spent, 0) * 100 * MSEC / (double)span;
    return usage;
}

static double sum(double a, double b)
{
    return a < 0 || b < 0 ? MAX(a, b) : a + b;
}

/* Last row first, so that a group comes after all its members. */
static void measure(struct table *table, nsec_t now)
{
    static const struct usage unknown = { -1, -1 };
    struct lookup earlier = { table->older.nodes, nullptr };
    struct usage sums[MOST_LEVELS + 1];

    for (size_t level = 0; level <= MOST_LEVELS; level++)
        sums[level] = unknown;
    table->children = table->running = 0;
    for (size_t i = table->count; i-- > 0;) {
        const json_t *row = json_array_get(table->nodes, i);
        size_t level = MIN(table->branches[i].depth, MOST_LEVELS - 1);
        struct usage usage = sums[level + 1];

        if (view_is(row, "kind", "child")) {
            usage = own_usage(row, i, &earlier, now - table->older.time);
            table->children++;
            table->running += view_is(row, "state", "running");
        }
        table->usage[i] = usage;
        sums[level].cpu = sum(sums[level].cpu, usage.cpu);
        sums[level].memory = sum(sums[level].memory, usage.memory);
        sums[level + 1] = unknown;
    }
    json_decref(earlier.by_name);
}

static size_t follow_selection(const struct table *table, const json_t *nodes)
{
    const char *name = view_string(table_selected(table), "name");
    const json_t *row;
    size_t index;

    json_array_foreach(nodes, index, row)
        if (view_is(row, "name", name))
            return index;
    return table->selected;
}

int table_update(struct table *table, json_t *nodes, nsec_t now)
{
    size_t count = json_array_size(nodes);
    struct branch *branches = branches_of(nodes);
    struct usage *usage = calloc(count + 1, sizeof *usage);

    if (!branches || !usage) {
        free(branches);
        free(usage);
        return -ENOMEM;
    }
    table->selected = follow_selection(table, nodes);
    json_decref(table->nodes);
    free(table->branches);
    free(table->usage);
    table->nodes = json_incref(nodes);
    table->count = count;
    table->branches = branches;
    table->usage = usage;
    table_move(table, 0);

    if (!table->newer.nodes || now - table->newer.time >= RATE_SPAN) {
        json_decref(table->older.nodes);
        table->older = table->newer;
        table->newer = (struct sample){ json_incref(nodes), now };
    }
    measure(table, now);
    return 0;
}

void table_free(struct table *table)
{
    json_decref(table->nodes);
    json_decref(table->older.nodes);
    json_decref(table->newer.nodes);
    free(table->branches);
    free(table->usage);
    *table = (struct table){};
}

const json_t *table_selected(const struct table *table)
{
    return json_array_get(table->nodes, table->selected);
}

void table_move(struct table *table, long rows)
{
    long wanted = MIN((long)table->selected + rows, (long)table->count - 1);

    table->selected = (size_t)MAX(wanted, 0);
}

bool table_find(struct table *table, size_t start, const char *text)
{
    for (size_t step = 0; step < table->count; step++) {
        size_t index = (start + step) % table->count;
        const json_t *row = json_array_get(table->nodes, index);

        if (text ? strcasestr(view_string(row, "name"), text) != nullptr
                 : view_is(row, "kind", "child") && !view_is(row, "state", "running")) {
            table->selected = index;
            return true;
        }
    }
    return false;
}
