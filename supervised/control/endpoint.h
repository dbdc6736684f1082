/* The listening socket in the file system, and the lock that makes it one daemon's. */
#pragma once

#include "common/buf.h"

struct endpoint {
    char *path; /* absolute */
    char *lock_path;
    int fd;
    int lock;
    bool bound;
    bool is_default; /* so the folder is ours too */
    bool shared;
};

/* Listens at `path`, or at the default for NULL, for the owner alone. Returns 0 or -errno; the
 * endpoint must be closed either way. */
int endpoint_open(struct endpoint *endpoint, const char *path, struct buf *why);

/* Sets whether the file modes let other users connect. */
void endpoint_share(struct endpoint *endpoint, bool shared);

void endpoint_close(struct endpoint *endpoint);
