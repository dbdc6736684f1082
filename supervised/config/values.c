/* The value of one key, parsed into its field. */
#include "config/loader.h"

#include "common/text.h"
#include "common/value.h"
#include "config/address.h"
#include "config/dotenv.h"
#include "config/files.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

static int no_memory(struct loader *loader)
{
    return buf_fail(&loader->why, -ENOMEM, "out of memory");
}

/* Stores a pointer to what has just been allocated. */
static int store(struct loader *loader, void *field, const void *value)
{
    if (!value)
        return no_memory(loader);
    *(const void **)field = value;
    return 0;
}

static void store_number(const struct slot *slot, uint64_t number)
{
    if (slot->key->size == sizeof(uint8_t))
        *(uint8_t *)slot->field = (uint8_t)number;
    else if (slot->key->size == sizeof(uint16_t))
        *(uint16_t *)slot->field = (uint16_t)number;
    else if (slot->key->size == sizeof(uint32_t))
        *(uint32_t *)slot->field = (uint32_t)number;
    else
        *(uint64_t *)slot->field = number;
}

static bool is_endless(const char *text)
{
    return value_is(text, "never") || value_is(text, "unlimited") || value_is(text, "infinity") ||
           value_is(text, "max");
}

static int read_keyword(const struct key *key, const char *text, int64_t *out, struct buf *why)
{
    AUTO_BUF struct buf ignored = {};
    int index = 0;
    bool yes;

    if (key_id(key) == KEY_CGROUP && value_bool(text, &yes, &ignored) == 0)
        text = yes ? "yes" : "no";
    int error = value_keyword(text, key->keywords, &index, why);
    *out = index;
    return error;
}

static int read_number(struct loader *loader, const struct key *key, const char *text, int64_t *out)
{
    struct buf *why = &loader->why;
    bool flag = false;
    int signal = 0;
    unsigned bits = 0;
    int error;

    switch (key->type) {
    case TYPE_KEYWORD:
        return read_keyword(key, text, out, why);
    case TYPE_INTEGER:
        return value_integer(text, key->min, key->max, out, why);
    case TYPE_CPU:
        return value_cpu(text, (uint64_t *)out, why);
    case TYPE_DURATION:
        error = value_duration(text, out, why);
        if (!error && *out < key->min * MSEC)
            return buf_fail(why, -EINVAL, "it must be at least %dms", key->min);
        return error;
    case TYPE_SIZE:
        error = value_size(text, (uint64_t *)out, why);
        return error || *out ? error : buf_fail(why, -EINVAL, "it must be more than 0");
    case TYPE_BOOL:
        error = value_bool(text, &flag, why);
        *out = flag;
        return error;
    case TYPE_SIGNAL:
        error = value_signal(text, &signal, why);
        *out = signal;
        return error;
    default:
        error = key->type == TYPE_MODE ? value_mode(text, &bits, why)
                                       : accounts_gid(&loader->accounts, text, &bits, why);
        *out = bits;
        return error;
    }
}

static int parse_number(struct loader *loader, const char *text, const struct slot *slot)
{
    bool duration = slot->key->type == TYPE_DURATION;
    int64_t number = duration ? NEVER : -1;
    int error = 0;

    if (!slot->key->endless || !is_endless(text))
        error = read_number(loader, slot->key, text, &number);
    if (!error)
        store_number(slot, (uint64_t)number);
    else if (slot->key->endless)
        buf_printf(&loader->why, "; for no limit, write `%s`", duration ? "never" : "unlimited");
    return error;
}

static int parse_path(struct loader *loader, const char *text, const struct slot *slot, void *field)
{
    AUTO_BUF struct buf path = {};

    if (*text == '~')
        return buf_fail(&loader->why, -EINVAL, "`~` is not expanded; write the whole path");
    path_resolve(&path, slot->folder, text);
    if (path.len >= PATH_MAX)
        return buf_fail(&loader->why, -EINVAL, "the path is longer than %d bytes", PATH_MAX - 1);
    return store(loader, field, path.failed ? nullptr : piece_text(slot->pieces, buf_str(&path)));
}

/* Whether a word was meant as a keyword, ours or another supervisor's, and not as a file. */
static bool is_no_file(const char *text)
{
    static const char *const words[] = { "console", "inherit", "null",  "stdout",
                                         "stderr",  "syslog",  "false", "journal" };
    struct suggestion suggestion = { .word = text };

    if (strpbrk(text, "/."))
        return false;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        text_suggest(&suggestion, words[i]);
    return suggestion.best || value_is(text, "none") || value_is(text, "auto") ||
           value_is(text, "no") || value_is(text, "off") || value_is(text, "yes") ||
           value_is(text, "true") || strchr("&|>-", *text);
}

