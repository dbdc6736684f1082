#include "spec/build.h"
#include "spec/keys.h"

#include <string.h>

/* Compares two values that are both there. */
typedef bool same_fn(const void *a, const void *b);

static bool same(same_fn *compare, const void *a, const void *b)
{
    return a == b || (a && b && compare(a, b));
}

static bool same_list(same_fn *compare, const void *const *a, const void *const *b)
{
    if (a == b || !a || !b)
        return a == b;
    for (; *a && *b; a++, b++)
        if (!same(compare, *a, *b))
            return false;
    return *a == *b;
}

static bool same_text(const void *a, const void *b)
{
    return strcmp(a, b) == 0;
}

static bool same_codes(const void *a, const void *b)
{
    return memcmp(a, b, SUCCESS_CODES_SIZE) == 0;
}

static bool same_command(const void *left, const void *right)
{
    const struct command *a = left, *b = right;

    if (a->form != b->form || !same(same_text, a->folder, b->folder))
        return false;
    if (a->form == COMMAND_ARGV)
        return same_list(same_text, (const void *const *)a->argv, (const void *const *)b->argv);
    return same_text(a->text, b->text);
}

static bool same_check(const void *left, const void *right)
{
    const struct check *a = left, *b = right;

    return a->kind == b->kind && same(same_text, a->text, b->text) &&
           same(same_text, a->folder, b->folder) && same(same_command, a->command, b->command);
}

static bool same_identity(const void *left, const void *right)
{
    const struct identity *a = left, *b = right;

    return a->uid == b->uid && a->gid == b->gid && same(same_text, a->name, b->name) &&
           same(same_text, a->home, b->home) && a->group_count == b->group_count &&
           (!a->group_count || !memcmp(a->groups, b->groups, a->group_count * sizeof(gid_t)));
}

static bool same_env_file(const void *left, const void *right)
{
    const struct env_file *a = left, *b = right;

    return same_text(a->text, b->text) && same(same_text, a->folder, b->folder);
}

static bool same_limit(const void *left, const void *right)
{
    const struct limit *a = left, *b = right;

    return a->resource == b->resource && a->value.rlim_cur == b->value.rlim_cur &&
           a->value.rlim_max == b->value.rlim_max;
}

static bool same_address(const void *left, const void *right)
{
    const struct address *a = left, *b = right;

    return same_text(a->text, b->text);
}

static bool same_destination(const struct destination *a, const struct destination *b)
{
    return a->kind == b->kind && same(same_text, a->path, b->path);
}

/* Compares one key's field in two structs of its home. */
static bool same_field(const struct key *key, const void *old_home, const void *new_home)
{
    static same_fn *const comparers[] = {
        [TYPE_ACCOUNT] = same_identity,  [TYPE_PATH] = same_text,     [TYPE_CODES] = same_codes,
        [TYPE_COMMAND] = same_command,   [TYPE_SHELL] = same_command, [TYPE_CHECK] = same_check,
        [TYPE_ENV_FILE] = same_env_file, [TYPE_ENV] = same_text,      [TYPE_RLIMIT] = same_limit,
        [TYPE_LISTEN] = same_address,
    };
    const void *a = (const char *)old_home + key->offset;
    const void *b = (const char *)new_home + key->offset;

    if (key->type == TYPE_DESTINATION)
        return same_destination(a, b);
    if (!comparers[key->type])
        return memcmp(a, b, key->size) == 0;

    const void *old = *(const void *const *)a;
    const void *new = *(const void *const *)b;
    return key_repeats(key) ? same_list(comparers[key->type], old, new)
                            : same(comparers[key->type], old, new);
}

/* Most nodes differ in nothing, and a reload asks about every one of them. */
static bool same_numbers(const struct settings *a, const struct settings *b)
{
    return memcmp(a, b, offsetof(struct settings, out)) == 0;
}

bool settings_equal(const struct settings *a, const struct settings *b)
{
    if (a == b)
        return true;
    if (!same_numbers(a, b))
        return false;
    for (const struct key *key = key_table; key < key_table + KEY_COUNT; key++)
        if (key->home == HOME_SETTINGS && key->offset >= offsetof(struct settings, out) &&
            !same_field(key, a, b))
            return false;
    return true;
}

/* The struct in which a node keeps this key, or NULL if it has no say in the comparison. */
static const void *home_of(const struct spec *spec, const struct key *key)
{
    static const struct quota no_quota = { UNLIMITED, UNLIMITED, UNLIMITED };

    switch (key->home) {
    case HOME_GROUP:
        return spec->kind == KIND_GROUP && key_id(key) != KEY_INSTANCES ? spec : NULL;
    case HOME_MEMBER:
        return spec;
    case HOME_CHILD:
        return spec->kind == KIND_CHILD ? spec : NULL;
    case HOME_SETTINGS:
        return spec->settings;
    case HOME_QUOTA:
        return spec->quota ? spec->quota : &no_quota;
    default:
        return NULL;
    }
}

/* The console and a file look alike to the process: each is a pipe of its own. */
static bool same_descriptor(const struct destination *a, const struct destination *b)
{
    return (a->kind == DESTINATION_FILE ? DESTINATION_CONSOLE : a->kind) ==
           (b->kind == DESTINATION_FILE ? DESTINATION_CONSOLE : b->kind);
}

static bool needs_restart(const struct key *key, const struct spec *old, const struct spec *new)
{
    switch (key_id(key)) {
    case KEY_STDOUT:
        return !same_descriptor(&old->settings->out, &new->settings->out);
    case KEY_STDERR:
        return !same_descriptor(&old->settings->err, &new->settings->err);
    default:
        return key->restarts;
    }
}

enum spec_change spec_compare(const struct spec *old, const struct spec *new, const char **key)
{
    enum spec_change change = SPEC_SAME;
    bool same_settings = settings_equal(old->settings, new->settings);

    for (const struct key *row = key_table; row < key_table + KEY_COUNT; row++) {
        if (row->home == HOME_SETTINGS && same_settings)
            continue;

        const void *before = home_of(old, row);
        const void *after = home_of(new, row);
        if (before == after || same_field(row, before, after))
            continue;
        if (key_id(row) == KEY_COMMAND && new->command &&new->command->form == COMMAND_SHELL)
            continue;

        bool restart = new->kind == KIND_CHILD &&needs_restart(row, old, new);
        if (key && (restart || change == SPEC_SAME))
            *key = row->name;
        if (restart)
            return SPEC_RESTART;
        change = SPEC_UPDATED;
    }
    return change;
}
