/* One section, turned into a spec. */
#include "config/loader.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

struct draft {
    struct loader *loader;
    struct section *section;
    struct spec *node;         /* takes the keys of a member or a child: perhaps the instance */
    struct spec *group;        /* takes the keys of a group; nullptr for a plain child */
    struct settings *settings; /* nullptr until a key overrides what is inherited */
    const struct entry *entries;
    uint32_t counts[KEY_COUNT];
    uint64_t seen;
    const void **ends[TYPE_INCLUDE - TYPE_ENV]; /* of each list, once it is made */
};

static_assert(KEY_COUNT <= 64, "each key has a bit in `seen`");

static bool has(const struct draft *draft, enum key_id key)
{
    return draft->counts[key] > 0;
}

static uint32_t line_of(const struct draft *draft, enum key_id key)
{
    return section_line(draft->loader, draft->section, key);
}

/* Where a key belongs, if not here; or nullptr. */
static const char *proper_place(const struct draft *draft, const struct key *key)
{
    enum section_kind kind = draft->section->kind;

    if (key_id(key) == KEY_INSTANCES)
        return kind == SECTION_CHILD ? nullptr : "a child";
    switch (key->home) {
    case HOME_GROUP:
        return draft->group ? nullptr : "a group, [supervisor] or a child with `instances`";
    case HOME_MEMBER:
        return kind != SECTION_SUPERVISOR ? nullptr : "a group or a child, and is not inherited";
    case HOME_CHILD:
        return kind == SECTION_CHILD ? nullptr : "a child, and is not inherited";
    case HOME_GLOBALS:
        return kind == SECTION_SUPERVISOR ? nullptr : "[supervisor]";
    default:
        return nullptr;
    }
}

/* The struct that holds a key's field, made if need be, and the owner of its memory. */
static void *find_home(struct draft *draft, const struct key *key, struct piece ***pieces)
{
    struct spec *node = draft->node;

    *pieces = &node->pieces;
    switch (key->home) {
    case HOME_GLOBALS:
        *pieces = &draft->loader->pieces;
        return &draft->loader->globals;
    case HOME_SETTINGS:
        if (!draft->settings && !(draft->settings = settings_derive(node->settings)))
            return nullptr;
        *pieces = &draft->settings->pieces;
        return draft->settings;
    case HOME_QUOTA:
        if (!node->quota && (node->quota = piece_new(*pieces, sizeof(struct quota))))
            *(struct quota *)node->quota = (struct quota){ UNLIMITED, UNLIMITED, UNLIMITED };
        return (struct quota *)node->quota;
    default:
        return draft->group && (key->home == HOME_GROUP || key_id(key) == KEY_AUTOSTART)
                   ? draft->group
                   : node;
    }
}

/* The place for the next element of a list, which begins with what is inherited. */
static const void **next_element(struct draft *draft, const struct slot *slot)
{
    const void ***end = &draft->ends[slot->key->type - TYPE_ENV];
    const void ***list = slot->field;
    size_t inherited = 0;

    if (*end)
        return *end += **end != nullptr;
    while (*list && (*list)[inherited])
        inherited++;

    size_t size = (inherited + draft->counts[key_id(slot->key)] + 1) * sizeof(void *);
    const void **longer = piece_new(slot->pieces, size);
    if (!longer)
        return nullptr;
    if (inherited)
        memcpy(longer, *list, inherited * sizeof(void *));
    draft->loader->expanded += size;
    *list = longer;
    return *end = longer + inherited;
}

static bool is_repeated(struct draft *draft, const struct entry *entry)
{
    const struct key *key = &key_table[entry->key];
    bool seen = draft->seen >> entry->key & 1;

    draft->seen |= 1ULL << entry->key;
    if (!seen || key_repeats(key))
        return false;
    if (entry->line)
        section_error(draft->loader, draft->section, entry->line,
                      "`%s` is repeated from line %u; keep one", key->name,
                      line_of(draft, entry->key));
    else
        section_error(draft->loader, draft->section, 0, "`%s` is repeated; keep one", key->name);
    return true;
}