static int parse_destination(struct loader *loader, const char *text, const struct slot *slot)
{
    static const char *const kinds[] = { "console", "inherit", "null", "stdout" };
    bool is_stderr = key_id(slot->key) == KEY_STDERR;
    struct destination *destination = slot->field;
    struct destination parsed = { .kind = DESTINATION_FILE };

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (value_is(text, kinds[i]) && (is_stderr || i != DESTINATION_STDOUT))
            parsed.kind = (enum destination_kind)i;
    if (strcmp(text, "/dev/null") == 0)
        parsed.kind = DESTINATION_NULL;
    if (parsed.kind == DESTINATION_FILE && is_no_file(text))
        return buf_fail(&loader->why, -EINVAL,
                        "`%.80s` is not %sconsole, inherit or null; for a file, write ./%.80s",
                        text, is_stderr ? "stdout, " : "", text);
    if (parsed.kind == DESTINATION_FILE && text[strlen(text) - 1] == '/')
        return buf_fail(&loader->why, -EINVAL, "this is a folder; name a file in it");

    int error = parsed.kind == DESTINATION_FILE ? parse_path(loader, text, slot, &parsed.path) : 0;
    if (!error)
        *destination = parsed;
    return error;
}

static int parse_codes(struct loader *loader, char *text, const struct slot *slot)
{
    static const uint8_t only_zero[SUCCESS_CODES_SIZE] = { 1 };
    uint8_t codes[SUCCESS_CODES_SIZE] = {};
    char *rest;
    char *word = strtok_r(text, ", \t", &rest);

    if (!word)
        return buf_fail(&loader->why, -EINVAL, "expected exit codes, as in 0, 2");
    for (; word; word = strtok_r(nullptr, ", \t", &rest)) {
        char *dash = strchr(word + 1, '-');
        int64_t first, last;

        if (dash)
            *dash = '\0';
        if (value_integer(word, 0, UINT8_MAX, &first, &loader->why) < 0 ||
            value_integer(dash ? dash + 1 : word, first, UINT8_MAX, &last, &loader->why) < 0)
            return -EINVAL;
        for (; first <= last; first++)
            codes[first / 8] |= 1U << first % 8;
    }
    if (memcmp(codes, only_zero, sizeof(codes)) == 0)
        return 0;

    uint8_t *copy = piece_new(slot->pieces, sizeof(codes));
    return store(loader, slot->field, copy ? memcpy(copy, codes, sizeof(codes)) : nullptr);
}

static int read_rlimit(int resource, const char *text, rlim_t *out, struct buf *why)
{
    uint64_t amount = RLIM_INFINITY;
    nsec_t duration = 0;
    int error = 0;

    if (!is_endless(text) && resource == RLIMIT_CPU) {
        error = value_duration(text, &duration, why);
        amount = (uint64_t)((duration + SEC - 1) / SEC);
    } else if (!is_endless(text)) {
        error = value_size(text, &amount, why);
    }
    *out = amount;
    return error;
}

static int parse_rlimit(struct loader *loader, char *text, const struct slot *slot)
{
    char *rest;
    const char *name = strtok_r(text, " \t=:", &rest);
    const char *soft = name ? strtok_r(nullptr, " \t=:", &rest) : nullptr;
    const char *hard = soft ? strtok_r(nullptr, " \t:", &rest) : nullptr;
    struct limit limit;

    if (!soft || (hard && strtok_r(nullptr, " \t", &rest)))
        return buf_fail(&loader->why, -EINVAL,
                        "expected a name and a limit, as in `nofile 4096` or `nofile 1024:4096`");
    name += strncasecmp(name, "RLIMIT_", 7) == 0 ? 7 : 0;
    if (value_keyword(name, spec_rlimit_names, &limit.resource, &loader->why) < 0 ||
        read_rlimit(limit.resource, soft, &limit.value.rlim_cur, &loader->why) < 0 ||
        read_rlimit(limit.resource, hard ? hard : soft, &limit.value.rlim_max, &loader->why) < 0)
        return -EINVAL;
    if (limit.value.rlim_cur > limit.value.rlim_max)
        return buf_fail(&loader->why, -EINVAL, "the soft limit is above the hard one");

    struct limit *copy = piece_new(slot->pieces, sizeof(limit));
    return store(loader, slot->field, copy ? memcpy(copy, &limit, sizeof(limit)) : nullptr);
}

