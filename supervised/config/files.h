/* The text files that configure us, and the paths in them. */
#pragma once

#include "common/buf.h"

#include <stdint.h>

/* Reads a regular file whole, and never waits for a writer. Returns 0 with a string for free(), or
 * -errno with the cause in `why`: -EFBIG, with no cause, if it has more than `limit` bytes. */
int file_read(const char *path, size_t limit, char **text, size_t *size, struct buf *why);

/* Turns CRLF into LF in place. Returns nullptr, or why the bytes are no text and on which line. */
const char *file_clean_text(char *text, size_t size, uint32_t *line);

/* Skips blanks, byte order marks and no-break spaces. */
char *file_skip_blanks(const char *text);

/* Where text ends, less what file_skip_blanks() skips. */
char *file_trim_end(const char *start, const char *end);

/* Adds `path`, taken from `folder` unless it is absolute, without needless `/` and `./`. */
void path_resolve(struct buf *out, const char *folder, const char *path);
