/* What both importers share: the file being written, the notes on it, and memory.
 *
 * A translation keeps all its memory until it ends, and exits if there is no more. */
#pragma once

#include "common/buf.h"

/* The limits of the file that is written. */
enum { IMPORT_MAX_VALUE = 64 << 10, IMPORT_MAX_FILE = 64 << 20, IMPORT_MAX_NODES = 100000 };

struct place {
    const char *file;
    const char *folder; /* absolute */
    size_t line;        /* 0: the file as a whole */
};

struct writer {
    struct buf *out;
    struct buf *notes;
    size_t nodes;
    struct kept *kept;
    struct claim *claims;
};

void writer_free(struct writer *writer);

/* Zeroed memory, and strings, that last as long as the writer. */
void *writer_alloc(struct writer *writer, size_t size) __attribute__((returns_nonnull));
char *writer_copy(struct writer *writer, const char *text, size_t size);
char *writer_format(struct writer *writer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Empties the buffer, and keeps its text. */
char *writer_keep(struct writer *writer, struct buf *text);

/* Whether more has been written than a daemon would load. */
bool writer_is_full(const struct writer *writer);

/* Writes each line of any text as a comment. */
void writer_comment(struct writer *writer, const char *text);

/* Says what does not carry over as it is: in a comment here, and once among the notes. */
void writer_note(struct writer *writer, struct place place, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Adds the cause of a failure to the notes, and returns `code`. */
int writer_fail(struct writer *writer, int code, struct place place, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* A path below `parent` (nullptr for the root) that is valid and that no other node has. */
const char *writer_name(struct writer *writer, struct place place, const char *parent,
                        const char *wanted);

/* Begins a section: `kind` is "child" or "group". */
void writer_section(struct writer *writer, const char *kind, const char *path);

/* Writes a key whose value needs no quoting, or has had it. */
void writer_key(struct writer *writer, const char *key, const char *format, ...) PRINTF_LIKE(3, 4);
