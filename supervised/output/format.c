#include "output/format.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>
#include <sys/param.h>

enum { BLOCK = 16, LONGEST_PREFIX = CLOCK_STAMP_LEN + sizeof " " + MAX_NAME + sizeof " | " };

static const char *line_end(const char *line, const char *end)
{
    const char *newline = memchr(line, '\n', (size_t)(end - line));

    return newline ? newline : end;
}

static void add_prefixed(struct buf *out, bool stamped, const struct passage *passage)
{
    char prefix[LONGEST_PREFIX];
    char *at = prefix;
    const char *name = passage->author->name;
    const char *end = passage->text + passage->size;

    if (stamped) {
        clock_stamp(passage->time, at);
        at = stpcpy(at + CLOCK_STAMP_LEN, " ");
    }
    at = stpcpy(mempcpy(at, name, strnlen(name, MAX_NAME)), " | ");

    size_t prefix_size = (size_t)(at - prefix);
    for (const char *line = passage->text; line < end; line++) {
        size_t size = (size_t)(line_end(line, end) - line);
        size_t total = prefix_size + size + 1;

        if (out->cap - out->len <= total && !buf_reserve(out, total))
            return;
        char *room = mempcpy(out->data + out->len, prefix, prefix_size);
        *(char *)mempcpy(room, line, size) = '\n';
        out->len += total;
        line += size;
    }
}

static bool is_special(unsigned char byte)
{
    return (byte < ' ') | (byte > '~') | (byte == '"') | (byte == '\\');
}

/* Whether JSON takes the text as it is. Blocks of a fixed size become vector instructions. */
static bool is_plain(const char *text, size_t size)
{
    unsigned char special = 0;
    size_t at = 0;

    for (; at + BLOCK <= size && !special; at += BLOCK)
        for (size_t i = 0; i < BLOCK; i++)
            special |= is_special((unsigned char)text[at + i]);
    for (; at < size && !special; at++)
        special |= is_special((unsigned char)text[at]);
    return !special;
}

static void add_string(struct buf *out, const char *text, size_t size)
{
    if (is_plain(text, size)) {
        buf_putc(out, '"');
        buf_add(out, text, size);
        buf_putc(out, '"');
        return;
    }
    json_auto_t *string = json_text(text, size);
    json_append_inert(out, string);
}

static void add_json(struct buf *out, const struct passage *passage)
{
    AUTO_BUF struct buf head = {};
    char stamp[CLOCK_STAMP_LEN + 1];
    const char *end = passage->text + passage->size;

    clock_stamp(passage->time, stamp);
    buf_printf(&head, "{\"time\":\"%s\",\"name\":", stamp);
    add_string(&head, passage->author->name, strlen(passage->author->name));
    buf_printf(&head, ",\"epoch\":%ju,\"stream\":\"%s\",\"text\":", (uintmax_t)passage->epoch,
               channel_name(passage->channel));
    out->failed |= head.failed;
    for (const char *line = passage->text; line < end; line++) {
        size_t size = (size_t)(line_end(line, end) - line);

        buf_add(out, head.data, head.len);
        add_string(out, line, size);
        buf_add(out, "}\n", 2);
        line += size;
    }
}

void format_lines(struct buf *out, enum log_format format, const struct passage *passage)
{
    if (format == LOG_JSON)
        add_json(out, passage);
    else
        add_prefixed(out, format == LOG_STAMPED, passage);
}
