/* Values as people type them, in the file and on the command line.
 *
 * Each parser returns 0, or -EINVAL with the cause in `why` and its output untouched. */
#pragma once

#include "common/buf.h"
#include "common/clock.h"

/* Whether `text` is that lower-case keyword, in any letter case and with `_` for `-`. */
bool value_is(const char *text, const char *keyword);

/* The index of a keyword among `names`, which end in nullptr. The cause lists them, or suggests
 * one.
 */
int value_keyword(const char *text, const char *const *names, int *out, struct buf *why);

/* yes, true, on, 1 and their opposites, in any letter case. */
int value_bool(const char *text, bool *out, struct buf *why);

/* A whole decimal number from `min` to `max`. */
int value_integer(const char *text, int64_t min, int64_t max, int64_t *out, struct buf *why);

/* Permission bits in octal: 022, 0640, 0o640. */
int value_mode(const char *text, unsigned *out, struct buf *why);

/* A share of processors, 150% or 1.5 or 1500m, as microseconds in each 100 ms. */
int value_cpu(const char *text, uint64_t *out, struct buf *why);

/* 90, 90s, 1m30s, 1.5 min, 250ms. A bare number is seconds. At most 100 years. */
int value_duration(const char *text, nsec_t *out, struct buf *why);

/* Bytes: 4096, 10M, 10MB, 10MiB. Every unit is a power of 1,024. */
int value_size(const char *text, uint64_t *out, struct buf *why);

/* TERM, sigterm, 15, RTMIN+3. */
int value_signal(const char *text, int *out, struct buf *why);

enum { SIGNAL_NAME_SIZE = 16 };

/* Writes a signal's name without SIG, such as TERM, and returns `out`. */
const char *value_signal_name(int signal, char out[SIGNAL_NAME_SIZE]);
