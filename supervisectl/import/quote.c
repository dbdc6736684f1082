#include "supervisectl/import/quote.h"

#include "common/text.h"

#include <ctype.h>
#include <string.h>

/* The length of the character at `text`; 0 for a byte that only an escape can spell. */
static size_t visible_length(const char *text)
{
    uint32_t code = 0;
    size_t size = text_decode(text, strnlen(text, 4), &code);

    return size && (code == '\t' || !text_is_control(code)) ? size : 0;
}

/* The length of the prefix that holds only visible characters and variables that stay whole. */
static size_t quotable_length(const char *text)
{
    size_t size = 0;

    for (size_t step = 1; step; size += step)
        step = text[size] == MARK_WHOLE || text[size] == MARK_END ? 1 : visible_length(text + size);
    return size;
}

static bool holds_any(const char *text, size_t size, const char *bytes)
{
    for (; *bytes; bytes++)
        if (memchr(text, *bytes, size))
            return true;
    return false;
}

/* Whether the text needs no quotes; `extra` lists the punctuation that does not here. */
static bool is_bare(const char *text, size_t size, const char *extra)
{
    for (size_t i = 0; i < size; i++)
        if (!isalnum((unsigned char)text[i]) && !strchr("_-+.,/:@%~", text[i]) &&
            !strchr(extra, text[i]))
            return false;
    return true;
}

static void add_escaped(struct buf *out, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == MARK_WHOLE || text[i] == MARK_SPLIT) {
            buf_puts(out, "${");
        } else if (text[i] == MARK_END) {
            buf_putc(out, '}');
        } else {
            if (strchr("\"\\$`", text[i]))
                buf_putc(out, '\\');
            buf_putc(out, text[i]);
        }
    }
}

static void add_quoted(struct buf *out, const char *text, size_t size)
{
    if (holds_any(text, size, "\"$`") && !holds_any(text, size, "'\\" MARKS)) {
        buf_printf(out, "'%.*s'", (int)size, text);
    } else {
        buf_putc(out, '"');
        add_escaped(out, text, size);
        buf_putc(out, '"');
    }
}

static void add_byte_escape(struct buf *out, char byte)
{
    if (byte == '\n')
        buf_puts(out, "\\n");
    else
        buf_printf(out, "\\x%02x", (unsigned char)byte);
}

void quote_word(struct buf *out, const char *text, bool first)
{
    /* A command that is one quoted string with blanks would be taken for several words. */
    if (*text == '\0' || (first && strpbrk(text, " \t")))
        buf_puts(out, "\"\"");
    for (size_t size; *text; text += size) {
        size = quotable_length(text);
        if (size > 0 && is_bare(text, size, first ? "" : "=")) {
            buf_add(out, text, size);
        } else if (size > 0) {
            add_quoted(out, text, size);
        } else if (*text == MARK_SPLIT) {
            size = (size_t)(strchrnul(text, MARK_END) - text);
            size += text[size] != '\0';
            add_escaped(out, text, size);
        } else {
            size = 1;
            buf_puts(out, "$'");
            add_byte_escape(out, *text);
            buf_putc(out, '\'');
        }
    }
}

void quote_value(struct buf *out, const char *text)
{
    size_t size = strlen(text);

    if (quotable_length(text) < size) {
        buf_putc(out, '"');
        for (; *text; text += size) {
            size = quotable_length(text);
            add_escaped(out, text, size);
            if (size == 0)
                add_byte_escape(out, text[size++]);
        }
        buf_putc(out, '"');
    } else if (is_bare(text, size, MARKS)) {
        add_escaped(out, text, size);
    } else {
        add_quoted(out, text, size);
    }
}

void quote_assignment(struct buf *out, const char *name, const char *text)
{
    buf_printf(out, "%s=", name);
    quote_value(out, text);
}

bool quote_suits_shell(const char *line)
{
    size_t size = strlen(line);

    return size > 0 && quotable_length(line) == size && line[size - 1] != '\\' &&
           !strchr("\"'", *line);
}
