/* Where the control socket is, when nobody says, and how a path of any length is reached. */
#pragma once

#include "common/buf.h"

/* For the daemon: adds the default path, whose folder now exists and is ours. 0 or -errno. Folders
 * that were passed over because they cannot be trusted are named in `why`, also on success. */
int socket_path_create(struct buf *path, struct buf *why);

/* For the client: connects to `path`, or with nullptr to the first default that answers from a
 * folder that can be trusted. Returns a blocking descriptor, or -errno with "PATH: cause" in `why`
 * for every path tried, joined by "; ". */
int socket_path_connect(const char *path, struct buf *why);

/* bind(2) and connect(2) for a Unix socket whose path may be longer than an address can hold.
 * They return 0 or -errno. */
int socket_path_bind(int fd, const char *path);
int socket_path_dial(int fd, const char *path);
