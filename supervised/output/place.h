/* Finds and opens a log file without being led astray by links. May block; never allocates. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

/* What went wrong: a constant phrase, and an errno or 0. All zeroes means nothing did. */
struct trouble {
    const char *step;
    int error;
};

/* Where a path leads. */
struct place {
    int folder;    /* an O_PATH descriptor, or -1 */
    int inherited; /* 1 or 2 if it means that descriptor of the daemon, or -1 */
    bool exposed;  /* we are root, and another user could have put an entry here */
    bool magic;    /* the name is a link of /proc, which only the kernel can follow */
    char name[NAME_MAX + 1];
};

/* 1 or 2 for /dev/stdout, /dev/stderr and their other spellings; -1 for any other path. */
int place_inherited(const char *path);

/* Walks an absolute path and creates the folders that are missing. As root, refuses a link that
 * another user could have planted. Returns 0 or -errno; place_close() is due in either case. */
int place_find(struct place *place, const char *path, struct trouble *trouble);

/* Opens the file for appending, and creates it with `mode` if it is missing. Returns a descriptor
 * or -errno; -EAGAIN if it would have to wait for another process, and may not. */
int place_open(const struct place *place, mode_t mode, bool may_wait, struct trouble *trouble);

void place_close(struct place *place);
