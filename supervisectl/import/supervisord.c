/* A supervisord configuration as a whole: its includes, its groups and their order. */
#include "supervisectl/import/formats.h"

#include "common/text.h"
#include "supervisectl/import/keys.h"
#include "supervisectl/import/program.h"

#include <errno.h>
#include <glob.h>
#include <string.h>

enum { DEFAULT_PRIORITY = 999, MAX_DEFAULTS = 100 };

/* A program or a group, in its place among its siblings. */
struct member {
    struct section *section;
    const char *name;
    int64_t priority;
    size_t position;
    struct member *members; /* of a group */
    size_t count;
};

struct import {
    struct writer *writer;
    struct sections sections;
    struct scope scope;
};

static const char preface[] =
    "Imported from a supervisord configuration. Each NOTE marks what did not carry over.\n"
    "Everywhere, and unlike supervisord:\n"
    "- a program that fails at once is retried ever more slowly, and never becomes FATAL;\n"
    "- output with no file of its own goes to the console and to `supervisectl logs`;\n"
    "- a program's descendants end with it;\n"
    "- `user` also sets HOME, USER and LOGNAME.\n";

static const char *escape_pattern(struct writer *writer, const char *text)
{
    AUTO_BUF struct buf pattern = {};

    for (; *text; text++) {
        if (strchr("*?[\\", *text))
            buf_putc(&pattern, '\\');
        buf_putc(&pattern, *text);
    }
    return writer_keep(writer, &pattern);
}

static int include_pattern(struct import *import, const struct entry *files, const char *pattern)
{
    struct writer *writer = import->writer;
    struct source source;
    glob_t matches;
    int error = 0;

    if (*pattern != '/')
        pattern =
            writer_format(writer, "%s/%s", escape_pattern(writer, files->place.folder), pattern);
    if (glob(pattern, GLOB_MARK, nullptr, &matches) != 0)
        writer_note(writer, files->place,
                    "no file matches `%s`: import this one again where its includes are", pattern);
    for (size_t i = 0; i < matches.gl_pathc && !error; i++) {
        const char *path = matches.gl_pathv[i];

        if (path[strlen(path) - 1] == '/')
            continue;
        error = source_open(writer, path, &source);
        if (!error) {
            writer_comment(writer, writer_format(writer, "Includes %s.", path));
            sections_read(writer, &import->sections, &source);
        }
    }
    globfree(&matches);
    return error;
}

static int read_includes(struct import *import)
{
    struct writer *writer = import->writer;
    struct section *section = sections_find(&import->sections, "include");
    const struct entry *files = section_get(section, "files");
    const struct entry *entry;
    int error = 0;

    if (!files)
        return 0;
    char *rest = writer_format(writer, "%s", expand(&import->scope, files, AT_IMPORT, nullptr));

    writer_comment(writer, section->comments);
    for (const char *pattern; !error && (pattern = strsep(&rest, " \t\n"));)
        if (*pattern)
            error = include_pattern(import, files, pattern);
    STAILQ_FOREACH(entry, &section->entries, link) {
        if (entry == files)
            writer_comment(writer, entry->comments);
        else if (entry->key && strcmp(entry->key, "files") == 0 &&
                 entry->place.file != files->place.file)
            entry_leave_out(writer, entry, "supervisord follows no include in an included file");
        else if (entry_begin(writer, entry))
            entry_leave_unknown(writer, entry, "files");
    }
    section->written = true;
    return error;
}

static const char *program_name(struct writer *writer, const struct section *section)
{
    const char *name = section_name(writer, section, "program");

    return name ? name : section_name(writer, section, "fcgi-program");
}

static int spread_defaults(struct import *import)
{
    struct writer *writer = import->writer;
    struct section *defaults = sections_find(&import->sections, "DEFAULT");
    const struct entry *entry;

    if (!defaults)
        return 0;
    if (HASH_COUNT(defaults->by_key) > MAX_DEFAULTS)
        return writer_fail(writer, -E2BIG, defaults->place, "[DEFAULT] has over %d keys",
                           MAX_DEFAULTS);
    for (struct section *section = import->sections.first; section; section = section->hh.next) {
        if (program_name(writer, section) || section_name(writer, section, "group") ||
            strcmp(section->title, "supervisord") == 0) {
            sections_inherit(writer, section, defaults);
            defaults->written = true;
        }
    }
    if (defaults->written) {
        writer_comment(writer, defaults->comments);
        STAILQ_FOREACH(entry, &defaults->entries, link)
            if (!entry->key || entry->replaced_by)
                entry_begin(writer, entry);
    }
    return 0;
}

static struct member member_of(struct import *import, struct section *section, const char *name)
{
    int64_t priority = expand_integer(&import->scope, section_get(section, "priority"), INT64_MIN,
                                      INT64_MAX, DEFAULT_PRIORITY);

    return (struct member){ .section = section, .name = name, .priority = priority };
}

