/* Files, and the files that they include, read into sections of entries. */
#include "config/loader.h"

#include "common/text.h"
#include "common/value.h"
#include "config/address.h"
#include "config/files.h"
#include "config/lines.h"
#include "config/words.h"

#include <errno.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_CONFIGURATION = 64 * 1024 * 1024 };

struct seen_file {
    UT_hash_handle hh;
    uint64_t id[2];
    const struct origin *origin;
};

struct reading {
    struct loader *loader;
    const char *working_directory;
    struct seen_file *seen;
    size_t room; /* in bytes, for the files to come */
    uint32_t files;
    bool stopped;
};

static void refuse_kind(struct loader *loader, const struct origin *origin, uint32_t line,
                        const char *kind)
{
    static const char *const theirs[] = {
        "program",      "supervisord",   "supervisorctl",    "rpcinterface",
        "fcgi-program", "eventlistener", "unix-http-server", "inet-http-server",
    };
    struct suggestion suggestion = { .word = kind };
    const char *hint = "sections are [supervisor], [group NAME] and [child NAME]";

    text_suggest(&suggestion, "supervisor");
    text_suggest(&suggestion, "group");
    text_suggest(&suggestion, "child");
    if (value_is(kind, "include"))
        hint = "`include` is a key of [supervisor]";
    for (size_t i = 0; i < COUNT_OF(theirs); i++) {
        if (value_is(kind, theirs[i])) {
            hint = "it is supervisord's, and `supervisectl import` converts such a file; a program "
                   "is a [child NAME] here";
            suggestion.best = nullptr;
        }
    }
    if (suggestion.best)
        problems_error(&loader->problems, origin, line,
                       "unknown section `%.80s`; did you mean `%s`?", kind, suggestion.best);
    else
        problems_error(&loader->problems, origin, line, "unknown section `%.80s`; %s", kind, hint);
}

static struct section *open_root(struct loader *loader, const struct origin *origin, uint32_t line,
                                 const char *name)
{
    struct section *root = loader_root(loader);

    if (*name) {
        problems_error(&loader->problems, origin, line, "[supervisor] takes no name");
    } else if (root->line) {
        problems_error(&loader->problems, origin, line, "[supervisor] is repeated from %s:%u; %s",
                       root->origin->name, root->line,
                       origin == root->origin ? "merge the two"
                                              : "an included file holds only groups and children, "
                                                "so an include cannot nest or loop");
    } else {
        root->line = line;
        return root;
    }
    return nullptr;
}

/* The section that takes the keys to come; nullptr if they are to be passed over. */
static struct section *open_section(struct reading *reading, const struct origin *origin,
                                    const struct ini_item *item)
{
    struct loader *loader = reading->loader;
    char *kind = item->name;
    char *kind_end = kind + strcspn(kind, " \t:");
    char *name = file_skip_blanks(kind_end);

    name = file_skip_blanks(name + (*name == ':'));
    *kind_end = '\0';
    if (value_is(kind, "supervisor"))
        return open_root(loader, origin, item->line, name);

    bool group = value_is(kind, "group");
    if (!group && !value_is(kind, "child")) {
        refuse_kind(loader, origin, item->line, kind);
        return nullptr;
    }
    if (!*name) {
        problems_error(&loader->problems, origin, item->line,
                       "the section has no name; write [%s NAME]", kind);
        return nullptr;
    }
    if (loader->sections.len / sizeof(struct section) > MAX_NODES) {
        problems_error(&loader->problems, origin, item->line,
                       "there are more nodes than the limit of %d", MAX_NODES);
        reading->stopped = true;
        return nullptr;
    }

    char *quote = (char *)words_closing_quote(name);
    if (quote && !quote[1]) {
        *quote = '\0';
        name++;
    }
    if (!(name = loader_check_name(loader, origin, item->line, name)))
        return nullptr;
    return loader_add_section(loader, group ? SECTION_GROUP : SECTION_CHILD, name, origin,
                              item->line);
}

