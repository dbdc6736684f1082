#include "supervisectl/import/logs.h"

#include "common/value.h"
#include "supervisectl/import/quote.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum { DEFAULT_BACKUPS = 10, MAX_BACKUPS = 1000 };

struct stream {
    const char *name;
    const char *target; /* the value of our key; nullptr for supervisord's temporary file */
    bool is_file;
    uint64_t size; /* UINT64_MAX: it is never rotated */
    int64_t backups;
};

static const struct entry *get(const struct scope *scope, const struct section *section,
                               const struct stream *stream, const char *suffix)
{
    return section_get(section, writer_format(scope->writer, "%s_%s", stream->name, suffix));
}

static bool is_device(const char *path)
{
    return (strncmp(path, "/dev/", 5) == 0 && strncmp(path, "/dev/shm/", 9) != 0) ||
           strncmp(path, "/proc/", 6) == 0;
}

static void read_target(const struct scope *scope, const struct entry *entry, struct stream *stream)
{
    AUTO_BUF struct buf quoted = {};
    const char *path =
        expand(scope, entry, AT_LOAD, expand_is_variable(entry->value) ? "console" : nullptr);

    if (strcasecmp(path, "none") == 0 || strcasecmp(path, "off") == 0 || *path == '\0' ||
        strcmp(path, "/dev/null") == 0) {
        stream->target = "null";
    } else if (strcasecmp(path, "syslog") == 0) {
        entry_leave_out(scope->writer, entry, "the output goes to the console, not to syslog");
    } else if (path[strlen(path) - 1] == '/') {
        entry_leave_out(scope->writer, entry, "it names a folder, not a file");
    } else if (strcasecmp(path, "auto") != 0) {
        path = expand_path(scope, entry, path);
        quote_value(&quoted, path);
        if (quoted.len >= PATH_MAX) {
            entry_leave_out(scope->writer, entry, "it is too long for a path");
            return;
        }
        stream->target = writer_keep(scope->writer, &quoted);
        stream->is_file = !is_device(path);
    }
}

static uint64_t read_size(const struct scope *scope, const struct entry *entry)
{
    AUTO_BUF struct buf why = {};
    uint64_t size = 50 << 20;

    if (entry && value_size(expand(scope, entry, AT_IMPORT, "50MB"), &size, &why) < 0)
        entry_leave_out(scope->writer, entry, buf_str(&why));
    return size ? size : UINT64_MAX;
}

static struct stream read_stream(const struct scope *scope, const struct section *section,
                                 const char *name)
{
    struct stream stream = { .name = name };
    const struct entry *file = get(scope, section, &stream, "logfile");
    const struct entry *syslog = get(scope, section, &stream, "syslog");
    const struct entry *size = get(scope, section, &stream, "logfile_maxbytes");
    const struct entry *backups = get(scope, section, &stream, "logfile_backups");

    if (file)
        read_target(scope, file, &stream);
    if (expand_bool(scope, syslog, false)) {
        if (stream.target && strcmp(stream.target, "null") == 0)
            stream.target = nullptr;
        entry_leave_out(scope->writer, syslog,
                        stream.target ? "nothing is sent to syslog"
                                      : "the output goes to the console, not to syslog");
    }
    stream.size = read_size(scope, size);
    stream.backups = expand_integer(scope, backups, 0, MAX_BACKUPS, DEFAULT_BACKUPS);
    if (!stream.target && size && stream.size != UINT64_MAX)
        entry_leave_out(scope->writer, size, "the output goes to the console, not to a file");
    if (!stream.target && backups && stream.backups > 0)
        entry_leave_out(scope->writer, backups, "the output goes to the console, not to a file");
    return stream;
}

static void write_rotation(struct writer *writer, uint64_t size, int64_t backups)
{
    static const char *const units[] = { "", "KiB", "MiB", "GiB" };
    size_t unit = 0;

    if (size == UINT64_MAX) {
        writer_key(writer, "log-size", "unlimited");
        return;
    }
    for (; size % 1024 == 0 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    writer_key(writer, "log-size", "%" PRIu64 "%s", size, units[unit]);
    writer_key(writer, "log-keep", "%" PRId64, backups);
}

static void leave_out_stderr(const struct scope *scope, const struct section *section)
{
    const struct entry *entry;

    STAILQ_FOREACH(entry, &section->entries, link)
        if (entry->key && (strncmp(entry->key, "stderr_logfile", 14) == 0 ||
                           strcmp(entry->key, "stderr_syslog") == 0))
            entry_leave_out(scope->writer, entry,
                            "with redirect_stderr, supervisord ignores it too");
}

void logs_write(const struct scope *scope, const struct section *section)
{
    struct writer *writer = scope->writer;
    bool merged = expand_bool(scope, section_get(section, "redirect_stderr"), false);
    struct stream out = read_stream(scope, section, "stdout");
    struct stream err = merged ? out : read_stream(scope, section, "stderr");

    if (merged)
        leave_out_stderr(scope, section);
    if (out.target)
        writer_key(writer, "stdout", "%s", out.target);
    if (!merged && (out.target || err.target))
        writer_key(writer, "stderr", "%s", err.target ? err.target : "console");

    if (out.is_file && err.is_file && (out.size != err.size || out.backups != err.backups)) {
        writer_note(writer, section->place,
                    "the two logs of [%s] share one size and count here: the larger of each",
                    section->title);
        write_rotation(writer, MAX(out.size, err.size), MAX(out.backups, err.backups));
    } else if (out.is_file) {
        write_rotation(writer, out.size, out.backups);
    } else if (err.is_file) {
        write_rotation(writer, err.size, err.backups);
    }
}
