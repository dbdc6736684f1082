#include "supervisectl/import/program.h"

#include "common/text.h"
#include "supervisectl/import/keys.h"
#include "supervisectl/import/quote.h"

#include <inttypes.h>
#include <string.h>

/* Up to here an instance's number has one digit, so fixed zeroes can pad it. */
enum { ONE_DIGIT = 10 };

/* Whether $SUPERVISED_INSTANCE, which only exists at a start, can stand for every use of the
 * process's number, also after `scale`. */
static bool suits_instances(const struct scope *scope, const struct section *section)
{
    if (scope->number != 0)
        return false;
    for (const struct entry *entry = section->by_key; entry; entry = entry->hh.next) {
        enum number_use use = expand_number_use(entry->value);
        bool at_start =
            strcmp(entry->key, "command") == 0 || strcmp(entry->key, "environment") == 0;

        if (strcmp(entry->key, "process_name") == 0) {
            if (use == NUMBER_PADDED && scope->count > ONE_DIGIT)
                return false;
        } else if (use == NUMBER_PADDED || (use == NUMBER_PLAIN && !at_start)) {
            return false;
        } else if (!at_start && strstr(entry->value, "%(ENV_")) {
            const struct entry *environment = section_get(section, "environment");

            if (environment && expand_number_use(environment->value) != NUMBER_UNUSED &&
                strcmp(entry->key, "numprocs") != 0)
                return false;
        }
    }
    return true;
}

/* The value of a key that both files spell alike, if it is a variable; else nullptr. */
static const char *variable_of(const struct scope *scope, const struct entry *entry,
                               const char *fallback)
{
    AUTO_BUF struct buf value = {};

    if (!entry || !expand_is_variable(entry->value))
        return nullptr;
    const char *text = expand(scope, entry, AT_LOAD, fallback);

    if (!strchr(text, MARK_WHOLE))
        return nullptr;
    quote_value(&value, text);
    return writer_keep(scope->writer, &value);
}

/* The count that a variable gives now, to judge by whether it may stay one. */
static int64_t count_now(const struct scope *scope, const struct entry *numprocs)
{
    if (!numprocs || !expand_is_variable(numprocs->value))
        return 1;
    const char *name = numprocs->value + strlen("%(ENV_");
    const char *value = getenv(writer_copy(scope->writer, name, text_variable_length(name)));

    return value ? strtoll(value, nullptr, 10) : 1;
}

static bool uses_count(const struct section *section)
{
    for (const struct entry *entry = section->by_key; entry; entry = entry->hh.next)
        if (strstr(entry->value, "%(numprocs)"))
            return true;
    return false;
}

static void write_autostart(const struct scope *scope, const struct section *section)
{
    const struct entry *entry = section_get(section, "autostart");
    const char *variable = variable_of(scope, entry, "no");

    if (variable)
        writer_key(scope->writer, "autostart", "%s", variable);
    else if (!expand_bool(scope, entry, true))
        writer_key(scope->writer, "autostart", "no");
}

static int write_numbered(struct scope scope, const struct section *section, const char *path,
                          struct buf *why)
{
    const struct entry *name = section_get(section, "process_name");
    struct writer *writer = scope.writer;
    int error = 0;

    writer_section(writer, "group", path);
    writer_key(writer, "order", "parallel");
    write_autostart(&scope, section);
    for (int64_t i = 0; i < scope.count && !error && !writer_is_full(writer); i++, scope.number++) {
        const char *wanted = name && expand_number_use(name->value) != NUMBER_UNUSED
                                 ? expand(&scope, name, AT_IMPORT, nullptr)
                                 : writer_format(writer, "%" PRId64, scope.number);

        buf_putc(writer->out, '\n');
        writer_section(writer, "child", writer_name(writer, section->place, path, wanted));
        error = keys_of_program(scope, section, false, why);
    }
    return error;
}

static int write_processes(struct scope scope, const struct section *section, const char *parent,
                           struct buf *why)
{
    struct writer *writer = scope.writer;
    const struct entry *numprocs = section_get(section, "numprocs");
    const char *path = writer_name(writer, section->place, parent, scope.program);
    bool fastcgi = section_name(writer, section, "fcgi-program") != nullptr;
    const char *count = nullptr;

    scope.number = expand_integer(&scope, section_get(section, "numprocs_start"), 0, INT32_MAX, 0);
    scope.count = count_now(&scope, numprocs);
    if (!uses_count(section) && (fastcgi || suits_instances(&scope, section)))
        count = variable_of(&scope, numprocs, "1");
    if (!count)
        scope.count = expand_integer(&scope, numprocs, 0, IMPORT_MAX_NODES, 1);
    if (!count && scope.count != 1) {
        /* Only instances can share the socket of a FastCGI program. */
        if (scope.count == 0 || (!fastcgi && !suits_instances(&scope, section)))
            return write_numbered(scope, section, path, why);
        count = writer_format(writer, "%" PRId64, scope.count);
        writer->nodes += (size_t)scope.count;
    }

    writer_section(writer, "child", path);
    if (count && !suits_instances(&scope, section))
        writer_note(writer, section->place,
                    "check each %%(process_num) of [%s]: instances count from 0, are padded as if "
                    "of one digit, and are all 0 outside the command and the environment",
                    section->title);
    if (count)
        writer_key(writer, "instances", "%s", count);
    scope.instances = count != nullptr;
    write_autostart(&scope, section);
    return keys_of_program(scope, section, fastcgi, why);
}

void program_write(struct scope scope, struct section *section, const char *parent)
{
    AUTO_BUF struct buf why = {};
    struct writer *writer = scope.writer;
    size_t start = writer->out->len;

    buf_putc(writer->out, '\n');
    writer_comment(writer, section->comments);
    if (write_processes(scope, section, parent, &why) < 0) {
        writer->out->len = start;
        section_leave_out(writer, section, buf_str(&why));
    }
    section->written = true;
}
