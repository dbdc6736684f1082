/* Status rows as an aligned tree. */
#pragma once

#include "supervisectl/branches.h"

enum column {
    COLUMN_HOST,
    COLUMN_NAME,
    COLUMN_STATE,
    COLUMN_PID,
    COLUMN_SINCE,
    COLUMN_ATTEMPTS,
    COLUMN_DETAIL,
    COLUMNS,
};

/* Set the first three, and zero the rest. */
struct table {
    enum branch_style style;
    bool colour;
    size_t screen_width; /* at which details are folded, or 0 */

    bool has_heading;
    size_t widths[COLUMNS];
    struct buf text;  /* of the cells that wait to be rendered */
    struct buf cells; /* where each ends in `text`, with its width and colour */
};

/* Takes in one daemon's brief `nodes`. Without a `host` there is no such column. */
void table_add(struct table *table, const char *host, const json_t *nodes);

/* Adds the rows taken in since the last time; the first time, under a heading. */
void table_render(struct table *table, struct buf *out);

void table_free(struct table *table);