static enum ini_syntax syntax_of(const struct key *key, const char *value)
{
    if (!key)
        return INI_VALUE;
    if (key->type == TYPE_SHELL)
        return INI_WHOLE;
    if (key->type == TYPE_CHECK && address_after(file_skip_blanks(value), "command"))
        return INI_WORDS;
    return key->type == TYPE_COMMAND ? INI_WORDS : INI_VALUE;
}

static void read_key(struct loader *loader, struct section *section, struct ini_reader *reader,
                     struct ini_item *item)
{
    const struct key *key =
        section ? loader_find_key(loader, section, item->line, item->name) : nullptr;

    ini_value(reader, item, syntax_of(key, item->value));
    if (key && item->error)
        section_error(loader, section, item->line, "%s: %s", key->name, item->error);
    else if (key)
        loader_add_entry(
            loader, section,
            &(struct entry){ .text = item->value, .line = item->line, .key = key_id(key) });
}

static void read_text(struct reading *reading, const struct origin *origin, char *text)
{
    struct loader *loader = reading->loader;
    struct ini_reader reader = { .next = text };
    struct section *section = nullptr;
    bool any_header = false;

    while (!reading->stopped && !problems_full(&loader->problems)) {
        struct ini_item item = ini_next(&reader);

        if (item.kind == INI_END)
            return;
        if (item.error)
            problems_error(&loader->problems, origin, item.line, "%s", item.error);
        if (item.kind == INI_KEY && !any_header)
            problems_error(&loader->problems, origin, item.line,
                           "the key `%.80s` is in no section; put [supervisor], [group NAME] or "
                           "[child NAME] above it",
                           item.name);

        if (item.kind == INI_KEY) {
            read_key(loader, section, &reader, &item);
        } else if (item.kind != INI_BAD_LINE) {
            section = item.error ? nullptr : open_section(reading, origin, &item);
            any_header = true;
        } else if (section) {
            section->damaged = true;
        }
    }
}

static struct origin *new_origin(struct reading *reading, const char *path)
{
    struct loader *loader = reading->loader;
    struct origin *origin = piece_new(&loader->pieces, sizeof(*origin));
    AUTO_BUF struct buf whole = {};

    path_resolve(&whole, reading->working_directory, path);
    char *folder = whole.failed ? nullptr : piece_text(&loader->pieces, buf_str(&whole));
    const char *name = piece_text(&loader->pieces, path);
    if (!folder || !name || !origin)
        return loader_need(loader, nullptr);

    char *slash = strrchr(folder, '/');
    if (slash)
        slash[slash == folder] = '\0';
    *origin = (struct origin){ name, slash ? folder : nullptr, ++reading->files };
    return origin;
}

static void read_file(struct reading *reading, const struct origin *origin)
{
    struct loader *loader = reading->loader;
    char *text = nullptr;
    size_t size = 0;
    uint32_t line = 0;

    buf_clear(&loader->why);
    if (!loader_need(loader, buf_reserve(&loader->files, sizeof(text))))
        return;
    int error = file_read(origin->name, reading->room, &text, &size, &loader->why);
    if (error == -EFBIG) {
        problems_error(&loader->problems, origin, 0,
                       "the configuration is larger than the limit of 64 MiB");
        reading->stopped = true;
    } else if (error) {
        problems_error(&loader->problems, origin, 0, "cannot be read: %s", buf_str(&loader->why));
    } else {
        const char *cause = file_clean_text(text, size, &line);

        buf_add(&loader->files, &text, sizeof(text));
        reading->room -= size;
        if (cause)
            problems_error(&loader->problems, origin, line, "%s", cause);
        else
            read_text(reading, origin, text);
    }
}

/* The origin under which this file has been read before; if none, it is noted under this one. */
static const struct origin *read_before(struct reading *reading, const struct origin *origin,
                                        const struct stat *status)
{
    struct loader *loader = reading->loader;
    struct seen_file *file = loader_need(loader, piece_new(&loader->pieces, sizeof(*file)));
    struct seen_file *earlier;

    if (!file)
        return nullptr;
    *file = (struct seen_file){ .id = { status->st_dev, status->st_ino }, .origin = origin };
    HASH_FIND(hh, reading->seen, file->id, sizeof(file->id), earlier);
    if (earlier)
        return earlier->origin;
    HASH_ADD(hh, reading->seen, id, sizeof(file->id), file);
    return nullptr;
}

