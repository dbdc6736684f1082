/* Where the control socket is, when nobody says. */
#pragma once

#include "common/buf.h"

/* For the daemon: adds the default path, whose folder now exists and is ours. 0 or -errno. */
int socket_path_create(struct buf *path, struct buf *why);

/* For the client: connects to `path`, or with NULL to the first default that answers from a
 * folder that can be trusted. Returns a descriptor, or -errno with every path tried in `why`. */
int socket_path_connect(const char *path, struct buf *why);