/* Groups of one priority go by name; within a group, `position` keeps the order of its list. */
static int compare_members(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;

    if (a->priority != b->priority)
        return a->priority < b->priority ? -1 : 1;
    if (a->position != b->position)
        return a->position < b->position ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void read_group(struct import *import, struct member *group)
{
    struct writer *writer = import->writer;
    const struct entry *programs = section_get(group->section, "programs");
    char *rest = writer_format(
        writer, "%s", programs ? expand(&import->scope, programs, AT_IMPORT, nullptr) : "");
    size_t most = 1;

    for (const char *at = rest; *at; at++)
        most += *at == ',';
    group->members = writer_alloc(writer, most * sizeof(*group->members));
    while (programs && rest) {
        const char *name = source_trim(strsep(&rest, ","));
        struct section *section =
            sections_find(&import->sections, writer_format(writer, "program:%s", name));

        if (!section)
            section =
                sections_find(&import->sections, writer_format(writer, "fcgi-program:%s", name));
        if (section) {
            struct member *member = &group->members[group->count++];

            *member = member_of(import, section, name);
            member->position = group->count;
            section->written = true;
        } else if (*name) {
            writer_note(writer, programs->place, "[%s] lists `%s`, but there is no such program",
                        group->section->title, name);
        }
    }
    qsort(group->members, group->count, sizeof(*group->members), compare_members);
}

static void write_program(struct import *import, const struct member *program, const char *group,
                          const char *parent)
{
    struct scope scope = import->scope;

    scope.program = program->name;
    scope.group = group;
    if (!writer_is_full(import->writer))
        program_write(scope, program->section, parent);
}

static void write_group(struct import *import, const struct member *group)
{
    struct writer *writer = import->writer;
    const struct entry *entry;

    buf_putc(writer->out, '\n');
    writer_comment(writer, group->section->comments);
    const char *path = writer_name(writer, group->section->place, nullptr, group->name);

    writer_section(writer, "group", path);
    if (group->count > 1 && group->members[0].priority == group->members[group->count - 1].priority)
        writer_key(writer, "order", "parallel");
    STAILQ_FOREACH(entry, &group->section->entries, link) {
        struct suggestion suggestion = { .word = entry->key };

        if (!entry_begin(writer, entry))
            continue;
        text_suggest(&suggestion, "programs");
        text_suggest(&suggestion, "priority");
        if (!suggestion.best || strcmp(suggestion.best, entry->key) != 0)
            entry_leave_unknown(writer, entry, suggestion.best);
    }
    for (size_t i = 0; i < group->count; i++)
        write_program(import, &group->members[i], group->name, path);
}

static void write_tree(struct import *import)
{
    struct writer *writer = import->writer;
    struct section *first = import->sections.first;
    struct member *members = writer_alloc(writer, HASH_COUNT(first) * sizeof(*members));
    size_t count = 0;
    const char *name;

    for (struct section *section = first; section; section = section->hh.next) {
        if ((name = section_name(writer, section, "group"))) {
            members[count] = member_of(import, section, name);
            read_group(import, &members[count++]);
            section->written = true;
        }
    }
    for (struct section *section = first; section; section = section->hh.next)
        if (!section->written && (name = program_name(writer, section)))
            members[count++] = member_of(import, section, name);

    qsort(members, count, sizeof(*members), compare_members);
    for (size_t i = 0; i < count; i++) {
        if (members[i].members)
            write_group(import, &members[i]);
        else
            write_program(import, &members[i], members[i].name, nullptr);
    }
}

static const char *why_left_out(struct writer *writer, const char *title)
{
    static const struct {
        const char *kind;
        const char *reason;
    } kinds[] = {
        { "", "they stand before any section" },
        { "eventlistener",
          "there is no listener protocol; see `supervisectl events` and `essential`" },
        { "unix_http_server",
          "the control socket needs no setting; see `socket` and `admin-group`" },
        { "inet_http_server", "the daemon opens no port; see `supervisectl -H HOST`" },
        { "supervisorctl", "supervisectl needs no setting" },
        { "rpcinterface", "there are no plug-ins" },
        { "ctlplugin", "there are no plug-ins" },
        { "include", "it has no `files`, or stands in an included file" },
        { "DEFAULT", "no section takes its keys" },
    };
    static const char *const others[] = { "program", "fcgi-program", "group", "supervisord" };
    const char *kind = writer_copy(writer, title, strcspn(title, ":"));
    struct suggestion suggestion = { .word = kind };

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(kinds[i].kind, kind) == 0)
            return kinds[i].reason;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        text_suggest(&suggestion, others[i]);
    if (!suggestion.best)
        return "supervisord itself has no such section";
    return writer_format(writer, "supervisord itself has no such section; did you mean `%s`?",
                         suggestion.best);
}

static int translate(struct import *import, struct source *source)
{
    AUTO_BUF struct buf why = {};
    struct writer *writer = import->writer;
    int error;

    writer_comment(writer, preface);
    sections_read(writer, &import->sections, source);
    if ((error = read_includes(import)) < 0 || (error = spread_defaults(import)) < 0)
        return error;

    struct section *daemon = sections_find(&import->sections, "supervisord");

    buf_putc(writer->out, '\n');
    if (daemon) {
        writer_comment(writer, daemon->comments);
        daemon->written = true;
    }
    buf_puts(writer->out, "[supervisor]\n");
    if (keys_of_daemon(&import->scope, daemon, &why) < 0 && daemon)
        return writer_fail(writer, -EINVAL, daemon->place, "cannot import [supervisord]: %s",
                           buf_str(&why));
    write_tree(import);
    if (writer_is_full(writer))
        return 0;
    for (struct section *section = import->sections.first; section; section = section->hh.next)
        if (!section->written)
            section_leave_out(writer, section, why_left_out(writer, section->title));
    if (*import->sections.last_comments)
        buf_putc(writer->out, '\n');
    writer_comment(writer, import->sections.last_comments);
    return 0;
}

int supervisord_import(struct writer *writer, struct source *source)
{
    struct import import = { .writer = writer, .scope.writer = writer };
    int error = translate(&import, source);

    sections_free(&import.sections);
    return error;
}
