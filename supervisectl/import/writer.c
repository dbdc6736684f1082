#include "supervisectl/import/writer.h"

#include "common/text.h"

#include <err.h>
#include <string.h>
#include <uthash.h>

/* Three such segments, each with a number to tell it from its namesakes, make a valid path. */
enum { MAX_SEGMENT = 76 };

struct kept {
    struct kept *next;
    alignas(max_align_t) char bytes[];
};

struct claim {
    UT_hash_handle hh;
    size_t count;
};

void writer_free(struct writer *writer)
{
    HASH_CLEAR(hh, writer->claims);
    while (writer->kept) {
        struct kept *next = writer->kept->next;

        free(writer->kept);
        writer->kept = next;
    }
}

void *writer_alloc(struct writer *writer, size_t size)
{
    struct kept *kept = calloc(1, sizeof(*kept) + size);

    if (!kept)
        errx(EXIT_FAILURE, "out of memory");
    kept->next = writer->kept;
    writer->kept = kept;
    return kept->bytes;
}

char *writer_copy(struct writer *writer, const char *text, size_t size)
{
    return memcpy(writer_alloc(writer, size + 1), text, size);
}

char *writer_keep(struct writer *writer, struct buf *text)
{
    if (text->failed)
        errx(EXIT_FAILURE, "out of memory");
    char *copy = writer_copy(writer, buf_str(text), text->len);

    buf_clear(text);
    return copy;
}

char *writer_format(struct writer *writer, const char *format, ...)
{
    AUTO_BUF struct buf text = {};
    va_list args;

    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    return writer_keep(writer, &text);
}

bool writer_is_full(const struct writer *writer)
{
    return writer->nodes >= IMPORT_MAX_NODES || writer->out->len > IMPORT_MAX_FILE;
}

/* How often the text, which must last, has been claimed: 1 the first time. */
static size_t claim(struct writer *writer, const char *text)
{
    struct claim *found;

    HASH_FIND_STR(writer->claims, text, found);
    if (!found) {
        found = writer_alloc(writer, sizeof(*found));
        HASH_ADD_KEYPTR(hh, writer->claims, text, strlen(text), found);
    }
    return ++found->count;
}

void writer_comment(struct writer *writer, const char *text)
{
    while (*text) {
        const char *end = strchrnul(text, '\n');

        buf_puts(writer->out, end > text ? "; " : ";");
        while (text < end) {
            size_t size = strcspn(text, "\t\n");

            text_add_printable(writer->out, text, size);
            text += size;
            for (; *text == '\t'; text++)
                buf_putc(writer->out, '\t');
        }
        buf_putc(writer->out, '\n');
        text += *text == '\n';
    }
}

/* Returns the text of the note, without its place. */
PRINTF_LIKE(3, 0)
static const char *add_note(struct writer *writer, struct place place, const char *format,
                            va_list args)
{
    AUTO_BUF struct buf text = {};

    buf_puts(&text, place.file);
    buf_printf(&text, place.line ? ":%zu: " : ": ", place.line);
    size_t start = text.len;

    buf_vprintf(&text, format, args);
    const char *line = writer_keep(writer, &text);

    if (claim(writer, line) == 1) {
        text_add_printable(writer->notes, line, strlen(line));
        buf_putc(writer->notes, '\n');
    }
    return line + start;
}

void writer_note(struct writer *writer, struct place place, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const char *text = add_note(writer, place, format, args);
    va_end(args);
    writer_comment(writer, writer_format(writer, "NOTE: %s", text));
}

int writer_fail(struct writer *writer, int code, struct place place, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add_note(writer, place, format, args);
    va_end(args);
    return code;
}

static const char *valid_segment(struct writer *writer, const char *wanted)
{
    AUTO_BUF struct buf name = {};

    if (*wanted == '\0' || *wanted == '-' || *wanted == '.')
        buf_putc(&name, '_');
    for (size_t left = strlen(wanted); left > 0 && name.len + 4 <= MAX_SEGMENT;) {
        uint32_t code = 0;
        size_t size = text_decode(wanted, left, &code);

        if (size == 0 || text_is_control(code) || text_is_blank(code) || code == '/' || code == ']')
            buf_putc(&name, '_');
        else
            buf_add(&name, wanted, size);
        size += size == 0;
        wanted += size;
        left -= size;
    }
    return writer_keep(writer, &name);
}

const char *writer_name(struct writer *writer, struct place place, const char *parent,
                        const char *wanted)
{
    const char *segment = valid_segment(writer, wanted);
    const char *first = parent ? writer_format(writer, "%s/%s", parent, segment) : segment;
    const char *path = first;

    for (size_t count = claim(writer, first); count > 1; count = claim(writer, first)) {
        path = writer_format(writer, "%s-%zu", first, count);
        if (claim(writer, path) == 1)
            break;
    }
    if (path != first || strcmp(segment, wanted) != 0)
        writer_note(writer, place, "`%s` is named `%s` here, as its own name is %s", wanted, path,
                    path == first ? "not a valid one" : "taken");
    return path;
}

void writer_section(struct writer *writer, const char *kind, const char *path)
{
    buf_printf(writer->out, "[%s %s]\n", kind, path);
    writer->nodes++;
}

void writer_key(struct writer *writer, const char *key, const char *format, ...)
{
    va_list args;

    buf_printf(writer->out, "%s = ", key);
    va_start(args, format);
    buf_vprintf(writer->out, format, args);
    va_end(args);
    buf_putc(writer->out, '\n');
}
