#include "common/clock.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

static nsec_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * SEC + now.tv_nsec;
}

nsec_t clock_monotonic(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

nsec_t clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

void clock_stamp(nsec_t wall, char out[CLOCK_STAMP_LEN + 1])
{
    /* Stamps come in runs within one second, and the calendar costs far more than the rest. */
    static thread_local time_t cached_second = -1;
    static thread_local char cached[CLOCK_STAMP_LEN + 1];
    nsec_t time = wall < 0 ? 0 : wall;
    time_t second = time / SEC;

    if (second != cached_second) {
        struct tm fields;

        strftime(cached, sizeof cached, "%Y-%m-%dT%H:%M:%S.000000Z", gmtime_r(&second, &fields));
        cached_second = second;
    }
    memcpy(out, cached, sizeof cached);
    char *digit = out + CLOCK_STAMP_LEN - 2;
    for (nsec_t micros = time % SEC / 1000; micros; micros /= 10)
        *digit-- = (char)('0' + micros % 10);
}

void clock_add_duration(struct buf *out, nsec_t duration)
{
    static const struct {
        nsec_t size;
        const char *name;
    } units[] = {
        { 86400 * SEC, "d" }, { 3600 * SEC, "h" }, { 60 * SEC, "m" }, { SEC, "s" }, { MSEC, "ms" },
    };

    if (duration == NEVER || duration < MSEC) {
        buf_puts(out, duration == NEVER ? "never" : "0s");
        return;
    }
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (duration >= units[i].size)
            buf_printf(out, "%" PRId64 "%s", duration / units[i].size, units[i].name);
        duration %= units[i].size;
    }
}
