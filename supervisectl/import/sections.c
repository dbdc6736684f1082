#include "supervisectl/import/sections.h"

#include <ctype.h>
#include <string.h>

struct reader {
    struct writer *writer;
    struct sections *sections;
    struct section *section;
    struct entry *entry; /* the one that a deeper line continues */
    size_t indent;
    size_t blank_lines;
    struct buf value;
    struct buf comments;       /* that wait for the next entry or section */
    struct buf entry_comments; /* of `entry` */
};

struct section *sections_find(const struct sections *sections, const char *title)
{
    struct section *section;

    HASH_FIND_STR(sections->first, title, section);
    return section;
}

static struct entry *find_entry(const struct section *section, const char *key)
{
    struct entry *entry;

    HASH_FIND_STR(section->by_key, key, entry);
    return entry;
}

const struct entry *section_get(const struct section *section, const char *key)
{
    return section ? find_entry(section, key) : nullptr;
}

const char *section_name(struct writer *writer, const struct section *section, const char *kind)
{
    size_t size = strlen(kind);

    if (strncmp(section->title, kind, size) != 0 || section->title[size] != ':')
        return nullptr;
    return source_trim(writer_format(writer, "%s", section->title + size + 1));
}

static void add_entry(struct section *section, struct entry *entry)
{
    STAILQ_INSERT_TAIL(&section->entries, entry, link);
    if (!entry->key)
        return;
    struct entry *earlier = find_entry(section, entry->key);

    if (earlier) {
        earlier->replaced_by = entry;
        HASH_DEL(section->by_key, earlier);
    }
    HASH_ADD_KEYPTR(hh, section->by_key, entry->key, strlen(entry->key), entry);
}

/* supervisord takes quotes around a single value for part of it and then fails, so what they were
 * meant for is the only reading that works. */
static void drop_quotes(const char *key, struct buf *value)
{
    const char *text = buf_str(value);

    if (!key || strcmp(key, "command") == 0 || strcmp(key, "environment") == 0 ||
        strcmp(key, "process_name") == 0)
        return;
    if ((*text == '"' || *text == '\'') && strchr(text + 1, *text) == text + value->len - 1) {
        value->len--;
        buf_drop(value, 1);
    }
}

static void end_entry(struct reader *reader)
{
    if (reader->entry) {
        drop_quotes(reader->entry->key, &reader->value);
        reader->entry->value = writer_keep(reader->writer, &reader->value);
        reader->entry->comments = writer_keep(reader->writer, &reader->entry_comments);
    }
    reader->entry = nullptr;
}

static void claim_comments(struct reader *reader)
{
    buf_puts(&reader->entry_comments, buf_str(&reader->comments));
    buf_clear(&reader->comments);
}

static void begin_section(struct reader *reader, const char *title, struct place place)
{
    reader->section = sections_find(reader->sections, title);
    if (reader->section)
        return;
    struct section *section = writer_alloc(reader->writer, sizeof(*section));

    section->place = place;
    section->title = title;
    section->comments = writer_keep(reader->writer, &reader->comments);
    STAILQ_INIT(&section->entries);
    HASH_ADD_KEYPTR(hh, reader->sections->first, title, strlen(title), section);
    reader->section = section;
}

