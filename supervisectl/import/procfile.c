/* A Procfile and its .env, as foreman runs them. */
#include "supervisectl/import/formats.h"

#include "common/text.h"
#include "common/value.h"
#include "supervisectl/import/quote.h"
#include "supervisectl/import/syntax.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <uthash.h>

enum { FIRST_PORT = 5000, PORT_STEP = 100 };

struct line {
    struct line *next;
    UT_hash_handle hh;
    struct place place;
    const char *text;
    const char *name; /* nullptr if the line sets no variable or declares no process */
    const char *value;
    bool replaced;
};

static bool is_file(const char *path)
{
    struct stat info;

    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

/* The lines that are not empty. */
static struct line *read_lines(struct writer *writer, struct source *source)
{
    struct line *first = nullptr;
    struct line **last = &first;

    for (char *text; (text = source_line(source));) {
        if (*(text = source_trim(text)) == '\0')
            continue;
        *last = writer_alloc(writer, sizeof(**last));
        (*last)->place = source->place;
        (*last)->text = text;
        last = &(*last)->next;
    }
    return first;
}

static const char *unquote(struct writer *writer, const char *text)
{
    AUTO_BUF struct buf value = {};
    size_t size = strlen(text);

    if (size < 2 || !strchr("\"'", text[0]) || text[size - 1] != text[0])
        return text;
    for (size_t i = 1; i < size - 1; i++) {
        bool escaped = text[0] == '"' && text[i] == '\\' && i + 2 < size;

        i += escaped;
        buf_add(&value, escaped && text[i] == 'n' ? "\n" : &text[i], 1);
    }
    return writer_keep(writer, &value);
}

/* Returns false if `env-file` might read the line otherwise than foreman, for which a value is
 * literal text. */
static bool read_assignment(struct writer *writer, struct line *line)
{
    const char *text = line->text + (strncmp(line->text, "export ", 7) == 0 ? 7 : 0);
    size_t size = text_variable_length(text);

    if (size == 0 || text[size] != '=')
        return *text == '#';
    const char *typed = text + size + 1;

    line->name = writer_copy(writer, text, size);
    line->value = unquote(writer, typed);
    if (line->value == typed)
        return !strpbrk(typed, "$\\\"'`") && !strstr(typed, " #") &&
               !strchr(" \t", *typed ? *typed : 'x');
    return !strchr(line->value, *typed) && (*typed == '\'' || !strpbrk(typed, "$\\`"));
}

static void copy_dotenv(struct writer *writer, const struct line *line)
{
    writer_note(
        writer, (struct place){ .file = line->place.file },
        "its values are copied here, as `env-file` would not read them all as foreman does");
    for (; line; line = line->next) {
        struct variable variable = { .name = line->name, .value = line->value };

        if (line->name)
            variables_write(writer, line->place, &variable);
        else if (*line->text != '#')
            writer_note(writer, line->place, "line %zu of .env is left out: foreman ignores it too",
                        line->place.line);
    }
}

/* Sets `port` if the file does. */
static int write_dotenv(struct writer *writer, const char *folder, const char **port)
{
    AUTO_BUF struct buf value = {};
    const char *path = writer_format(writer, "%s/.env", folder);
    struct source source;
    bool alike = true;

    if (!is_file(path))
        return 0;
    int error = source_open(writer, path, &source);

    if (error)
        return error;
    struct line *lines = read_lines(writer, &source);

    for (struct line *line = lines; line; line = line->next) {
        alike &= read_assignment(writer, line);
        if (line->name && strcmp(line->name, "PORT") == 0)
            *port = line->value;
    }
    if (alike) {
        quote_value(&value, path);
        writer_key(writer, "env-file", "%s", buf_str(&value));
    } else {
        copy_dotenv(writer, lines);
    }
    return 0;
}

/* Returns how many processes there are. Of two with one name, the later counts. */
static size_t read_processes(struct writer *writer, struct line *lines)
{
    struct line *by_name = nullptr;
    struct line *earlier;

    for (struct line *line = lines; line; line = line->next) {
        size_t size = strspn(line->text, NAME_BYTES);
        const char *colon = line->text + size + strspn(line->text + size, " \t");

        if (size == 0 || *colon != ':' || colon[1] == '\0')
            continue;
        line->name = writer_copy(writer, line->text, size);
        line->value = colon + 1 + strspn(colon + 1, " \t");
        HASH_REPLACE_STR(by_name, name, line, earlier);
        if (earlier)
            earlier->replaced = true;
    }
    size_t count = HASH_COUNT(by_name);

    HASH_CLEAR(hh, by_name);
    return count;
}

static int write_process(struct writer *writer, const struct line *line, int64_t port, bool first)
{
    AUTO_BUF struct buf command = {};
    bool plain = quote_suits_shell(line->value);
    struct variable name = { nullptr, "PS", writer_format(writer, "%s.1", line->name) };

    if (plain) {
        buf_puts(&command, line->value);
    } else {
        buf_puts(&command, "/bin/sh -c ");
        quote_word(&command, line->value, false);
    }
    if (command.len > IMPORT_MAX_VALUE)
        return writer_fail(writer, -E2BIG, line->place, "the command is longer than 64 KiB");
    writer_section(writer, "child", writer_name(writer, line->place, nullptr, line->name));
    if (strcmp(line->name, "release") == 0)
        writer_note(writer, line->place,
                    "as under foreman, the end of `release` ends all; for a step that comes first, "
                    "give it `ready = exit` in place of `essential`, and drop `order`");
    syntax_note_pasted(writer, line->place, line->value);
    writer_key(writer, plain ? "shell" : "command", "%s", writer_keep(writer, &command));
    writer_key(writer, "essential", "yes");
    writer_key(writer, "env", first ? "PORT=${PORT:-%" PRId64 "}" : "PORT=%" PRId64, port);
    variables_write(writer, line->place, &name);
    return 0;
}

static int write_processes(struct writer *writer, const struct line *line, int64_t first_port)
{
    int64_t port = first_port;
    bool apart = false;
    int error = 0;

    for (; line && !error && !writer_is_full(writer); line = line->next) {
        if (!apart)
            buf_putc(writer->out, '\n');
        apart = !line->name || line->replaced;
        if (!apart) {
            error = write_process(writer, line, port, port == first_port);
            port += PORT_STEP;
        } else if (*line->text == '#') {
            writer_comment(writer, line->text + strspn(line->text, "# "));
        } else {
            writer_note(writer, line->place, "a line is left out: %s",
                        line->replaced ? "a later one has its name" : "it is not `name: command`");
            writer_comment(writer, line->text);
        }
    }
    return error;
}

int procfile_import(struct writer *writer, struct source *source)
{
    AUTO_BUF struct buf text = {};
    struct place file = source->place;
    struct line *lines = read_lines(writer, source);
    const char *port = getenv("PORT");
    int64_t first_port = FIRST_PORT;

    if (read_processes(writer, lines) == 0)
        return writer_fail(writer, -EINVAL, file,
                           "it has neither a [section] of supervisord's nor a Procfile's "
                           "`name: command`");
    writer_comment(writer, "Imported from a Procfile. When one process ends, all are stopped.");
    if (is_file(writer_format(writer, "%s/.foreman", file.folder)))
        writer_note(writer, file,
                    "the options in .foreman are left out; see `instances` and `env`");
    buf_puts(writer->out, "\n[supervisor]\n");
    writer_key(writer, "order", "parallel");
    quote_value(&text, file.folder);
    writer_key(writer, "directory", "%s", writer_keep(writer, &text));
    writer_key(writer, "stop-scope", "all");
    writer_key(writer, "shutdown", "5s");

    int error = write_dotenv(writer, file.folder, &port);

    if (error)
        return error;
    if (port && value_integer(port, 0, UINT16_MAX, &first_port, &text) < 0)
        writer_note(writer, file, "PORT is not a port, so they count from %d", FIRST_PORT);
    return write_processes(writer, lines, first_port);
}
