/* The daemon's cgroup v2 subtree, with a cgroup for each node. Functions take a node's name. */
#pragma once

#include "config/config.h"

enum controller { CONTROL_MEMORY = 1, CONTROL_CPU = 2, CONTROL_PIDS = 4 };

/* Zeroes but for `use` and `socket` to begin with. */
struct cgroups {
    enum cgroup_use use;
    const char *socket; /* or nullptr: tells our subtree from another daemon's */
    char *base;         /* the cgroup that the daemon was started in */
    char *top;          /* the root node's; nullptr while cgroups are not in use */
    char *leaf;         /* where the daemon has moved to; or nullptr */
    unsigned enabled;   /* controllers that `base` hands down */
    bool tried;
};

/* Takes the subtree into use if it may be. Returns 0, or -errno with the cause in `why`. */
int cgroups_open(struct cgroups *cgroups, struct buf *why);

/* Whether cgroups are in use. The first call finds out. */
bool cgroups_in_use(struct cgroups *cgroups);

/* Removes every cgroup that is empty, and undoes what was done to `base`. */
void cgroups_close(struct cgroups *cgroups);

/* The controllers that enforce a quota, which may be nullptr. */
unsigned cgroup_controllers(const struct quota *quota);

/* Makes sure that a quota can be enforced. Returns 0, or -errno with the cause in `why`. */
int cgroups_provide(struct cgroups *cgroups, const struct quota *quota, struct buf *why);

/* A node's folder, for free(); nullptr without memory. */
char *cgroup_path(const struct cgroups *cgroups, const char *name);

/* Makes a node's cgroup, or updates it, below its parent's: with these controllers and exactly the
 * limits of `quota`. Returns 0, or -errno with the cause in `why`. */
int cgroup_set_up(const struct cgroups *cgroups, const char *name, unsigned controllers,
                  const struct quota *quota, struct buf *why);

/* Removes it with all cgroups below. Returns false, and leaves it, if a process is still inside. */
bool cgroup_remove(const struct cgroups *cgroups, const char *name);

/* Adds a pid_t for every process in it and below it. */
void cgroup_list(const struct cgroups *cgroups, const char *name, struct buf *pids);

/* Signals every process in it and below it, except `spared`. */
void cgroup_signal(const struct cgroups *cgroups, const char *name, int signal, pid_t spared);

/* Reads one of its files: the number after `key`, which may be "". Returns 0 or -errno. */
int cgroup_read(const struct cgroups *cgroups, const char *name, const char *file, const char *key,
                uint64_t *value);