static void begin_entry(struct reader *reader, char *text, struct place place)
{
    struct entry *entry = writer_alloc(reader->writer, sizeof(*entry));
    char *separator = strpbrk(text, "=:");

    if (separator && separator > text) {
        *separator = '\0';
        for (char *at = text; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        entry->key = source_trim(text);
        text = source_trim(separator + 1);
    }
    if (!reader->section)
        begin_section(reader, "", place);
    entry->place = place;
    add_entry(reader->section, entry);
    reader->entry = entry;
    buf_puts(&reader->value, text);
    claim_comments(reader);
}

/* Quotes mean nothing here: supervisord cuts `sh -c "a ; b"` short too. */
static bool cut_comment(struct reader *reader, char *line)
{
    for (char *at = line; *at; at++) {
        if ((*at == ';' || *at == '#') && (at == line || isspace((unsigned char)at[-1]))) {
            buf_printf(&reader->comments, "%s\n", source_trim(at + 1));
            *at = '\0';
            return true;
        }
    }
    return false;
}

static void read_line(struct reader *reader, char *line, struct place place)
{
    bool commented = cut_comment(reader, line);
    char *text = source_trim(line);
    size_t indent = (size_t)(text - line);

    if (*text == '\0') {
        reader->blank_lines += !commented;
        return;
    }
    if (reader->entry && reader->entry->key && indent > reader->indent) {
        for (size_t i = 0; i <= reader->blank_lines; i++)
            buf_putc(&reader->value, '\n');
        buf_puts(&reader->value, text);
        claim_comments(reader);
    } else {
        char *close = strrchr(text, ']');

        end_entry(reader);
        reader->indent = indent;
        if (text[0] == '[' && close && close > text + 1) {
            if (close[1] != '\0')
                buf_printf(&reader->comments, "%s\n", close + 1);
            *close = '\0';
            begin_section(reader, text + 1, place);
        } else {
            begin_entry(reader, text, place);
        }
    }
    reader->blank_lines = 0;
}

void sections_read(struct writer *writer, struct sections *sections, struct source *source)
{
    struct reader reader = { .writer = writer, .sections = sections };

    for (char *line; (line = source_line(source));)
        read_line(&reader, line, source->place);
    end_entry(&reader);
    if (!sections->last_comments || reader.comments.len > 0)
        sections->last_comments =
            writer_format(writer, "%s%s", sections->last_comments ? sections->last_comments : "",
                          buf_str(&reader.comments));
    buf_free(&reader.value);
    buf_free(&reader.comments);
    buf_free(&reader.entry_comments);
}

void sections_inherit(struct writer *writer, struct section *section,
                      const struct section *defaults)
{
    for (const struct entry *entry = defaults->by_key; entry; entry = entry->hh.next) {
        if (find_entry(section, entry->key))
            continue;
        struct entry *copy = writer_alloc(writer, sizeof(*copy));

        *copy = *entry;
        add_entry(section, copy);
    }
}

void sections_free(struct sections *sections)
{
    for (struct section *section = sections->first; section; section = section->hh.next)
        HASH_CLEAR(hh, section->by_key);
    HASH_CLEAR(hh, sections->first);
}

static void comment_entry(struct writer *writer, const struct entry *entry)
{
    if (!entry->key)
        writer_comment(writer, entry->value);
    else if (strcmp(entry->key, "password") == 0)
        writer_comment(writer, "password = (not copied)");
    else
        writer_comment(writer, writer_format(writer, "%s = %s", entry->key, entry->value));
}

void entry_leave_out(struct writer *writer, const struct entry *entry, const char *reason)
{
    if (entry->key)
        writer_note(writer, entry->place, "`%s` is left out: %s", entry->key, reason);
    else
        writer_note(writer, entry->place, "a line is left out: %s", reason);
    comment_entry(writer, entry);
}

void entry_leave_unknown(struct writer *writer, const struct entry *entry, const char *nearest)
{
    const char *reason = "supervisord itself has no such key";

    if (nearest)
        reason = writer_format(writer, "%s; did you mean `%s`?", reason, nearest);
    entry_leave_out(writer, entry, reason);
}

bool entry_begin(struct writer *writer, const struct entry *entry)
{
    const struct entry *later = entry->replaced_by;

    writer_comment(writer, entry->comments);
    if (!entry->key)
        entry_leave_out(writer, entry, "it is neither a section nor a key with a value");
    else if (later && strcmp(later->value, entry->value) != 0)
        entry_leave_out(writer, entry,
                        writer_format(writer, "it is set again at %s:%zu", later->place.file,
                                      later->place.line));
    return entry->key && !later;
}

void section_leave_out(struct writer *writer, struct section *section, const char *reason)
{
    const struct entry *entry;

    buf_putc(writer->out, '\n');
    writer_comment(writer, section->comments);
    if (*section->title) {
        writer_note(writer, section->place, "[%s] is left out: %s", section->title, reason);
        writer_comment(writer, writer_format(writer, "[%s]", section->title));
    } else {
        writer_note(writer, section->place, "some lines are left out: %s", reason);
    }
    STAILQ_FOREACH(entry, &section->entries, link) {
        writer_comment(writer, entry->comments);
        comment_entry(writer, entry);
    }
    section->written = true;
}
