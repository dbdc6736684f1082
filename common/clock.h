/* Times and durations, all in nanoseconds. */
#pragma once

#include "common/buf.h"

#include <stdint.h>

typedef int64_t nsec_t;

constexpr nsec_t MSEC = 1'000'000;
constexpr nsec_t SEC = 1000 * MSEC;
constexpr nsec_t NEVER = INT64_MAX;

/* The length of 2027-01-02T03:04:05.678901Z. */
enum { CLOCK_STAMP_LEN = 27 };

/* For deadlines and ages. */
nsec_t clock_monotonic(void);

/* Since 1970. Only for showing: it may jump. */
nsec_t clock_wall(void);

/* Writes a wall time as RFC 3339 in UTC, to the microsecond, and a NUL. */
void clock_stamp(nsec_t wall, char out[CLOCK_STAMP_LEN + 1]);

/* Adds a duration as the file would spell it, to the millisecond: 250ms, 1m30s, never. */
void clock_add_duration(struct buf *out, nsec_t duration);
