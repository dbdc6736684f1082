/* What the steps of one load share. Files or a request give sections of entries (sections.c,
 * request.c); each section becomes a spec (node.c, values.c); the specs are joined and checked
 * against one another (config.c, verify.c). Each step adds to `problems` and carries on. */
#pragma once

#include "config/accounts.h"
#include "config/problems.h"
#include "spec/build.h"
#include "spec/keys.h"

#include <uthash.h>

/* Variables and inherited lists let a small file ask for much memory. */
enum { MAX_EXPANDED = 128 * 1024 * 1024 };

enum section_kind : uint8_t { SECTION_SUPERVISOR, SECTION_GROUP, SECTION_CHILD };

/* One key and its value, not yet parsed. */
struct entry {
    union {
        const char *text;
        const char *const *argv;
    };
    uint32_t line;
    uint8_t key;
    bool is_argv;
};

struct section {
    const char *name;
    const struct origin *origin;
    uint32_t line;
    uint32_t first_entry;
    uint32_t entry_count;
    uint32_t member_count;
    enum section_kind kind;
    bool damaged;     /* it has an error, so whatever it lacks may follow from that */
    bool sets_policy; /* it has `restart` or `essential` */
    struct section *parent;
    struct spec *spec; /* a reference */
    UT_hash_handle hh;
};

struct loader {
    struct buf sections; /* of struct section; for files, the root comes first */
    struct buf entries;  /* of struct entry */
    struct problems problems;
    struct accounts accounts;
    struct globals globals;
    struct piece *pieces;            /* whatever lasts as long as the load */
    struct buf files;                /* of char *: their texts */
    const struct settings *previous; /* a reference to the last that were made */
    size_t nodes;
    size_t expanded;     /* bytes that variables and inheritance have added */
    bool needs_accounts; /* a user or group that does not exist is an error, not a warning */
    struct buf scratch;
    struct buf why;
};

static inline struct section *loader_root(const struct loader *loader)
{
    return (struct section *)loader->sections.data;
}

/* No section may be added meanwhile. */
#define FOR_EACH_SECTION(name, loader)                                                             \
    for (struct section * (name) = loader_root(loader);                                            \
         (name) && (char *)(name) < (loader)->sections.data + (loader)->sections.len; (name)++)

/* ---- loader.c ---- */

/* Frees it all, and returns what problems_finish() does. */
int loader_finish(struct loader *loader, struct buf *report);

/* Returns `memory`; if that is nullptr, the load fails. */
void *loader_need(struct loader *loader, void *memory);

/* Adds a section, which is valid until the next is added. nullptr without memory. */
struct section *loader_add_section(struct loader *loader, enum section_kind kind, const char *name,
                                   const struct origin *origin, uint32_t line);

/* Adds an entry to the section that took the last one, or to one that has none. */
void loader_add_entry(struct loader *loader, struct section *section, const struct entry *entry);

/* The origin of what has no file. nullptr without memory. */
struct origin *loader_working_directory(struct loader *loader);

/* The row of a key, or nullptr after an error with a hint. */
const struct key *loader_find_key(struct loader *loader, struct section *section, uint32_t line,
                                  const char *name);

/* Drops a leading and a trailing slash. Returns the name if a node may have it, or nullptr after an
 * error. */
char *loader_check_name(struct loader *loader, const struct origin *origin, uint32_t line,
                        char *name);

const struct entry *section_entries(const struct loader *loader, const struct section *section);

/* The child that a section declares, or its instances share; nullptr if none, or after an error. */
const struct spec *section_child(const struct section *section);

/* The line of a key in the section, or else of the section itself. */
uint32_t section_line(const struct loader *loader, const struct section *section, enum key_id key);

/* An error that marks the section as damaged. */
void section_error(struct loader *loader, struct section *section, uint32_t line,
                   const char *format, ...) PRINTF_LIKE(4, 5);

/* ---- sections.c ---- */

/* Reads the file and all that it includes. Returns false if that had to stop short. */
bool sections_load(struct loader *loader, const char *path);

/* ---- values.c ---- */

/* Where a parsed value goes. */
struct slot {
    const struct key *key;
    void *field; /* for a repeated key, the list's next element */
    struct piece **pieces;
    const char *folder;
};

/* Returns 0, or -errno with the cause in the loader's `why`. */
int values_parse(struct loader *loader, const struct entry *entry, const struct slot *slot);

/* Expands a value from the daemon's environment, into the loader's `scratch`. */
int values_expand(struct loader *loader, const char *text);

/* ---- commands.c: the parsers of what is resolved at each start ---- */

int commands_parse(struct loader *loader, const struct entry *entry, const struct slot *slot);
int commands_parse_check(struct loader *loader, const char *text, const struct slot *slot);

/* ---- node.c ---- */

/* Sets the section's `spec`, unless memory runs out. A group's members are left to the caller. */
void node_build(struct loader *loader, struct section *section, const struct settings *inherited);

/* ---- verify.c ---- */

/* Looks for what is wrong across keys and sections, and with `programs` for missing programs. */
void verify_sections(struct loader *loader, bool programs);
