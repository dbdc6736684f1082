#include "common/value.h"

#include "common/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdckdint.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define BLANKS " \t"
constexpr nsec_t DAY = 86400 * SEC;
constexpr nsec_t LONGEST_DURATION = 36525 * DAY;

bool value_is(const char *text, const char *keyword)
{
    for (; *keyword; text++, keyword++)
        if (*text != *keyword && (*text == '_' ? '-' : tolower((unsigned char)*text)) != *keyword)
            return false;
    return *text == '\0';
}

static int refuse(struct buf *why, const char *text, const char *cause)
{
    enum { SHOWN = 80 };
    size_t size = strnlen(text, SHOWN);

    buf_putc(why, '`');
    text_add_printable(why, text, size);
    return buf_fail(why, -EINVAL, "%s` %s", text[size] ? "..." : "", cause);
}

int value_keyword(const char *text, const char *const *names, int *out, struct buf *why)
{
    struct suggestion suggestion = { .word = text };

    for (int i = 0; names[i]; i++) {
        if (value_is(text, names[i])) {
            *out = i;
            return 0;
        }
    }
    refuse(why, text, "is not ");
    for (int i = 0; names[i]; i++) {
        buf_printf(why, "%s%s", i == 0 ? "" : names[i + 1] ? ", " : " or ", names[i]);
        text_suggest(&suggestion, names[i]);
    }
    if (suggestion.best)
        buf_printf(why, "; did you mean `%s`?", suggestion.best);
    return -EINVAL;
}

int value_bool(const char *text, bool *out, struct buf *why)
{
    static const char *const names[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (value_is(text, names[i])) {
            *out = i % 2;
            return 0;
        }
    }
    return refuse(why, text, "is not yes or no");
}

static bool read_integer(const char *text, int64_t min, int64_t max, int64_t *out)
{
    char *end;

    if (!isdigit((unsigned char)text[*text == '-' || *text == '+']))
        return false;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || *end || number < min || number > max)
        return false;
    *out = number;
    return true;
}

int value_integer(const char *text, int64_t min, int64_t max, int64_t *out, struct buf *why)
{
    if (read_integer(text, min, max, out))
        return 0;
    refuse(why, text, "is not a whole number from ");
    return buf_fail(why, -EINVAL, "%" PRId64 " to %" PRId64, min, max);
}

int value_mode(const char *text, unsigned *out, struct buf *why)
{
    const char *digits = strncasecmp(text, "0o", 2) == 0 ? text + 2 : text;
    unsigned long mode = strtoul(digits, nullptr, 8);

    if (!*digits || digits[strspn(digits, "01234567")] || mode > 0777)
        return refuse(why, text, "is not an octal mode from 000 to 0777");
    *out = (unsigned)mode;
    return 0;
}

struct unit_of_measure {
    const char *names; /* each between blanks */
    uint64_t scale;
};

static const struct unit_of_measure *find_unit(const struct unit_of_measure *units,
                                               const char *name, size_t size)
{
    char word[16];

    if (size > sizeof(word) - 3)
        return nullptr;
    snprintf(word, sizeof(word), " %.*s ", (int)size, name);
    while (units->names && !strcasestr(units->names, word))
        units++;
    return units->names ? units : nullptr;
}

/* Reads a decimal number and its unit, in integers so that 0.1s is exact. Too much is UINT64_MAX.
 * Returns the unit, or nullptr. */
static const struct unit_of_measure *read_amount(const char **text,
                                                 const struct unit_of_measure *units, uint64_t *out)
{
    const char *whole = *text;
    const char *point = whole + strspn(whole, DIGITS);
    const char *fraction = point + (*point == '.');
    const char *end = fraction + strspn(fraction, DIGITS);
    const char *name = end + strspn(end, BLANKS);
    size_t name_size = strcspn(name, DIGITS BLANKS ".");
    const struct unit_of_measure *unit = find_unit(units, name, name_size);
    uint64_t part = 0;

    if (!unit || (point == whole && end == fraction))
        return nullptr;
    while (end > fraction)
        part = (part + (uint64_t)(*--end - '0') * unit->scale) / 10;
    uint64_t count = point == whole ? 0 : strtoull(whole, nullptr, 10);
    if (ckd_mul(out, count, unit->scale) || ckd_add(out, *out, part))
        *out = UINT64_MAX;
    *text = name + name_size + strspn(name + name_size, BLANKS);
    return unit;
}

int value_duration(const char *text, nsec_t *out, struct buf *why)
{
    static const struct unit_of_measure units[] = {
        { "  ", SEC },
        { " ns nsec ", 1 },
        { " us usec \xc2\xb5s ", 1000 },
        { " ms msec millisecond milliseconds ", MSEC },
        { " s sec secs second seconds ", SEC },
        { " m min mins minute minutes ", 60 * SEC },
        { " h hr hrs hour hours ", 3600 * SEC },
        { " d day days ", DAY },
        { " w week weeks ", 7 * DAY },
        { nullptr, 0 },
    };
    const char *at = text;
    uint64_t total = 0;

    do {
        bool first = at == text;
        uint64_t part;
        const struct unit_of_measure *unit = read_amount(&at, units, &part);

        /* In 1h30 nobody can tell what the 30 is, so a bare number must stand alone. */
        if (!unit || (unit == units && (!first || *at)))
            return refuse(why, text, "is not a duration such as 250ms, 90s or 1m30s");
        if (part > LONGEST_DURATION - total)
            return refuse(why, text, "is longer than 100 years");
        total += part;
    } while (*at);
    *out = (nsec_t)total;
    return 0;
}

