/* The tree as `top` shows it: the latest status, with CPU rates and each group's sums. */
#pragma once

#include "common/clock.h"
#include "supervisectl/branches.h"

struct usage {
    double cpu;    /* percent of one core; negative if unknown */
    double memory; /* bytes; negative if unknown */
};

struct sample {
    json_t *nodes;
    nsec_t time;
};

struct table {
    json_t *nodes;
    size_t count;
    struct branch *branches;
    struct usage *usage;
    size_t children;
    size_t running;  /* of the children */
    size_t selected; /* stays with its node when rows come and go */

    /* Rates are taken against `older`, so that they span about a second however often rows come. */
    struct sample older;
    struct sample newer;
};

/* Shows these rows from now on. Returns 0, or -ENOMEM with the table as it was. */
int table_update(struct table *table, json_t *nodes, nsec_t now);

void table_free(struct table *table);

/* The selected row; nullptr in an empty table. */
const json_t *table_selected(const struct table *table);

/* Moves the selection, as far as there are rows. */
void table_move(struct table *table, long rows);

/* Selects the first row from `start` on, wrapping round, whose name holds `text`, or for a nullptr
 * text the first child that is not running. False if there is none. */
bool table_find(struct table *table, size_t start, const char *text);
