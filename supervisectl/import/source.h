/* A file to import, line by line. */
#pragma once

#include "supervisectl/import/writer.h"

struct source {
    struct place place; /* of the line last taken */
    char *rest;
};

/* Reads a whole file, less its BOM. Returns 0, or -errno with the cause among the notes. */
int source_open(struct writer *writer, const char *path, struct source *source);

/* Takes the next line, which may end in LF, CRLF or CR, without that end. nullptr after the last.
 */
char *source_line(struct source *source);

/* Cuts the white space from both ends of a text, in place. */
char *source_trim(char *text);
