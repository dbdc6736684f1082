#include "common/frame.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { SMALLEST_READ = 1024, LARGEST_READ = 64 * 1024 };

ssize_t frame_read(struct frame_reader *reader, int fd)
{
    /* A quiet peer costs a small buffer, and a busy one soon gets large reads. */
    size_t size = MIN(MAX(reader->last_read * 8, (size_t)SMALLEST_READ), (size_t)LARGEST_READ);

    buf_drop(&reader->bytes, reader->start);
    reader->start = 0;
    char *room = buf_reserve(&reader->bytes, size);
    if (!room)
        return -ENOMEM;

    ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, size));
    if (got < 0)
        return -errno;
    reader->bytes.len += (size_t)got;
    reader->last_read = (size_t)got;
    reader->ended = got == 0;
    return got;
}

static bool is_blank(const char *line, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (line[i] != ' ' && line[i] != '\t' && line[i] != '\r')
            return false;
    return true;
}

enum frame frame_next(struct frame_reader *reader, const char **line, size_t *size)
{
    while (reader->start < reader->bytes.len) {
        const char *begin = reader->bytes.data + reader->start;
        size_t held = reader->bytes.len - reader->start;
        const char *newline = memchr(begin + reader->scanned, '\n', held - reader->scanned);
        size_t length = newline ? (size_t)(newline - begin) : held;
        bool reported = reader->skipping;
        bool too_long = reported || (reader->limit && length > reader->limit);

        if (!newline && !too_long && !reader->ended) {
            reader->scanned = held;
            break;
        }
        reader->start += length + (newline != nullptr);
        reader->scanned = 0;
        reader->skipping = too_long && !newline;
        if (too_long && !reported)
            return FRAME_TOO_LONG;
        if (!too_long && !is_blank(begin, length)) {
            *line = begin;
            *size = length;
            return FRAME_LINE;
        }
    }
    return FRAME_NONE;
}

void frame_trim(struct frame_reader *reader)
{
    if (reader->start == reader->bytes.len && reader->bytes.cap > 4 * (size_t)SMALLEST_READ)
        frame_free(reader);
}

void frame_free(struct frame_reader *reader)
{
    buf_free(&reader->bytes);
    reader->start = 0;
    reader->scanned = 0;
}
