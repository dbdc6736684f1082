/* Writes lines to one descriptor, and rotates the file behind it. May block; never allocates. */
#pragma once

#include "output/place.h"

#include <stdatomic.h>
#include <stdint.h>
#include <sys/uio.h>

struct file_rules {
    uint64_t size;
    uint32_t keep;
    uint16_t mode;
};

struct file {
    const char *path; /* nullptr for a descriptor that the daemon inherited */
    int fd;           /* -1 until it can be opened */
    struct file_rules rules;
    uint64_t size;
    uint64_t excused; /* the size at which a rotation failed; the next is counted from there */
    bool regular;
    bool rotates;
    bool mid_line;
    bool torn; /* the rest of the last line was lost */

    /* Any thread may read these. */
    _Atomic uint64_t device;
    _Atomic uint64_t inode; /* 0 while it is not open */
    _Atomic uint64_t written;
};

/* Makes `fd` the descriptor to write to. */
void file_adopt(struct file *file, int fd);

/* Opens the path, anew if it is open; after a failure the old descriptor stays in use. An open that
 * must wait, as for a FIFO without a reader, is left to the first write. */
void file_open(struct file *file, struct trouble *trouble);

/* Writes the parts, which it changes, and returns how many bytes went out; `loss` says why if not
 * all did. `upkeep` tells of a rotation that failed, which costs no byte. */
size_t file_write(struct file *file, struct iovec *parts, int count, struct trouble *loss,
                  struct trouble *upkeep);

void file_close(struct file *file);
