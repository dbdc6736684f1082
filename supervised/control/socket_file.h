/* The listening socket in the file system, and the lock that makes it one daemon's. */
#pragma once

#include "common/buf.h"

struct socket_file {
    char *path; /* absolute */
    char *lock_path;
    int fd;
    int lock;
    bool bound;
    bool is_default; /* so the folder is ours too */
    bool shared;
};

/* Listens at `path`, or at the default for nullptr, for the owner alone. Returns 0 or -errno; the
 * file must be closed either way. */
int socket_file_open(struct socket_file *file, const char *path, struct buf *why);

/* Sets whether the file modes let other users connect. */
void socket_file_share(struct socket_file *file, bool shared);

void socket_file_close(struct socket_file *file);
