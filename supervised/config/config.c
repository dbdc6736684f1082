/* The sections of a load, joined into one tree of specs. */
#include "config/config.h"

#include "config/loader.h"

#include <string.h>

enum { DEFAULT_EVENT_HISTORY = 4096 };

static struct section *find_section(struct section *index, const char *name, size_t size)
{
    struct section *section;

    HASH_FIND(hh, index, name, size, section);
    return section;
}

static void add_to_index(struct loader *loader, struct section **index, struct section *section)
{
    size_t size = strlen(section->name);
    const struct section *first = find_section(*index, section->name, size);

    if (first && !section->origin->name) {
        problems_error(&loader->problems, first->origin, first->line,
                       "`main` is the name of the command after `--`; choose another here");
    } else if (first) {
        problems_error(&loader->problems, section->origin, section->line,
                       "`%s` is repeated from %s:%u; merge the two, or rename one", section->name,
                       first->origin->name, first->line);
    } else {
        HASH_ADD_KEYPTR(hh, *index, section->name, size, section);
        loader_need(loader, section->hh.tbl);
    }
}

static void find_parent(struct loader *loader, struct section *index, struct section *section)
{
    const char *slash = strrchr(section->name, '/');
    int size = slash ? (int)(slash - section->name) : 0;
    struct section *parent = slash ? find_section(index, section->name, (size_t)size) : index;

    if (!parent) {
        problems_error(&loader->problems, section->origin, section->line,
                       "the group `%.*s` is not declared; add [group %.*s]", size, section->name,
                       size, section->name);
    } else if (parent->kind == SECTION_CHILD) {
        problems_error(&loader->problems, section->origin, section->line,
                       "`%s` is a child, at %s:%u, so it can have no members; make it a [group]",
                       parent->name, parent->origin->name ? parent->origin->name : "--",
                       parent->line);
    } else {
        section->parent = parent;
        parent->member_count++;
    }
}

/* Returns the index of all sections by name. */
static struct section *link_sections(struct loader *loader)
{
    struct section *index = nullptr;

    /* The root comes first, and so stays at the head of the index. */
    FOR_EACH_SECTION(section, loader)
        add_to_index(loader, &index, section);
    FOR_EACH_SECTION(section, loader)
        if (section->kind != SECTION_SUPERVISOR && !loader->problems.no_memory)
            find_parent(loader, index, section);
    return index;
}

/* Builds a section after its parent, which may stand later in the file. */
static void build(struct loader *loader, struct section *section)
{
    struct section *parent = section->parent;

    if (section->spec || problems_full(&loader->problems))
        return;
    if (parent)
        build(loader, parent);
    node_build(loader, section,
               parent && parent->spec ? parent->spec->settings : &default_settings);

    struct spec *spec = section->spec;
    if (spec && section->member_count)
        spec->members = loader_need(
            loader, piece_new(&spec->pieces, (section->member_count + 1) * sizeof(struct spec *)));
}

/* A misspelt user, or a directory service that is down, must not make a reload stop a child. */
static void keep_accounts(struct loader *loader, struct section *index, const struct spec *old)
{
    if (old->kind == KIND_GROUP && !old->instance) {
        for (uint32_t i = 0; i < old->member_count; i++)
            keep_accounts(loader, index, old->members[i]);
        return;
    }

    const struct section *section = find_section(index, old->name, strlen(old->name));
    const struct spec *child = section ? section_child(section) : nullptr;
    if (child && accounts_missing(child) &&
        !accounts_missing(old->kind == KIND_GROUP ? old->instance : old))
        problems_error(&loader->problems, section->origin, section->line,
                       "`%s` could not start again, as %s; create it first", section->name,
                       accounts_missing(child));
}

static void join(struct section *section)
{
    struct spec *group = section->parent->spec;

    group->members[group->member_count++] = spec_ref(section->spec);
    if (!section->spec->essential)
        return;
    for (struct section *above = section->parent; above->parent && !above->sets_policy;
         above = above->parent) {
        above->spec->essential = true;
        above->spec->restart = RESTART_TEMPORARY;
    }
}

static struct section *add_command(struct loader *loader, const struct origin *origin,
                                   const char *const *command)
{
    const struct entry entries[] = {
        { .key = KEY_COMMAND, .argv = command, .is_argv = true },
        { .key = KEY_ESSENTIAL, .text = "yes" },
        { .key = KEY_STDOUT, .text = "inherit" },
        { .key = KEY_STDERR, .text = "inherit" },
    };
    struct section *section = loader_add_section(loader, SECTION_CHILD, "main", origin, 0);

    for (size_t i = 0; section && i < COUNT_OF(entries); i++)
        loader_add_entry(loader, section, &entries[i]);
    return section;
}

/* Paths on a command line mean the folder that it was typed in, whatever the file says. */
static void bring_to_foreground(struct loader *loader, struct spec *command)
{
    struct settings *settings = loader_need(loader, settings_derive(command->settings));

    command->foreground = true;
    if (!settings)
        return;
    settings->directory = nullptr;
    settings_unref(command->settings);
    command->settings = settings;
}

/* A file is empty for a moment while it is saved, and for good after a save to a full disk. */
static void refuse_empty_file(struct loader *loader, const struct config_source *source)
{
    const struct section *root = loader_root(loader);
    bool has_members = source->current->member_count > (source->command != nullptr);

    if (has_members && !root->line && loader->sections.len == sizeof *root)
        problems_error(&loader->problems, root->origin, 1,
                       "the file has no section; to remove every member, leave [supervisor] in it");
}

static void load(struct loader *loader, const struct config_source *source)
{
    const struct origin *here = loader_working_directory(loader);

    if (!here || !loader_add_section(loader, SECTION_SUPERVISOR, "/", here, 0))
        return;
    if (source->file && !sections_load(loader, source->file))
        return;
    if (source->current)
        refuse_empty_file(loader, source);

    struct section *command =
        source->command ? add_command(loader, here, source->command) : nullptr;
    struct section *index = link_sections(loader);
    FOR_EACH_SECTION(section, loader)
        build(loader, section);
    if (source->current)
        keep_accounts(loader, index, source->current);
    HASH_CLEAR(hh, index);
    if (problems_full(&loader->problems) || loader->expanded > MAX_EXPANDED)
        return;
    if (command)
        bring_to_foreground(loader, command->spec);
    FOR_EACH_SECTION(section, loader)
        if (section->parent)
            join(section);
    verify_sections(loader, source->check_programs);
}

int config_load(const struct config_source *source, struct config *config, struct buf *report)
{
    struct loader loader = {
        .globals = { .admin_group = NO_GROUP,
                     .viewer_group = NO_GROUP,
                     .event_history = DEFAULT_EVENT_HISTORY },
        .needs_accounts = source->check_programs,
    };

    load(&loader, source);

    const struct section *root = loader_root(&loader);
    const struct globals *globals = &loader.globals;
    struct config loaded = {
        .root = root ? spec_ref(root->spec) : nullptr,
        .socket = globals->socket ? loader_need(&loader, strdup(globals->socket)) : nullptr,
        .admin_group = globals->admin_group,
        .viewer_group = globals->viewer_group,
        .cgroup = globals->cgroup,
        .event_history = globals->event_history,
    };
    int error = loader_finish(&loader, report);

    if (error)
        config_free(&loaded);
    else
        *config = loaded;
    return error;
}

void config_free(struct config *config)
{
    spec_unref(config->root);
    free(config->socket);
    config->root = nullptr;
    config->socket = nullptr;
}
