#include "config/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int fail_errno(struct buf *why, int error)
{
    return buf_fail(why, -error, "%s", strerror(error));
}

static int read_whole(int fd, size_t limit, char **text, size_t *size, struct buf *why)
{
    AUTO_BUF struct buf bytes = {};
    struct stat status;

    if (fstat(fd, &status) < 0)
        return fail_errno(why, errno);
    if (S_ISDIR(status.st_mode))
        return fail_errno(why, EISDIR);
    if (!S_ISREG(status.st_mode))
        return buf_fail(why, -EINVAL, "not a regular file");
    if ((uint64_t)status.st_size > limit)
        return -EFBIG;

    /* The size is only a hint: the file may be growing. */
    for (size_t want = (size_t)status.st_size + 1; buf_reserve(&bytes, want); want = 1) {
        ssize_t got = read(fd, bytes.data + bytes.len, bytes.cap - bytes.len - 1);

        if (got < 0 && errno != EINTR)
            return fail_errno(why, errno);
        if (got == 0) {
            *size = bytes.len;
            *text = buf_take(&bytes);
            return 0;
        }
        bytes.len += got > 0 ? (size_t)got : 0;
        if (bytes.len > limit)
            return -EFBIG;
    }
    return fail_errno(why, ENOMEM);
}

int file_read(const char *path, size_t limit, char **text, size_t *size, struct buf *why)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0)
        return fail_errno(why, errno);
    int error = read_whole(fd, limit, text, size, why);
    close(fd);
    return error;
}

const char *file_clean_text(char *text, size_t size, uint32_t *line)
{
    char *out = text;

    *line = 1;
    if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0)
        return "the file is UTF-16; save it as UTF-8";
    if (strcspn(text, "\r") == size)
        return nullptr;
    for (const char *at = text; at < text + size; at++) {
        if (*at == '\0')
            return "a NUL byte; the file must be text, in UTF-8";
        if (*at == '\r' && at[1] && at[1] != '\n' && at[1] != '\r')
            return "a carriage return within a line; end lines with LF or CRLF";
        if (*at != '\r')
            *out++ = *at;
        *line += *at == '\n';
    }
    *out = '\0';
    return nullptr;
}

/* Editors and web pages leave the wide ones behind, where nobody can see them. */
static size_t blank_length(const char *text)
{
    if ((unsigned char)*text < 0x80)
        return *text == ' ' || *text == '\t' || *text == '\f' || *text == '\v';
    if (strncmp(text, "\xc2\xa0", 2) == 0)
        return 2;
    return strncmp(text, "\xef\xbb\xbf", 3) == 0 || strncmp(text, "\xe2\x80\x8b", 3) == 0 ? 3 : 0;
}

char *file_skip_blanks(const char *text)
{
    while (blank_length(text))
        text += blank_length(text);
    return (char *)text;
}

char *file_trim_end(const char *start, const char *end)
{
    for (size_t size = 1; size <= 3 && size <= (size_t)(end - start); size++) {
        if (blank_length(end - size) == size) {
            end -= size;
            size = 0;
        }
    }
    return (char *)end;
}

static void add_segments(struct buf *out, const char *path)
{
    while (*path) {
        size_t size = strcspn(path, "/");

        if (size > 1 || (size == 1 && *path != '.')) {
            buf_putc(out, '/');
            buf_add(out, path, size);
        }
        path += size ? size : 1;
    }
}

void path_resolve(struct buf *out, const char *folder, const char *path)
{
    size_t start = out->len;

    if (*path != '/' && !folder) {
        buf_puts(out, path);
        return;
    }
    if (*path != '/')
        add_segments(out, folder);
    add_segments(out, path);
    if (out->len == start)
        buf_putc(out, '/');
}
