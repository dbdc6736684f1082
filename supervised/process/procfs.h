/* The kernel's small text files: /proc and the cgroup tree. Functions return 0 or -errno. */
#pragma once

#include "common/buf.h"
#include "common/clock.h"

#include <sys/types.h>

/* Replaces `text` with the file at the formatted path. */
int procfs_read(struct buf *text, const char *format, ...) PRINTF_LIKE(2, 3);

/* Writes `text` to the file `name` in `folder`, in one call. */
int procfs_write(const char *folder, const char *name, const char *text);

/* The number after the first line's start that equals `key`; 0 if there is none. */
uint64_t procfs_field(struct buf *text, const char *key);

/* Takes the next number off a list of pids. Returns false at its end. */
bool procfs_next_pid(const char **list, pid_t *pid);

struct procfs_stat {
    char name[32];
    bool dead;
    pid_t parent;
    pid_t group;
    pid_t session;
    nsec_t cpu;      /* with that of the children that it has waited for */
    uint64_t memory; /* resident bytes */
};

int procfs_stat(pid_t pid, struct procfs_stat *stat);

/* Whether /proc is there, and shows the pids of our own namespace. */
bool procfs_is_ours(void);
