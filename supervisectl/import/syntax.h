/* The syntax of supervisord's commands and environments, once they are expanded. */
#pragma once

#include "supervisectl/import/writer.h"

#define NAME_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

struct variable {
    struct variable *next;
    const char *name;
    const char *value; /* may hold marks: see quote.h */
};

/* Adds a command's words, split as Python's shlex splits them and quoted for our file. Returns 0,
 * or -EINVAL with the cause in `why`. */
int syntax_command(const char *text, struct buf *out, struct buf *why);

/* Reads A="1",B=2 into a list. Returns 0, or -EINVAL with the cause in `why`. */
int syntax_environment(struct writer *writer, struct place place, const char *text,
                       struct variable **list, struct buf *why);

/* The value that a list gives a name, or nullptr. */
const char *variable_value(const struct variable *list, const char *name);

/* Writes a list as `env` keys. A value that refers to another of the list sees its old value. */
void variables_write(struct writer *writer, struct place place, const struct variable *list);

/* Notes what a web page has made of a command's blanks or quotes. */
void syntax_note_pasted(struct writer *writer, struct place place, const char *command);
