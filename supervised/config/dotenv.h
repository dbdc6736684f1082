/* NAME=value, in a dotenv file and in an `env` key. No cause shows a value. */
#pragma once

#include "config/words.h"

#include <stdint.h>

struct assigner {
    struct variables variables; /* a nullptr `find` checks only the syntax */
    /* Takes one NAME=value. Returns 0, or -errno with the cause in `why`. May be nullptr. */
    int (*assign)(void *context, const char *entry, size_t name_size, struct buf *why);
    void *context;
};

/* Assigns what an `env` key says. Returns 0, or -errno with the cause in `why`. */
int dotenv_assign(const char *text, const struct assigner *assigner, struct buf *why);

/* Assigns each variable of a file's text, which it takes apart in place. Returns 0, or -errno with
 * the cause in `why` and its `line`. */
int dotenv_parse(char *text, size_t size, const struct assigner *assigner, uint32_t *line,
                 struct buf *why);
