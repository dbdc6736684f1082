/* Status rows as Prometheus text. */
#pragma once

#include "common/buf.h"

#include <jansson.h>

/* What one daemon answered to `status` with `usage: true`. */
struct metrics_source {
    const char *host;    /* nullptr for the local daemon */
    const json_t *nodes; /* the array of rows; nullptr when the daemon gave no answer */
};

/* Adds one exposition that covers all the sources. */
void metrics_format(struct buf *out, const struct metrics_source *sources, size_t count);