static void include_file(struct reading *reading, const char *path, uint32_t line, bool wildcard)
{
    const struct origin *main_file = loader_root(reading->loader)->origin;
    const struct origin *origin = new_origin(reading, path);
    struct stat status;
    bool exists = stat(path, &status) == 0;

    if (!origin || (exists && wildcard && S_ISDIR(status.st_mode)))
        return;

    const struct origin *earlier = exists ? read_before(reading, origin, &status) : nullptr;
    if (earlier == main_file)
        problems_error(&reading->loader->problems, main_file, line,
                       "include: the file includes itself, which is a loop; keep the others in a "
                       "folder, as in conf.d/*.ini");
    else if (!earlier)
        read_file(reading, origin);
}

static int stop_unless_missing(const char *, int error)
{
    return error != ENOENT && error != ENOTDIR;
}

static void add_pattern(struct buf *out, const char *folder, const char *pattern)
{
    AUTO_BUF struct buf escaped = {};

    for (const char *at = folder; at && *at; at++) {
        if (strchr("*?[\\", *at))
            buf_putc(&escaped, '\\');
        buf_putc(&escaped, *at);
    }
    path_resolve(out, folder ? buf_str(&escaped) : nullptr, pattern);
    out->failed |= escaped.failed;
}

static void include(struct reading *reading, struct entry entry)
{
    struct loader *loader = reading->loader;
    const struct origin *origin = loader_root(loader)->origin;
    AUTO_BUF struct buf pattern = {};
    const char *cause = nullptr;
    glob_t matches = {};

    /* A bad value is reported with all the others, when the section is built. */
    int error = values_expand(loader, entry.text);
    loader->problems.no_memory |= error == -ENOMEM;
    if (error)
        return;
    const char *typed = buf_str(&loader->scratch);
    bool wildcard = strpbrk(typed, "*?[");
    bool several = strpbrk(typed, " ,");
    add_pattern(&pattern, origin->folder, typed);

    int result =
        pattern.failed ? GLOB_NOSPACE : glob(buf_str(&pattern), 0, stop_unless_missing, &matches);
    if (result == GLOB_NOMATCH && several)
        cause = "matches no file; give each pattern its own `include` line";
    else if (result == GLOB_NOMATCH && !wildcard)
        cause = "does not exist";
    else if (result && result != GLOB_NOMATCH)
        cause =
            result == GLOB_NOSPACE ? "takes too much memory" : "is in a folder that cannot be read";
    if (cause)
        problems_error(&loader->problems, origin, entry.line, "include: `%.255s` %s", entry.text,
                       cause);
    for (size_t i = 0; result == 0 && i < matches.gl_pathc && !reading->stopped; i++)
        include_file(reading, matches.gl_pathv[i], entry.line, wildcard);
    globfree(&matches);
}

bool sections_load(struct loader *loader, const char *path)
{
    struct reading reading = {
        .loader = loader,
        .working_directory = loader_root(loader)->origin->folder,
        .room = MAX_CONFIGURATION,
    };
    const struct origin *origin = new_origin(&reading, path);
    struct stat status;

    if (!origin)
        return false;
    loader_root(loader)->origin = origin;
    read_file(&reading, origin);
    for (uint32_t i = 0; i < loader_root(loader)->entry_count && !reading.stopped; i++) {
        const struct entry *entry = &section_entries(loader, loader_root(loader))[i];

        if (entry->key != KEY_INCLUDE)
            continue;
        if (!reading.seen && stat(path, &status) == 0)
            read_before(&reading, origin, &status);
        include(&reading, *entry);
    }
    HASH_CLEAR(hh, reading.seen);
    return !reading.stopped && !problems_full(&loader->problems);
}
