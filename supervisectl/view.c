#include "supervisectl/view.h"

#include "common/brief.h"
#include "common/text.h"
#include "common/value.h"

#include <errno.h>
#include <locale.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

static const char RESET[] = "\033[0m";

static const char *setting(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : nullptr;
}

bool view_has_colour(void)
{
    const char *terminal = setting("TERM");

    return !setting("NO_COLOR") && !(terminal && strcmp(terminal, "dumb") == 0) &&
           isatty(STDOUT_FILENO);
}

bool view_has_unicode(void)
{
    const char *locale = setting("LC_ALL") ?: setting("LC_CTYPE") ?: setting("LANG") ?: "";

    return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
}

const char *view_string(const json_t *record, const char *key)
{
    return json_string_value(json_object_get(record, key)) ?: "";
}

json_int_t view_integer(const json_t *record, const char *key)
{
    return json_integer_value(json_object_get(record, key));
}

bool view_is(const json_t *record, const char *key, const char *value)
{
    return strcmp(view_string(record, key), value) == 0;
}

/* A locale takes longer to load than a whole `status`, so only a name that needs it pays. */
static size_t character_width(uint32_t code)
{
    static locale_t unicode;

    if (!unicode && !(unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)))
        return 1;
    locale_t before = uselocale(unicode);
    int width = wcwidth((wchar_t)code);
    uselocale(before);
    return width < 0 ? 1 : (size_t)width;
}

size_t view_width(const char *text, size_t size)
{
    size_t width = 0;

    for (size_t at = 0; at < size;) {
        uint32_t code = (unsigned char)text[at];
        size_t length = code < 0x80 ? 1 : text_decode(text + at, size - at, &code);

        width += length > 1 ? character_width(code) : 1;
        at += length ?: 1;
    }
    return width;
}

void view_begin_colour(struct buf *out, enum colour colour)
{
    static const char *const codes[] = {
        [RED] = "\033[31m",     [GREEN] = "\033[32m", [YELLOW] = "\033[33m", [BLUE] = "\033[34m",
        [MAGENTA] = "\033[35m", [CYAN] = "\033[36m",  [FAINT] = "\033[2m",
    };

    if (colour != PLAIN)
        buf_puts(out, codes[colour]);
}

void view_end_colour(struct buf *out, enum colour colour)
{
    if (colour != PLAIN)
        buf_puts(out, RESET);
}

void view_text(struct buf *out, const char *text, enum colour colour)
{
    view_begin_colour(out, colour);
    text_add_printable(out, text, strlen(text));
    view_end_colour(out, colour);
}

static void add_amount(struct buf *out, json_int_t amount, bool two_digits, char unit)
{
    if (two_digits && amount < 10)
        buf_putc(out, '0');
    buf_number(out, amount);
    buf_putc(out, unit);
}

void view_age(struct buf *out, json_int_t milliseconds)
{
    json_int_t seconds = milliseconds / 1000;
    json_int_t minutes = seconds / 60;
    json_int_t hours = minutes / 60;

    if (seconds < 10) {
        add_amount(out, seconds, false, '.');
        add_amount(out, milliseconds % 1000 / 100, false, 's');
    } else if (minutes < 1) {
        add_amount(out, seconds, false, 's');
    } else if (hours < 1) {
        add_amount(out, minutes, false, 'm');
        add_amount(out, seconds % 60, true, 's');
    } else if (hours < 24) {
        add_amount(out, hours, false, 'h');
        add_amount(out, minutes % 60, true, 'm');
    } else {
        add_amount(out, hours / 24, false, 'd');
        add_amount(out, hours % 24, true, 'h');
    }
}

const char *view_row_name(const json_t *row)
{
    return json_string_value(json_array_get(row, BRIEF_NAME)) ?: view_string(row, "name");
}

json_int_t view_row_pid(const json_t *row)
{
    return json_integer_value(json_array_get(row, BRIEF_PID)) ?: view_integer(row, "pid");
}

