#include "output/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* How far past its size a file may grow while it waits for the end of a line. */
enum { OVERSHOOT = 1 << 20 };

/* What is left to write. */
struct run {
    struct iovec *parts;
    int count;
};

void file_close(struct file *file)
{
    file->inode = 0;
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

void file_adopt(struct file *file, int fd)
{
    struct stat status = {};

    fstat(fd, &status);
    if (status.st_dev != file->device || status.st_ino != file->inode)
        file->mid_line = file->torn = false;
    file_close(file);
    file->fd = fd;
    file->regular = S_ISREG(status.st_mode);
    file->size = (uint64_t)status.st_size;
    file->excused = 0;
    file->device = status.st_dev;
    file->inode = status.st_ino;
}

static bool is_at(const struct file *file, const struct place *place)
{
    struct stat status;

    return fstatat(place->folder, place->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_dev == file->device && status.st_ino == file->inode;
}

enum { NUMBERED_SIZE = NAME_MAX + 16 };

static const char *numbered(char out[NUMBERED_SIZE], const char *name, uint32_t number)
{
    if (number == 0)
        return name;
    snprintf(out, NUMBERED_SIZE, "%s.%" PRIu32, name, number);
    return out;
}

/* Moves NAME to NAME.1, that to NAME.2, and so on up to the first free number or the last kept. */
static int move_aside(const struct place *place, uint32_t keep)
{
    char from[NUMBERED_SIZE];
    char to[NUMBERED_SIZE];
    struct stat status;
    uint32_t top = 1;

    if (keep == 0)
        return unlinkat(place->folder, place->name, 0);
    while (top < keep && fstatat(place->folder, numbered(to, place->name, top), &status,
                                 AT_SYMLINK_NOFOLLOW) == 0)
        top++;
    for (; top > 0; top--)
        if (renameat(place->folder, numbered(from, place->name, top - 1), place->folder,
                     numbered(to, place->name, top)) < 0)
            return -1;
    return 0;
}

enum opening { OPEN_NOW, OPEN_WAITING, OPEN_ROTATING };

/* Returns 0 or -errno. */
static int open_path(struct file *file, enum opening how, struct trouble *trouble)
{
    struct place place;
    int result = place_find(&place, file->path, trouble);

    if (result == 0 && how == OPEN_ROTATING && is_at(file, &place) &&
        move_aside(&place, file->rules.keep) < 0) {
        *trouble = (struct trouble){ "cannot rotate it", errno };
        result = -EPERM;
    }
    if (result == 0)
        result = place_open(&place, file->rules.mode, how == OPEN_WAITING, trouble);
    if (result >= 0) {
        file_adopt(file, result);
        file->rotates = file->regular && place.inherited < 0 && !place.magic;
    }
    place_close(&place);
    return MIN(result, 0);
}

void file_open(struct file *file, struct trouble *trouble)
{
    if (open_path(file, OPEN_NOW, trouble) == -EAGAIN)
        *trouble = (struct trouble){};
}

/* Others may have truncated or removed the file since the last write. */
static void refresh(struct file *file)
{
    struct stat status;

    if (!file->rotates || file->fd < 0 || fstat(file->fd, &status) < 0)
        return;
    file->size = (uint64_t)status.st_size;
    file->excused = MIN(file->excused, file->size);
    if (status.st_nlink == 0)
        file_close(file);
}

/* All of the run if it fits in `room`, or else the whole lines that do. */
static size_t fitting(struct run run, uint64_t room)
{
    size_t before = 0;
    int i = 0;

    for (; i < run.count && before + run.parts[i].iov_len <= room; i++)
        before += run.parts[i].iov_len;
    if (i == run.count)
        return before;
    for (size_t size = room - before;; size = run.parts[i].iov_len, before -= size) {
        const char *start = run.parts[i].iov_base;
        const char *end = memrchr(start, '\n', size);

        if (end)
            return before + (size_t)(end - start) + 1;
        if (i-- == 0)
            return 0;
    }
}

static size_t first_line(struct run run)
{
    const char *start = run.parts->iov_base;
    const char *end = memchr(start, '\n', run.parts->iov_len);

    return end ? (size_t)(end - start) + 1 : run.parts->iov_len;
}

/* One write of up to `size` bytes, which it takes off the run. Returns their count, or -errno. */
static ssize_t write_some(struct file *file, struct run *run, size_t size)
{
    struct iovec *last = run->parts;

    for (int more = run->count - 1; more && size > last->iov_len; more--, last++)
        size -= last->iov_len;
    size_t whole = last->iov_len;
    last->iov_len = size;
    ssize_t written = writev(file->fd, run->parts, (int)(last - run->parts) + 1);
    last->iov_len = whole;
    if (written < 0 && (errno == EAGAIN || errno == EINTR)) {
        poll(&(struct pollfd){ .fd = file->fd, .events = POLLOUT }, 1, -1);
        return 0;
    }
    if (written <= 0)
        return written < 0 ? -errno : -EIO;

    for (size_t left = (size_t)written; left && run->count;) {
        size_t step = MIN(left, run->parts->iov_len);
        char *rest = (char *)run->parts->iov_base + step;

        file->mid_line = rest[-1] != '\n';
        *run->parts = (struct iovec){ rest, run->parts->iov_len - step };
        if (run->parts->iov_len == 0)
            *run = (struct run){ run->parts + 1, run->count - 1 };
        left -= step;
    }
    file->size += (uint64_t)written;
    atomic_fetch_add_explicit(&file->written, (uint64_t)written, memory_order_relaxed);
    return written;
}

/* How much the next write should take, after rotating if that is due. */
static size_t next_size(struct file *file, struct run run, struct trouble *upkeep)
{
    for (;;) {
        uint64_t used = file->rotates ? file->size - file->excused : 0;
        uint64_t limit = file->rotates ? file->rules.size : UINT64_MAX;
        /* A pipe keeps a write of this size in one piece, even beside other processes' writes. */
        size_t size = fitting(run, file->regular ? limit - MIN(used, limit) : PIPE_BUF);

        if (size)
            return size;
        if (used == 0 || (file->mid_line && used - MIN(used, limit) < OVERSHOOT))
            return first_line(run);
        if (open_path(file, OPEN_ROTATING, upkeep) < 0)
            file->excused = file->size;
    }
}

static size_t write_all(struct file *file, struct run run, struct trouble *loss,
                        struct trouble *upkeep)
{
    size_t total = 0;

    while (run.count) {
        ssize_t written = write_some(file, &run, next_size(file, run, upkeep));

        if (written < 0) {
            *loss = (struct trouble){ "cannot write", (int)-written };
            break;
        }
        total += (size_t)written;
    }
    file->torn = loss->step && file->mid_line;
    return total;
}

size_t file_write(struct file *file, struct iovec *parts, int count, struct trouble *loss,
                  struct trouble *upkeep)
{
    refresh(file);
    if (file->fd < 0 && open_path(file, OPEN_WAITING, loss) < 0)
        return 0;
    if (file->torn)
        write_all(file, (struct run){ &(struct iovec){ "\n", 1 }, 1 }, loss, upkeep);
    return loss->step ? 0 : write_all(file, (struct run){ parts, count }, loss, upkeep);
}
