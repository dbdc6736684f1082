#include "config/loader.h"

#include "common/text.h"
#include "common/value.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

int loader_finish(struct loader *loader, struct buf *report)
{
    int result = problems_finish(&loader->problems, report);

    FOR_EACH_SECTION(section, loader)
        spec_unref(section->spec);
    for (size_t i = 0; i < loader->files.len / sizeof(char *); i++)
        free(((char **)loader->files.data)[i]);
    settings_unref(loader->previous);
    accounts_free(&loader->accounts);
    pieces_free(loader->pieces);
    buf_free(&loader->sections);
    buf_free(&loader->entries);
    buf_free(&loader->files);
    buf_free(&loader->scratch);
    buf_free(&loader->why);
    return result;
}

void *loader_need(struct loader *loader, void *memory)
{
    loader->problems.no_memory |= !memory;
    return memory;
}

struct section *loader_add_section(struct loader *loader, enum section_kind kind, const char *name,
                                   const struct origin *origin, uint32_t line)
{
    struct section *section = loader_need(loader, buf_reserve(&loader->sections, sizeof(*section)));

    if (section) {
        *section = (struct section){ .kind = kind, .name = name, .origin = origin, .line = line };
        loader->sections.len += sizeof(*section);
    }
    return section;
}

void loader_add_entry(struct loader *loader, struct section *section, const struct entry *entry)
{
    if (!loader_need(loader, buf_reserve(&loader->entries, sizeof(*entry))))
        return;
    if (section->entry_count++ == 0)
        section->first_entry = (uint32_t)(loader->entries.len / sizeof(*entry));
    buf_add(&loader->entries, entry, sizeof(*entry));
}

struct origin *loader_working_directory(struct loader *loader)
{
    struct origin *origin = loader_need(loader, piece_new(&loader->pieces, sizeof(*origin)));
    AUTO_FREE char *folder = getcwd(nullptr, 0);

    /* If the folder has been removed, paths stay relative and fail with their own cause. */
    if (origin && (folder || errno == ENOMEM))
        origin->folder =
            loader_need(loader, folder ? piece_text(&loader->pieces, folder) : nullptr);
    return origin;
}

/* What people bring from supervisord, systemd and compose files, and the key that they want. */
static const char *foreign_key(const char *name)
{
    static const struct {
        char theirs[24];
        char ours[16];
    } keys[] = {
        { "autorestart", "restart" },
        { "numprocs", "instances" },
        { "replicas", "instances" },
        { "environment", "env" },
        { "environmentfile", "env-file" },
        { "exitcodes", "success-codes" },
        { "stopsignal", "stop-signal" },
        { "stopwaitsecs", "shutdown" },
        { "stop-timeout", "shutdown" },
        { "stopasgroup", "stop-scope" },
        { "killasgroup", "stop-scope" },
        { "startsecs", "ready" },
        { "startretries", "max-restarts" },
        { "redirect-stderr", "stderr" },
        { "stdout-logfile", "stdout" },
        { "stderr-logfile", "stderr" },
        { "stdout-logfile-maxbytes", "log-size" },
        { "stderr-logfile-maxbytes", "log-size" },
        { "stdout-logfile-backups", "log-keep" },
        { "stderr-logfile-backups", "log-keep" },
        { "files", "include" },
        { "execstart", "command" },
        { "cmd", "command" },
        { "exec", "command" },
        { "workingdirectory", "directory" },
        { "cwd", "directory" },
        { "dir", "directory" },
        { "priority", "order" },
        { "depends-on", "order" },
        { "after", "order" },
    };

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (value_is(name, keys[i].theirs))
            return keys[i].ours;
    return nullptr;
}

const struct key *loader_find_key(struct loader *loader, struct section *section, uint32_t line,
                                  const char *name)
{
    const struct key *key = key_find(name);
    struct suggestion suggestion = { .word = name };

    if (key)
        return key;
    for (key = key_table; key < key_table + KEY_COUNT; key++)
        text_suggest(&suggestion, key->name);

    const char *ours = foreign_key(name) ? foreign_key(name) : suggestion.best;
    if (ours)
        section_error(loader, section, line, "unknown key `%.80s`; did you mean `%s`?", name, ours);
    else
        section_error(loader, section, line,
                      "unknown key `%.80s`; supervised.ini(5) lists the keys, and `supervisectl "
                      "import` converts a supervisord file",
                      name);
    return nullptr;
}

static const char *name_fault(const char *name, size_t size)
{
    size_t depth = 0;
    uint32_t code = '/';

    if (size > MAX_NAME)
        return "is longer than the limit of 255 bytes";
    for (size_t at = 0, length; at < size; at += length) {
        bool begins_segment = code == '/';

        length = text_decode(name + at, size - at, &code);
        if (length == 0)
            return "is not UTF-8";
        if (code == ']' ||
            ((code <= ' ' || code > '~') && (text_is_blank(code) || text_is_control(code))))
            return "cannot hold a blank, a control character or `]`";
        if (begins_segment && (code == '-' || code == '.' || code == '/'))
            return "has a part that is empty or begins with `-` or `.`";
        if (begins_segment && ++depth > MAX_DEPTH)
            return "is nested deeper than the limit of 16";
    }
    return code == '/' ? "is incomplete; the root group is [supervisor]" : nullptr;
}

char *loader_check_name(struct loader *loader, const struct origin *origin, uint32_t line,
                        char *name)
{
    name += *name == '/';

    size_t size = strlen(name);
    if (size && name[size - 1] == '/')
        name[--size] = '\0';

    const char *fault = name_fault(name, size);
    if (!fault)
        return name;
    problems_error(&loader->problems, origin, line, "the name `%.80s%s` %s", name,
                   size > 80 ? "..." : "", fault);
    return nullptr;
}

const struct entry *section_entries(const struct loader *loader, const struct section *section)
{
    return section->entry_count ? (struct entry *)loader->entries.data + section->first_entry
                                : nullptr;
}

const struct spec *section_child(const struct section *section)
{
    if (section->kind != SECTION_CHILD || !section->spec || section->damaged)
        return nullptr;
    return section->spec->kind == KIND_GROUP ? section->spec->instance : section->spec;
}

uint32_t section_line(const struct loader *loader, const struct section *section, enum key_id key)
{
    const struct entry *entries = section_entries(loader, section);

    for (uint32_t i = 0; i < section->entry_count; i++)
        if (entries[i].key == key)
            return entries[i].line;
    return section->line;
}

void section_error(struct loader *loader, struct section *section, uint32_t line,
                   const char *format, ...)
{
    AUTO_BUF struct buf text = {};
    va_list args;

    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    section->damaged = true;
    problems_error(&loader->problems, section->origin, line, "%s", buf_str(&text));
}
