/* Which cgroup v2 subtree, if any, is the daemon's to use. */
#pragma once

#include "config/config.h"

/* Adds the folder of the daemon's own cgroup to `folder` if `use` lets us make cgroups below it.
 * Returns 0, or -errno with the cause in `why`. */
int delegation_find(enum cgroup_use use, struct buf *folder, struct buf *why);
