#include "supervisectl/import/expand.h"

#include "common/text.h"
#include "common/value.h"
#include "supervisectl/import/quote.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

/* %(name)02d */
struct conversion {
    const char *name;
    size_t name_size;
    char padding;
    int width;
    char type;
    const char *end;
};

struct expansion {
    const struct scope *scope;
    struct writer *writer;
    const struct entry *entry;
    enum moment moment;
    const char *fallback;
    struct buf text;
};

static bool parse_conversion(const char *at, struct conversion *conversion)
{
    if (at[0] != '%' || at[1] != '(')
        return false;
    *conversion = (struct conversion){ .name = at + 2, .padding = ' ' };
    conversion->name_size = text_variable_length(conversion->name);
    at = conversion->name + conversion->name_size;
    if (*at++ != ')')
        return false;
    for (; *at == '0' || *at == '.'; at++)
        conversion->padding = '0';
    for (int digits = 0; digits < 2 && isdigit((unsigned char)*at); digits++)
        conversion->width = conversion->width * 10 + (*at++ - '0');
    if (*at == '\0' || !strchr("sdiu", *at))
        return false;
    if (*at == 's')
        conversion->padding = ' ';
    conversion->type = *at;
    conversion->end = at + 1;
    return true;
}

static bool is_named(const struct conversion *conversion, const char *name)
{
    return strlen(name) == conversion->name_size &&
           strncmp(name, conversion->name, conversion->name_size) == 0;
}

static bool is_variable(const struct conversion *conversion)
{
    return strncmp(conversion->name, "ENV_", 4) == 0 &&
           text_variable_length(conversion->name + 4) > 0;
}

enum number_use expand_number_use(const char *value)
{
    enum number_use use = NUMBER_UNUSED;
    struct conversion conversion;

    for (; (value = strchr(value, '%')); value += value[1] == '%' ? 2 : 1) {
        if (!parse_conversion(value, &conversion) || !is_named(&conversion, "process_num"))
            continue;
        if (conversion.width > 1)
            return NUMBER_PADDED;
        use = NUMBER_PLAIN;
    }
    return use;
}

bool expand_is_variable(const char *value)
{
    struct conversion conversion;

    return parse_conversion(value, &conversion) && is_variable(&conversion) && !*conversion.end;
}

static void add_mark(struct expansion *expansion, const char *name, const char *fallback)
{
    buf_printf(&expansion->text, "%c%s%s%s%c", MARK_WHOLE, name, fallback ? ":-" : "",
               fallback ? fallback : "", MARK_END);
}

static bool follows_user(const char *name)
{
    return strcmp(name, "HOME") == 0 || strcmp(name, "USER") == 0 || strcmp(name, "LOGNAME") == 0;
}

/* A variable of supervisord's own environment. */
static void add_inherited(struct expansion *expansion, const char *name)
{
    const struct entry *entry = expansion->entry;
    const char *value = getenv(name);
    enum moment moment = expansion->moment;

    if (value && strpbrk(value, MARKS))
        value = nullptr;
    /* At the start it would be that of the child's user. */
    if (moment == AT_START && value && expansion->scope->changes_user && follows_user(name))
        moment = AT_IMPORT;

    if (moment == AT_START || (moment == AT_LOAD && value)) {
        add_mark(expansion, name, nullptr);
    } else if (value) {
        writer_note(expansion->writer, entry->place, "`%s` is fixed at the value that $%s has now",
                    entry->key, name);
        buf_puts(&expansion->text, value);
    } else {
        const char *fallback = expansion->fallback
                                   ? expansion->fallback
                                   : writer_format(expansion->writer, "%s-is-not-set", name);

        writer_note(expansion->writer, entry->place, "$%s is not set, so `%s` takes `%s` for it%s",
                    name, entry->key, fallback, moment == AT_LOAD ? " until it is" : "");
        if (moment == AT_LOAD)
            add_mark(expansion, name, fallback);
        else
            buf_puts(&expansion->text, fallback);
    }
}

/* The value that the file itself gives a variable. Marks in it stand for outer variables. */
static void add_defined(struct expansion *expansion, const char *value,
                        const struct variable *outer)
{
    while (*value && expansion->text.len <= IMPORT_MAX_VALUE) {
        if (*value != MARK_WHOLE) {
            buf_putc(&expansion->text, *value++);
            continue;
        }
        const char *name =
            writer_copy(expansion->writer, value + 1, text_variable_length(value + 1));
        const char *inner = variable_value(outer, name);

        if (inner)
            add_defined(expansion, inner, nullptr);
        else
            add_inherited(expansion, name);
        value = strchrnul(value, MARK_END);
        value += *value != '\0';
    }
}

static void add_variable(struct expansion *expansion, const char *name)
{
    const char *own = variable_value(expansion->scope->own, name);
    const char *value = own ? own : variable_value(expansion->scope->shared, name);

    if (!value)
        add_inherited(expansion, name);
    else if (expansion->moment == AT_START && strchr(value, MARK_WHOLE))
        add_mark(expansion, name, nullptr);
    else
        add_defined(expansion, value, own ? expansion->scope->shared : nullptr);
}

