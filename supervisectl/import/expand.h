/* supervisord's %(name)s expansions, and the values that it reads after them. */
#pragma once

#include "supervisectl/import/sections.h"
#include "supervisectl/import/syntax.h"

#include <stdint.h>

/* Where a value stands, and so what its expansions mean. */
struct scope {
    struct writer *writer;
    const struct variable *shared; /* the environment of [supervisord] */
    const struct variable *own;    /* the program's */
    const char *directory;         /* supervisord's own; may hold marks */
    bool changes_user;

    const char *program; /* nullptr outside a program, as are all below */
    const char *group;
    int64_t number;
    int64_t count;
    bool instances; /* the number is each instance's own */
};

/* When a variable's value is looked up. */
enum moment { AT_IMPORT, AT_LOAD, AT_START };

/* The entry's value, expanded; unless AT_IMPORT, with marks for the variables. One that is unset
 * now becomes `fallback`, with a note; AT_LOAD, only if it is unset then too. With a nullptr
 * `fallback` it is a word that says so. */
const char *expand(const struct scope *scope, const struct entry *entry, enum moment moment,
                   const char *fallback);

/* An expanded path, made absolute as supervisord would. */
const char *expand_path(const struct scope *scope, const struct entry *entry, const char *path);

/* How a value uses %(process_num). */
enum number_use { NUMBER_UNUSED, NUMBER_PLAIN, NUMBER_PADDED };
enum number_use expand_number_use(const char *value);

/* Whether a value is one %(ENV_NAME)s and no more. */
bool expand_is_variable(const char *value);

/* These read an entry at import. They give `fallback` for a nullptr entry and, with a note, for one
 * that supervisord would refuse. */
bool expand_bool(const struct scope *scope, const struct entry *entry, bool fallback);
int64_t expand_integer(const struct scope *scope, const struct entry *entry, int64_t min,
                       int64_t max, int64_t fallback);
