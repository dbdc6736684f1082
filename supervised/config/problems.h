/* Errors and warnings, gathered in any order and reported in the order of the files. */
#pragma once

#include "common/buf.h"

#include <stdint.h>

/* Where keys come from: a file, or a request. */
struct origin {
    const char *name;   /* nullptr for a request */
    const char *folder; /* what its relative paths start from */
    uint32_t order;
};

/* All zeroes is none. */
struct problems {
    struct buf list;
    struct buf texts;
    size_t errors;
    bool no_memory;
};

/* `line` is 0 for the file as a whole. */
void problems_error(struct problems *problems, const struct origin *origin, uint32_t line,
                    const char *format, ...) PRINTF_LIKE(4, 5);
void problems_warn(struct problems *problems, const struct origin *origin, uint32_t line,
                   const char *format, ...) PRINTF_LIKE(4, 5);

/* Whether there is no point in looking further. */
bool problems_full(const struct problems *problems);

/* Adds a line for each to `report` and frees them. Returns 0 if none is an error, or -errno. */
int problems_finish(struct problems *problems, struct buf *report);
