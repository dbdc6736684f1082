/* Cuts a stream of bytes into lines, as both ends of the control socket do. */
#pragma once

#include "common/buf.h"

#include <sys/types.h>

/* All zeroes is a reader with no limit, which owns no memory. */
struct frame_reader {
    size_t limit; /* the longest line, without its newline; 0 for any */
    bool ended;   /* the stream has ended, so its last line needs no newline */

    struct buf bytes;
    size_t start;   /* of the first line that has not been taken */
    size_t scanned; /* bytes after `start` that hold no newline */
    size_t last_read;
    bool skipping; /* through the rest of a line that was too long */
};

enum frame { FRAME_NONE, FRAME_LINE, FRAME_TOO_LONG };

/* Reads once. Returns the number of bytes, 0 at the end of the stream, or -errno. */
ssize_t frame_read(struct frame_reader *reader, int fd);

/* Takes the next line that is not blank; it has no newline and no NUL after it, and is valid until
 * the next read. A line over the limit is reported once, as soon as that is known, and dropped. */
enum frame frame_next(struct frame_reader *reader, const char **line, size_t *size);

/* Gives back a large buffer, if all that it holds has been taken. */
void frame_trim(struct frame_reader *reader);

void frame_free(struct frame_reader *reader);