const json_t *view_notes(const json_t *row)
{
    return json_is_array(row) ? json_array_get(row, BRIEF_NOTES) : row;
}

const char *view_state(const json_t *row)
{
    return json_string_value(json_object_get(row, "state")) ?: "running";
}

enum colour view_state_colour(const json_t *row)
{
    const char *state = view_state(row);

    if (strcmp(state, "running") == 0)
        return GREEN;
    if (strcmp(state, "stopped") == 0)
        return view_is(json_object_get(row, "last_exit"), "reason", "failed") ? RED : FAINT;
    return strcmp(state, "abandoned") == 0 ? RED : YELLOW;
}

void view_outcome(struct buf *out, const json_t *exit)
{
    char name[SIGNAL_NAME_SIZE];

    view_text(out, view_string(exit, "reason"), PLAIN);
    if (json_object_get(exit, "signal"))
        buf_printf(out, " (signal %s)", value_signal_name((int)view_integer(exit, "signal"), name));
    else if (json_object_get(exit, "code"))
        buf_printf(out, " (code %lld)", view_integer(exit, "code"));
}

void view_row_detail(struct buf *out, const json_t *row)
{
    const json_t *exit = json_object_get(row, "last_exit");
    const char *detail = view_string(row, "detail");
    json_int_t restarts = view_integer(row, "restarts_in_window");

    if (*detail) {
        view_text(out, detail, PLAIN);
    } else if (json_object_get(row, "strategy")) {
        view_text(out, view_string(row, "strategy"), PLAIN);
    } else if (view_is(exit, "reason", "failed")) {
        buf_puts(out, "last run ");
        view_outcome(out, exit);
    }
    if (restarts)
        buf_printf(out, "; %lld recent restart%s", restarts, restarts == 1 ? "" : "s");
}

/* The length of the sequence at `text` if all that it does is set colours or weight; else 0. */
static size_t styling_length(const char *text)
{
    if (text[0] != '\033' || text[1] != '[')
        return 0;
    size_t length = 2 + strspn(text + 2, "0123456789;:");
    return text[length] == 'm' ? length + 1 : 0;
}

void view_output(struct buf *out, const char *text, bool colour)
{
    bool styled = false;

    while (*text) {
        size_t length = styling_length(text);

        if (length) {
            buf_add(out, text, colour ? length : 0);
            styled = colour;
        } else if (*text == '\t') {
            buf_putc(out, '\t');
            length = 1;
        } else if (strcmp(text, "\r") == 0) {
            length = 1;
        } else {
            length = 1 + strcspn(text + 1, "\033\t\r");
            text_add_printable(out, text, length);
        }
        text += length;
    }
    if (styled)
        buf_puts(out, RESET);
}

bool view_print(struct buf *text)
{
    int error = text->failed ? ENOMEM : 0;

    for (size_t at = 0; at < text->len && !error;) {
        ssize_t written = write(STDOUT_FILENO, text->data + at, text->len - at);

        if (written >= 0)
            at += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){ .fd = STDOUT_FILENO, .events = POLLOUT }, 1, -1);
        else
            error = errno;
    }
    buf_clear(text);
    if (error)
        view_complain(nullptr, "cannot write the output: %s", strerror(error));
    return !error;
}

void view_complain(const char *host, const char *format, ...)
{
    AUTO_BUF struct buf message = {};
    AUTO_BUF struct buf out = {};
    va_list args;

    va_start(args, format);
    buf_vprintf(&message, format, args);
    va_end(args);

    /* Errors in a file come one to a line. The prefix keeps any line from posing as output. */
    const char *line = buf_str(&message);
    do {
        size_t length = strcspn(line, "\n");

        buf_printf(&out, "supervisectl: %s%s", host ?: "", host ? ": " : "");
        text_add_printable(&out, line, length);
        buf_putc(&out, '\n');
        line += length + (line[length] != '\0');
    } while (*line);
    fputs(buf_str(&out), stderr);
}
