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

/* The struct in which a node keeps this key, or nullptr if it has no say in the comparison. */
static const void *home_of(const struct spec *spec, const struct key *key)
{
    static const struct quota no_quota = { UNLIMITED, UNLIMITED, UNLIMITED };

    switch (key->home) {
    case HOME_GROUP:
        return spec->kind == KIND_GROUP && key_id(key) != KEY_INSTANCES ? spec : nullptr;
    case HOME_MEMBER:
        return spec;
    case HOME_CHILD:
        return spec->kind == KIND_CHILD ? spec : nullptr;
    case HOME_SETTINGS:
        return spec->settings;
    case HOME_QUOTA:
        return spec->quota ? spec->quota : &no_quota;
    default:
        return nullptr;
    }
}

/* What comes through a pipe of its own can be sent anywhere. Any other descriptor is for life. */
static enum spec_change redirection(const struct spec *child, const struct destination *old)
{
    bool piped = old->kind == DESTINATION_CONSOLE || old->kind == DESTINATION_FILE;

    return piped || child->foreground ? SPEC_UPDATED : SPEC_RESTART;
}

/* Whether the process has to be started in a certain way for this gate, which may be nullptr. */
static bool shapes_the_run(const struct check *gate)
{
    return gate &&
           (gate->kind == CHECK_NOTIFY || gate->kind == CHECK_FD || gate->kind == CHECK_EXIT);
}

/* What it takes to change a key that differs. */
static enum spec_change cost(const struct key *key, const struct spec *old, const struct spec *new)
{
    if (new->kind == KIND_GROUP)
        return SPEC_UPDATED;
    switch (key_id(key)) {
    case KEY_STDOUT:
        return redirection(old, &old->settings->out);
    case KEY_STDERR:
        return redirection(old, &old->settings->err);
    case KEY_READY:
        return shapes_the_run(new->ready) ? SPEC_RESTART : SPEC_NEW_GATE;
    default:
        return key->restarts ? SPEC_RESTART : SPEC_UPDATED;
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
        if (key_id(row) == KEY_COMMAND && new->command && new->command->form == COMMAND_SHELL)
            continue;

        enum spec_change needed = cost(row, old, new);
        if (needed <= change)
            continue;
        change = needed;
        if (key)
            *key = row->name;
    }
    return change;
}
