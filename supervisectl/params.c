/* The one table of operands and options. */
#include "supervisectl/request.h"

#include "common/value.h"

#include <string.h>
#include <strings.h>

static json_t *parse_text(const char *text, struct buf *why)
{
    json_t *value = *text ? json_string(text) : nullptr;

    if (!value)
        buf_puts(why, *text ? "it is not UTF-8" : "it is empty");
    return value;
}

static json_t *parse_number(const char *text, struct buf *why)
{
    int64_t number;

    return value_integer(text, 0, INT64_MAX, &number, why) < 0 ? nullptr : json_integer(number);
}

/* The name travels, not the number, which may differ on another host. */
static json_t *parse_signal(const char *text, struct buf *why)
{
    int number;

    return value_signal(text, &number, why) < 0 ? nullptr : parse_text(text, why);
}

static json_t *parse_timeout(const char *text, struct buf *why)
{
    nsec_t duration = 0;

    if (strcasecmp(text, "never") != 0 && value_duration(text, &duration, why) < 0)
        return nullptr;
    return json_integer((duration + MSEC - 1) / MSEC);
}

static json_t *parse_on(const char *, struct buf *)
{
    return json_true();
}

static json_t *parse_off(const char *, struct buf *)
{
    return json_false();
}

/* clang-format off */
const struct param param_table[PARAM_END] = {
    [PARAM_NAME] = { .value = "NAME", .key = "name", .parse = parse_text },
    [PARAM_EVENT] = { .value = "EVENT", .key = "event", .parse = parse_text,
        .choices = "started running suspending losing-locality completed failed" },
    [PARAM_SIGNAL] = { .value = "SIGNAL", .key = "signal", .parse = parse_signal,
        .choices = "HUP INT QUIT KILL USR1 USR2 ALRM TERM CONT STOP WINCH" },
    [PARAM_COUNT] = { .value = "COUNT", .key = "instances", .parse = parse_number },
    [PARAM_FILE] = { .value = "FILE" },
    [PARAM_COMMAND] = { .value = "COMMAND" },

    [PARAM_ROLLING] = { "rolling", .key = "rolling", .parse = parse_on,
        .help = "replace a group's members one at a time" },
    [PARAM_KIND] = { "kind", .value = "KIND", .key = "kind", .parse = parse_text,
        .choices = "child group", .help = "child (the default) or group" },
    [PARAM_DRY_RUN] = { "dry-run", .key = "dry_run", .parse = parse_on,
        .help = "only print what would change" },
    [PARAM_ACTION] = { "action", .value = "ACTION", .key = "action", .parse = parse_text,
        .choices = "poweroff reboot halt", .help = "poweroff, reboot or halt, for a machine's init" },
    [PARAM_SINCE] = { "since", .value = "SEQ", .key = "since", .parse = parse_number,
        .help = "begin after the event with this number" },
    [PARAM_NO_FOLLOW] = { "no-follow", .key = "follow", .parse = parse_off,
        .help = "print the history and exit" },
    [PARAM_LINES] = { "lines", 'n', "LINES", .key = "lines", .parse = parse_number,
        .help = "begin with this many recent lines" },
    [PARAM_FOLLOW] = { "follow", 'f', .key = "follow", .parse = parse_on,
        .help = "go on printing new lines" },
    [PARAM_TIMESTAMPS] = { "timestamps", 't', .help = "show when each line was written" },
    [PARAM_EPOCH] = { "epoch", .value = "N", .key = "epoch", .parse = parse_number,
        .help = "the run that is meant" },
    [PARAM_TIMEOUT] = { "timeout", .value = "TIME", .key = "timeout_ms", .parse = parse_timeout,
        .help = "how long to wait: 1m by default, 0 for no limit" },
    [PARAM_SOCKET_HEX] = { "socket-hex", .value = "HEX" },

    [PARAM_SOCKET] = { "socket", 's', "SOCKET",
        .help = "the daemon's socket, in place of $SUPERVISED_SOCKET" },
    [PARAM_HOST] = { "host", 'H', "HOST", .help = "ask another host, through ssh; may be repeated" },
    [PARAM_JSON] = { "json", .help = "print JSON: a result, or one record to a line" },
    [PARAM_HELP] = { "help", 'h', .help = "explain supervisectl, or one command" },
    [PARAM_VERSION] = { "version", 'V', .help = "print the version" },
};
/* clang-format on */
