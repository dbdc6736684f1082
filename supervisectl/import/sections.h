/* A supervisord configuration as sections and entries, by the rules of Python's configparser. */
#pragma once

#include "supervisectl/import/source.h"

#include <sys/queue.h>
#include <uthash.h>

struct entry {
    STAILQ_ENTRY(entry) link;
    UT_hash_handle hh;
    struct place place;
    const char *key;      /* in lower case; nullptr for a line that makes no sense */
    const char *value;    /* continuation lines are joined by newlines */
    const char *comments; /* above it and beside it */
    const struct entry *replaced_by;
};

struct section {
    UT_hash_handle hh; /* `hh.next` goes through the sections in the order of the files */
    struct place place;
    const char *title; /* program:web */
    const char *comments;
    STAILQ_HEAD(, entry) entries;
    struct entry *by_key;
    bool written;
};

struct sections {
    struct section *first;
    const char *last_comments; /* at the ends of files */
};

/* Adds a file's sections. One that is there already gains the new entries. Lines before any
 * section go to one whose title is empty. */
void sections_read(struct writer *writer, struct sections *sections, struct source *source);

/* Gives a section those entries of [DEFAULT] that it lacks. */
void sections_inherit(struct writer *writer, struct section *section,
                      const struct section *defaults);

void sections_free(struct sections *sections);

struct section *sections_find(const struct sections *sections, const char *title);

/* The entry that counts for a key, or nullptr. Takes a nullptr section. */
const struct entry *section_get(const struct section *section, const char *key);

/* What follows `kind:` in the title, trimmed; nullptr for a section of another kind. */
const char *section_name(struct writer *writer, const struct section *section, const char *kind);

/* Writes an entry as a comment, with a note that gives the reason. */
void entry_leave_out(struct writer *writer, const struct entry *entry, const char *reason);

/* Likewise for a key that supervisord does not know, with the nearest one that it does. */
void entry_leave_unknown(struct writer *writer, const struct entry *entry, const char *nearest);

/* Writes the comments on an entry. Returns false, after a note, if the entry does not count. */
bool entry_begin(struct writer *writer, const struct entry *entry);

/* Writes a whole section as comments, with one note that gives the reason. */
void section_leave_out(struct writer *writer, struct section *section, const char *reason);
