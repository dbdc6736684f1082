/* Values as people type them, in the file and on the command line.
 *
 * Each parser returns 0, or -EINVAL with the cause in `why` and its output untouched. */
#pragma once

#include "common/buf.h"
#include "common/clock.h"

/* yes, true, on, 1 and their opposites, in any letter case. */
int value_bool(const char *text, bool *out, struct buf *why);

/* A whole decimal number from `min` to `max`. */
int value_integer(const char *text, int64_t min, int64_t max, int64_t *out, struct buf *why);

/* 90, 90s, 1m30s, 1.5 min, 250ms. A bare number is seconds. At most 100 years. */
int value_duration(const char *text, nsec_t *out, struct buf *why);

/* Bytes: 4096, 10M, 10MB, 10MiB. Every unit is a power of 1,024. */
int value_size(const char *text, uint64_t *out, struct buf *why);

/* TERM, sigterm, 15, RTMIN+3. */
int value_signal(const char *text, int *out, struct buf *why);

/* Writes a signal's name without SIG, such as TERM, and returns `out`. */
enum { SIGNAL_NAME_SIZE = 16 };
const char *value_signal_name(int signal, char out[SIGNAL_NAME_SIZE]);