static int add_entry(void *out, const char *entry, size_t, struct buf *)
{
    buf_puts(out, entry);
    return 0;
}

/* Quotes that change nothing are dropped, so that a reload sees no difference in them. */
static int parse_env(struct loader *loader, const char *text, const struct slot *slot)
{
    struct buf *bare = &loader->scratch;
    AUTO_BUF struct buf again = {};
    AUTO_BUF struct buf ignored = {};
    struct assigner assigner = { .assign = add_entry, .context = bare };
    int error = dotenv_assign(text, &assigner, &loader->why);

    if (error)
        return error;
    assigner.context = &again;
    if (!strchr(text, '$') && strcmp(text, buf_str(bare)) != 0 &&
        dotenv_assign(buf_str(bare), &assigner, &ignored) == 0 &&
        strcmp(buf_str(bare), buf_str(&again)) == 0)
        text = buf_str(bare);
    return store(loader, slot->field, piece_text(slot->pieces, text));
}

static int parse_env_file(struct loader *loader, const char *text, const struct slot *slot)
{
    int error = words_value(text, nullptr, &loader->scratch, &loader->why);

    if (error)
        return error;
    if (!strchr(text, '$') && !strpbrk(buf_str(&loader->scratch), "$\\\"'"))
        text = buf_str(&loader->scratch);

    struct env_file *file = piece_new(slot->pieces, sizeof(*file));
    if (!file || !(file->text = piece_text(slot->pieces, text)))
        return no_memory(loader);
    if (*text != '/' && slot->folder && !(file->folder = piece_text(slot->pieces, slot->folder)))
        return no_memory(loader);
    return store(loader, slot->field, file);
}

int values_expand(struct loader *loader, const char *text)
{
    const struct variables daemon = variables_of(environ);

    buf_clear(&loader->scratch);
    int error = words_value(text, &daemon, &loader->scratch, &loader->why);
    if (!error && loader->scratch.len == 0)
        return buf_fail(&loader->why, -EINVAL, "the value is empty");
    return error;
}

static int parse_expanded(struct loader *loader, char *text, const char *typed,
                          const struct slot *slot)
{
    switch (slot->key->type) {
    case TYPE_ACCOUNT:
        return accounts_find(
            &loader->accounts, key_id(slot->key) == KEY_USER ? ACCOUNT_USER : ACCOUNT_GROUP, text,
            strchr(typed, '$') ? typed : text, slot->pieces, slot->field, &loader->why);
    case TYPE_PATH:
        return parse_path(loader, text, slot, slot->field);
    case TYPE_DESTINATION:
        return parse_destination(loader, text, slot);
    case TYPE_CODES:
        return parse_codes(loader, text, slot);
    case TYPE_RLIMIT:
        return parse_rlimit(loader, text, slot);
    case TYPE_LISTEN:
        return address_parse_listen(text, slot->folder, slot->pieces, slot->field, &loader->why);
    case TYPE_INCLUDE:
        return 0;
    default:
        return parse_number(loader, text, slot);
    }
}

static int parse_now(struct loader *loader, const char *text, const struct slot *slot)
{
    int error = values_expand(loader, text);

    if (error)
        return error;
    loader->expanded += loader->scratch.len;
    error = parse_expanded(loader, (char *)buf_str(&loader->scratch), text, slot);
    if (error != -EINVAL || !strchr(text, '$'))
        return error;

    /* The parser's own words would show what the variable holds. */
    buf_clear(&loader->why);
    return buf_fail(&loader->why, error, "`%.80s` does not expand to a valid `%s`", text,
                    slot->key->name);
}

int values_parse(struct loader *loader, const struct entry *entry, const struct slot *slot)
{
    buf_clear(&loader->why);
    buf_clear(&loader->scratch);
    if (!entry->is_argv && !*entry->text)
        return buf_fail(&loader->why, -EINVAL, "the value is empty; give one, or remove the key");

    switch (slot->key->type) {
    case TYPE_COMMAND:
    case TYPE_SHELL:
        return commands_parse(loader, entry, slot);
    case TYPE_CHECK:
        return commands_parse_check(loader, entry->text, slot);
    case TYPE_ENV:
        return parse_env(loader, entry->text, slot);
    case TYPE_ENV_FILE:
        return parse_env_file(loader, entry->text, slot);
    default:
        return parse_now(loader, entry->text, slot);
    }
}