static void report_missing(const struct draft *draft, const struct entry *entry,
                           const struct identity *account)
{
    struct loader *loader = draft->loader;

    if (account->missing && loader->needs_accounts)
        problems_error(&loader->problems, draft->section->origin, entry->line,
                       "%s; create it, or give a number", account->missing);
    else if (account->missing)
        problems_warn(&loader->problems, draft->section->origin, entry->line,
                      "%s; a start that needs it fails until it exists", account->missing);
}

static void apply(struct draft *draft, const struct entry *entry)
{
    struct loader *loader = draft->loader;
    const struct key *key = &key_table[entry->key];
    const char *place = proper_place(draft, key);
    struct slot slot = { .key = key, .folder = draft->section->origin->folder };

    if (place) {
        section_error(loader, draft->section, entry->line, "`%s` belongs in %s", key->name, place);
        return;
    }
    if (is_repeated(draft, entry))
        return;

    char *home = find_home(draft, key, &slot.pieces);
    slot.field = home ? home + key->offset : nullptr;
    if (home && key_repeats(key) && key->type != TYPE_INCLUDE)
        slot.field = next_element(draft, &slot);
    loader_need(loader, slot.field);
    if (!slot.field)
        return;
    if (values_parse(loader, entry, &slot) < 0)
        section_error(loader, draft->section, entry->line, "%s: %s", key->name,
                      buf_str(&loader->why));
    else if (key->type == TYPE_ACCOUNT)
        report_missing(draft, entry, *(const struct identity **)slot.field);
}

/* Neighbours that set the same keys, as in a generated file, share one copy. */
static void settle_settings(struct draft *draft)
{
    struct loader *loader = draft->loader;
    struct settings *own = draft->settings;

    if (!own)
        return;
    if (!accounts_settle(own))
        loader_need(loader, nullptr);
    if (!loader->previous || loader->previous->parent != own->parent ||
        !settings_equal(loader->previous, own)) {
        settings_unref(loader->previous);
        loader->previous = settings_ref(own);
    }
    settings_unref(draft->node->settings);
    draft->node->settings = settings_ref(loader->previous);
    settings_unref(own);
}

static void settle_policy(struct draft *draft)
{
    struct spec *node = draft->node;
    bool one_shot = node->kind == KIND_CHILD && node->ready && node->ready->kind == CHECK_EXIT;

    draft->section->sets_policy = has(draft, KEY_RESTART) || has(draft, KEY_ESSENTIAL);
    if (!has(draft, KEY_RESTART) && (node->essential || one_shot))
        node->restart = node->essential ? RESTART_TEMPORARY : RESTART_TRANSIENT;
    if (node->essential && node->restart == RESTART_PERMANENT && !draft->section->damaged)
        section_error(draft->loader, draft->section, line_of(draft, KEY_RESTART),
                      "a permanent member never ends, so it cannot be `essential`; make `restart` "
                      "transient or temporary");
}

static void check_child(struct draft *draft)
{
    struct loader *loader = draft->loader;
    struct section *section = draft->section;
    const struct spec *child = draft->node;
    const struct identity *identity = child->settings->identity;
    bool damaged = section->damaged;

    if (has(draft, KEY_COMMAND) && has(draft, KEY_SHELL))
        section_error(loader, section, line_of(draft, KEY_SHELL),
                      "`shell` and `command` exclude each other; keep one");
    if (!child->command && !damaged)
        section_error(loader, section, section->line, "`%s` has no `command` or `shell`",
                      section->name);
    if (identity && identity->gid == NO_GROUP && !identity->missing && !damaged)
        section_error(loader, section, line_of(draft, KEY_USER),
                      "the `user` of `%s` has no passwd entry to take a group from; set `group`",
                      section->name);
    if (child->ready && child->ready->kind == CHECK_EXIT && child->health)
        section_error(loader, section, line_of(draft, KEY_HEALTH),
                      "`health` begins once a child is ready, and with `ready = exit` it is gone "
                      "by then; use `ready-timeout`");
    if (child->ready && child->ready->kind == CHECK_FD &&
        (uint32_t)child->ready->fd < 3 + draft->counts[KEY_LISTEN])
        section_error(loader, section, line_of(draft, KEY_READY),
                      "ready: descriptor %d is taken by `listen`; use %u or higher",
                      child->ready->fd, 3 + draft->counts[KEY_LISTEN]);
}

