#include "config/lines.h"

#include "config/files.h"
#include "spec/spec.h"

#include <ctype.h>
#include <ini.h>
#include <string.h>
#include <sys/param.h>

/* Far longer than any key, and far shorter than the line buffer of any build of inih. */
enum { PREFIX_SIZE = 100 };

/* The next line with no blanks around it, or nullptr. */
static char *take_line(struct ini_reader *reader, size_t *indent)
{
    char *start = reader->next;
    char *end = strchrnul(start, '\n');
    char *text = file_skip_blanks(start);

    if (!*start)
        return nullptr;
    reader->next = end + (*end != '\0');
    reader->line++;
    *file_trim_end(text, end) = '\0';
    *indent = (size_t)(text - start);
    return text;
}

struct key_search {
    const char *line; /* nullptr once inih has it */
    size_t key_size;
};

static char *give_prefix(char *buffer, int size, void *context)
{
    struct key_search *search = context;

    if (!search->line)
        return nullptr;

    size_t key_and_sign = strcspn(search->line, "=:") + 1;
    size_t length = strnlen(search->line, MIN(key_and_sign, (size_t)MIN(size - 2, PREFIX_SIZE)));
    memcpy(buffer, search->line, length);
    buffer[length] = '\0';
    search->line = nullptr;
    return buffer;
}

static int take_key(void *context, const char *, const char *key, const char *value)
{
    struct key_search *search = context;

    search->key_size = key && value ? strlen(key) : 0;
    return 1;
}

static void read_key(char *text, bool indented, struct ini_item *item)
{
    struct key_search search = { .line = text };

    ini_parse_stream(give_prefix, &search, take_key, &search);
    char *separator = search.key_size ? strpbrk(text + search.key_size, "=:") : nullptr;
    if (!separator) {
        item->kind = INI_BAD_LINE;
        item->error = indented ? "expected `key = value`; to continue a value here, end the line "
                                 "before with a backslash"
                               : "expected `key = value`, a [section] or a comment";
        return;
    }
    item->kind = INI_KEY;
    item->name = text;
    item->value = separator + 1;
    *file_trim_end(text, text + search.key_size) = '\0';
}

static bool is_comment(const char *text)
{
    return *text == ';' || *text == '#';
}

static void read_section(char *text, struct ini_item *item)
{
    char *end = strchr(text, ']');
    const char *rest = end ? file_skip_blanks(end + 1) : "";

    if (!end || (*rest && !is_comment(rest))) {
        item->kind = INI_BAD_SECTION;
        item->error = end ? "there is text after `]`; put each key on a line of its own"
                          : "the section's `]` is missing";
        return;
    }
    item->kind = INI_SECTION;
    item->name = file_skip_blanks(text + 1);
    *file_trim_end(item->name, end) = '\0';
}

struct ini_item ini_next(struct ini_reader *reader)
{
    struct ini_item item = { .kind = INI_END };
    size_t indent;
    char *text;

    do
        text = take_line(reader, &indent);
    while (text && (!*text || is_comment(text)));
    if (!text)
        return item;
    item.line = reader->line;
    if (*text == '[')
        read_section(text, &item);
    else
        read_key(text, indent > reader->indent, &item);
    if (item.kind != INI_BAD_LINE)
        reader->indent = indent;
    return item;
}

struct joiner {
    enum ini_syntax syntax;
    char *start;
    char *out;
    char quote;          /* the one that is open, or NUL */
    bool quoted_comment; /* it holds what would otherwise begin a comment */
    bool escapes;        /* a backslash in it protects what follows */
    bool after_blank;
};

static void follow_quotes(struct joiner *joiner, char byte)
{
    bool apostrophe = joiner->syntax == INI_VALUE && joiner->out > joiner->start &&
                      (isalnum((unsigned char)joiner->out[-1]) || joiner->out[-1] & 0x80);

    if (byte == joiner->quote) {
        joiner->quote = '\0';
        joiner->quoted_comment = false;
    } else if (!joiner->quote && (byte == '"' || (byte == '\'' && !apostrophe))) {
        joiner->quote = byte;
        joiner->escapes = byte == '"' || (joiner->syntax != INI_VALUE &&
                                          joiner->out > joiner->start && joiner->out[-1] == '$');
    }
}

/* Copies one line of a value up to its comment. Returns whether it is continued. */
static bool join_line(struct joiner *joiner, const char *at)
{
    for (; *at; at++) {
        size_t plain = strcspn(at, "#;\\\"'");

        if (plain) {
            joiner->after_blank = isblank((unsigned char)at[plain - 1]);
            joiner->out = (char *)memmove(joiner->out, at, plain) + plain;
            if (!*(at += plain))
                break;
        }
        if (joiner->after_blank && joiner->syntax != INI_WHOLE &&
            (*at == '#' || (*at == ';' && joiner->syntax == INI_VALUE))) {
            if (!joiner->quote)
                return false;
            joiner->quoted_comment = true;
        }
        if (*at == '\\' && !at[1])
            return true;
        joiner->after_blank = false;
        if (*at == '\\' && (!joiner->quote || joiner->escapes || at[1] == '\\'))
            *joiner->out++ = *at++;
        else if (*at == '"' || *at == '\'')
            follow_quotes(joiner, *at);
        *joiner->out++ = *at;
    }
    return false;
}

/* Whether a line is plainly a header or a `key = value` of its own. */
static bool stands_alone(const char *text)
{
    size_t word = strspn(text, "abcdefghijklmnopqrstuvwxyz-_");

    if (*text == '[')
        return isalpha((unsigned char)text[1]) && text[strlen(text) - 1] == ']';
    return isalpha((unsigned char)*text) && strncmp(text + word, " = ", 3) == 0;
}

/* The line that continues a value, or nullptr. Comment lines may stand in between. */
static char *take_continuation(struct ini_reader *reader, struct joiner *joiner)
{
    size_t indent;
    char *text;

    do
        text = take_line(reader, &indent);
    while (text && !joiner->quote &&
           (*text == '#' || (*text == ';' && joiner->syntax != INI_WHOLE)));
    /* A backslash that was left behind must not turn `user = app` into arguments. */
    if (!text || !*text || (!joiner->quote && indent <= reader->indent && stands_alone(text)))
        return nullptr;
    if (indent > reader->indent && !joiner->after_blank) {
        *joiner->out++ = ' ';
        joiner->after_blank = true;
    }
    return text;
}

void ini_value(struct ini_reader *reader, struct ini_item *item, enum ini_syntax syntax)
{
    struct joiner joiner = { .syntax = syntax, .start = item->value, .out = item->value };
    const char *text = item->value;

    while (join_line(&joiner, text) && (text = take_continuation(reader, &joiner)))
        continue;
    *joiner.out = '\0';
    item->value = file_skip_blanks(item->value);

    /* A blank that a backslash protects belongs to the value. */
    char *end = file_trim_end(item->value, joiner.out);
    size_t backslashes = 0;
    while (end - backslashes > item->value && *(end - backslashes - 1) == '\\')
        backslashes++;
    end += backslashes % 2 && *end == ' ';
    *end = '\0';

    if (!text)
        item->error = "the value ends in a backslash, but no line continues it";
    else if (end - item->value > MAX_VALUE)
        item->error = "the value is longer than the limit of 64 KiB";
    else if (joiner.quoted_comment)
        item->error = "a quote is not closed";
}