int value_size(const char *text, uint64_t *out, struct buf *why)
{
    static const struct unit_of_measure units[] = {
        { "  b byte bytes ", 1 },        { " k kb ki kib ", 1ULL << 10 },
        { " m mb mi mib ", 1ULL << 20 }, { " g gb gi gib ", 1ULL << 30 },
        { " t tb ti tib ", 1ULL << 40 }, { nullptr, 0 },
    };
    const char *at = text;
    uint64_t size;
    const struct unit_of_measure *unit = read_amount(&at, units, &size);

    if (!unit || *at || (unit == units && strchr(text, '.')))
        return refuse(why, text, "is not a size such as 4096, 64KiB or 10MiB");
    if (size > INT64_MAX)
        return refuse(why, text, "is too large");
    *out = size;
    return 0;
}

int value_cpu(const char *text, uint64_t *out, struct buf *why)
{
    enum { CORE = 100000, LEAST = CORE / 100, MOST_CORES = 8192 };
    static const struct unit_of_measure units[] = {
        { "  cpu cpus core cores ", CORE },
        { " % ", CORE / 100 },
        { " m ", CORE / 1000 },
        { nullptr, 0 },
    };
    const char *at = text;
    uint64_t quota;

    if (!read_amount(&at, units, &quota) || *at)
        return refuse(why, text, "is not a share of processors such as 50% or 1.5");
    if (quota < LEAST || quota > (uint64_t)MOST_CORES * CORE)
        return refuse(why, text, "is not between 1% and 8192 processors");
    *out = quota;
    return 0;
}

static const struct {
    char name[7];
    uint8_t number;
} signals[] = {
    { "HUP", SIGHUP },   { "INT", SIGINT },       { "QUIT", SIGQUIT }, { "ILL", SIGILL },
    { "TRAP", SIGTRAP }, { "ABRT", SIGABRT },     { "BUS", SIGBUS },   { "FPE", SIGFPE },
    { "KILL", SIGKILL }, { "USR1", SIGUSR1 },     { "SEGV", SIGSEGV }, { "USR2", SIGUSR2 },
    { "PIPE", SIGPIPE }, { "ALRM", SIGALRM },     { "TERM", SIGTERM }, { "CHLD", SIGCHLD },
    { "CONT", SIGCONT }, { "STOP", SIGSTOP },     { "TSTP", SIGTSTP }, { "TTIN", SIGTTIN },
    { "TTOU", SIGTTOU }, { "URG", SIGURG },       { "XCPU", SIGXCPU }, { "XFSZ", SIGXFSZ },
    { "PROF", SIGPROF }, { "VTALRM", SIGVTALRM }, { "IO", SIGIO },     { "WINCH", SIGWINCH },
    { "PWR", SIGPWR },   { "SYS", SIGSYS },       { "IOT", SIGABRT },  { "POLL", SIGIO },
};

/* RTMIN is 34 under glibc and 35 under musl, but it is the receiver's number that people mean. */
enum { REAL_TIME_FIRST = 34 };

static bool read_real_time(const char *name, int64_t *out)
{
    bool up = strncasecmp(name, "RTMIN", 5) == 0;
    int64_t span = SIGRTMAX - REAL_TIME_FIRST;
    int64_t offset = 0;

    if (!up && strncasecmp(name, "RTMAX", 5) != 0)
        return false;
    if (name[5] && (name[5] != (up ? '+' : '-') || !read_integer(name + 5, -span, span, &offset)))
        return false;
    *out = (up ? REAL_TIME_FIRST : SIGRTMAX) + offset;
    return true;
}

int value_signal(const char *text, int *out, struct buf *why)
{
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    struct suggestion suggestion = { .word = name };
    int64_t number;

    if (read_integer(text, 1, SIGRTMAX, &number) || read_real_time(name, &number)) {
        *out = (int)number;
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (strcasecmp(name, signals[i].name) == 0) {
            *out = signals[i].number;
            return 0;
        }
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        text_suggest(&suggestion, signals[i].name);
    refuse(why, text, "is not a signal");
    if (suggestion.best)
        return buf_fail(why, -EINVAL, "; did you mean `%s`?", suggestion.best);
    return buf_fail(why, -EINVAL, " such as TERM, SIGHUP or 15");
}

const char *value_signal_name(int signal, char out[SIGNAL_NAME_SIZE])
{
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (signals[i].number == signal)
            return memcpy(out, signals[i].name, sizeof(signals[i].name));
    if (signal == REAL_TIME_FIRST)
        snprintf(out, SIGNAL_NAME_SIZE, "RTMIN");
    else if (signal > REAL_TIME_FIRST && signal <= SIGRTMAX)
        snprintf(out, SIGNAL_NAME_SIZE, "RTMIN+%d", (uint8_t)(signal - REAL_TIME_FIRST));
    else
        snprintf(out, SIGNAL_NAME_SIZE, "%d", signal);
    return out;
}