/* A container's name is new at each start, and its runtime puts it in $HOSTNAME. */
static void add_host(struct expansion *expansion)
{
    struct utsname host = {};

    uname(&host);
    writer_note(expansion->writer, expansion->entry->place, "the host's name in `%s` is %s`%s`",
                expansion->entry->key, expansion->moment == AT_IMPORT ? "" : "$HOSTNAME, or else ",
                host.nodename);
    if (expansion->moment == AT_IMPORT)
        buf_puts(&expansion->text, host.nodename);
    else
        add_mark(expansion, "HOSTNAME", host.nodename);
}

static void add_number(struct expansion *expansion, const struct conversion *conversion,
                       int64_t number)
{
    buf_printf(&expansion->text, conversion->padding == '0' ? "%0*" PRId64 : "%*" PRId64,
               conversion->width, number);
}

static bool add_text(struct expansion *expansion, const struct conversion *conversion)
{
    const struct scope *scope = expansion->scope;

    if (scope->program && is_named(conversion, "program_name"))
        buf_puts(&expansion->text, scope->program);
    else if (scope->program && is_named(conversion, "group_name"))
        buf_puts(&expansion->text, scope->group);
    else if (is_named(conversion, "here"))
        buf_puts(&expansion->text, expansion->entry->place.folder);
    else if (is_named(conversion, "host_node_name"))
        add_host(expansion);
    else if (is_variable(conversion))
        add_variable(expansion,
                     writer_copy(scope->writer, conversion->name + 4, conversion->name_size - 4));
    else
        return false;
    return true;
}

static bool add_conversion(struct expansion *expansion, const struct conversion *conversion)
{
    const struct scope *scope = expansion->scope;
    bool own_number = is_named(conversion, "process_num");

    if (!scope->program || (!own_number && !is_named(conversion, "numprocs")))
        return conversion->type == 's' && conversion->width == 0 && add_text(expansion, conversion);
    if (own_number && scope->instances && expansion->moment == AT_START) {
        for (int i = 1; i < conversion->width; i++)
            buf_putc(&expansion->text, conversion->padding);
        add_mark(expansion, "SUPERVISED_INSTANCE", nullptr);
    } else {
        add_number(expansion, conversion, own_number ? scope->number : scope->count);
    }
    return true;
}

const char *expand(const struct scope *scope, const struct entry *entry, enum moment moment,
                   const char *fallback)
{
    struct expansion expansion = { scope, scope->writer, entry, moment, fallback, {} };
    struct conversion conversion;
    bool stray = false;

    for (const char *at = entry->value; *at;) {
        /* Past the limit the value is of no use, and only must not grow without bound. */
        bool wanted = expansion.text.len <= IMPORT_MAX_VALUE;

        if (at[0] == '%' && at[1] == '%') {
            buf_putc(&expansion.text, '%');
            at += 2;
        } else if (wanted && parse_conversion(at, &conversion) &&
                   add_conversion(&expansion, &conversion)) {
            at = conversion.end;
        } else {
            stray |= wanted && *at == '%';
            buf_putc(&expansion.text, *at++);
        }
    }
    if (stray)
        writer_note(scope->writer, entry->place,
                    "`%s` has a `%%` that is no expansion of supervisord's; it stays as typed",
                    entry->key);
    const char *text = writer_keep(scope->writer, &expansion.text);

    buf_free(&expansion.text);
    return text;
}

static const char *current_folder(const struct scope *scope, const struct entry *entry)
{
    AUTO_FREE char *current = realpath(".", nullptr);

    writer_note(scope->writer, entry->place,
                "`%s` is relative to where supervisord is started, taken to be the current folder",
                entry->key);
    return writer_format(scope->writer, "%s", current && !strpbrk(current, MARKS) ? current : ".");
}

const char *expand_path(const struct scope *scope, const struct entry *entry, const char *path)
{
    if (path[0] == '/' || path[0] == MARK_WHOLE)
        return path;
    if (path[0] == '~' && (path[1] == '/' || path[1] == '\0')) {
        struct entry home = { .place = entry->place, .key = entry->key, .value = "%(ENV_HOME)s" };
        struct scope outermost = { .writer = scope->writer };

        return writer_format(scope->writer, "%s%s", expand(&outermost, &home, AT_LOAD, nullptr),
                             path + 1);
    }
    const char *folder = scope->directory ? scope->directory : current_folder(scope, entry);

    if (strcmp(path, ".") == 0)
        return folder;
    return writer_format(scope->writer, "%s/%s", folder, path + (strncmp(path, "./", 2) ? 0 : 2));
}

bool expand_bool(const struct scope *scope, const struct entry *entry, bool fallback)
{
    AUTO_BUF struct buf why = {};
    bool value = fallback;

    if (entry &&
        value_bool(expand(scope, entry, AT_IMPORT, fallback ? "true" : "false"), &value, &why) < 0)
        entry_leave_out(scope->writer, entry, buf_str(&why));
    return value;
}

int64_t expand_integer(const struct scope *scope, const struct entry *entry, int64_t min,
                       int64_t max, int64_t fallback)
{
    AUTO_BUF struct buf why = {};
    int64_t value = fallback;

    if (!entry)
        return fallback;
    const char *spelt = writer_format(scope->writer, "%" PRId64, fallback);

    if (value_integer(expand(scope, entry, AT_IMPORT, spelt), min, max, &value, &why) < 0)
        entry_leave_out(scope->writer, entry, buf_str(&why));
    return value;
}
