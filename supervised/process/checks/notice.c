#include "process/checks/notice.h"

#include "common/value.h"

#include <string.h>

constexpr nsec_t USEC = MSEC / 1000;
constexpr nsec_t LONGEST_PERIOD = SEC * 86400 * 365;

static nsec_t parse_period(const char *text)
{
    AUTO_BUF struct buf why = {};
    int64_t microseconds = 0;

    value_integer(text, MSEC / USEC, LONGEST_PERIOD / USEC, &microseconds, &why);
    return microseconds * USEC;
}

struct notice notice_parse(char *text)
{
    struct notice notice = {};

    for (char *value; (value = strsep(&text, "\r\n"));) {
        const char *key = strsep(&value, "=");
        if (!value)
            continue;

        if (strcmp(key, "READY") == 0) {
            notice.ready |= strcmp(value, "1") == 0;
        } else if (strcmp(key, "STATUS") == 0) {
            notice.status = value;
        } else if (strcmp(key, "WATCHDOG") == 0) {
            notice.alive |= strcmp(value, "1") == 0;
            notice.sick |= strcmp(value, "trigger") == 0;
        } else if (strcmp(key, "WATCHDOG_USEC") == 0) {
            notice.watchdog_period = parse_period(value);
        }
    }
    return notice;
}