/* The group is an ordinary one that holds the instances, so it is essential if they are. */
static void settle_instances(struct draft *draft)
{
    struct spec *group = draft->group;
    size_t depth = 1;
    int suffix = snprintf(nullptr, 0, "/%u", group->instances ? group->instances - 1 : 0);

    group->essential = group->instance->essential;
    group->restart = group->essential ? RESTART_TEMPORARY : RESTART_PERMANENT;
    for (const char *at = group->name; *at; at++)
        depth += *at == '/';
    if (depth >= MAX_DEPTH)
        section_error(draft->loader, draft->section, line_of(draft, KEY_INSTANCES),
                      "its instances would be nested deeper than the limit of %d", MAX_DEPTH);
    if (strlen(group->name) + (size_t)suffix > MAX_NAME)
        section_error(draft->loader, draft->section, line_of(draft, KEY_INSTANCES),
                      "its instances' names would be longer than the limit of %d bytes", MAX_NAME);
}

static void count_nodes(const struct draft *draft)
{
    struct loader *loader = draft->loader;
    bool within = loader->nodes <= MAX_NODES;

    loader->nodes += draft->section->kind != SECTION_SUPERVISOR;
    loader->nodes += draft->group ? draft->group->instances : 0;
    if (within && loader->nodes > MAX_NODES)
        section_error(loader, draft->section, line_of(draft, KEY_INSTANCES),
                      "there are more nodes than the limit of %d", MAX_NODES);
}

static bool make_specs(struct draft *draft, const struct settings *inherited)
{
    struct section *section = draft->section;
    bool child = section->kind == SECTION_CHILD;
    bool instances = child && has(draft, KEY_INSTANCES);

    draft->node = spec_new(section->name, child ? KIND_CHILD : KIND_GROUP, inherited);
    draft->group = child ? nullptr : draft->node;
    if (draft->node && instances) {
        if (!(draft->group = spec_new(section->name, KIND_GROUP, inherited))) {
            spec_unref(draft->node);
            return false;
        }
        draft->group->order = ORDER_PARALLEL;
        draft->group->instance = draft->node;
    }
    section->spec = draft->group ? draft->group : draft->node;
    return section->spec != nullptr;
}

void node_build(struct loader *loader, struct section *section, const struct settings *inherited)
{
    struct draft draft = { loader, section, .entries = section_entries(loader, section) };

    for (uint32_t i = 0; i < section->entry_count; i++)
        draft.counts[draft.entries[i].key]++;
    if (!make_specs(&draft, inherited)) {
        loader_need(loader, nullptr);
        return;
    }
    section->damaged |= loader->expanded > MAX_EXPANDED;
    for (uint32_t i = 0; i < section->entry_count && loader->expanded <= MAX_EXPANDED &&
                         !problems_full(&loader->problems);
         i++) {
        apply(&draft, &draft.entries[i]);
        if (loader->expanded > MAX_EXPANDED)
            section_error(loader, section, draft.entries[i].line,
                          "with variables and inherited lists, the configuration grows beyond the "
                          "limit of 128 MiB");
    }
    settle_settings(&draft);
    settle_policy(&draft);
    if (section->kind == SECTION_CHILD)
        check_child(&draft);
    if (section->kind == SECTION_CHILD && draft.group)
        settle_instances(&draft);
    count_nodes(&draft);
}
