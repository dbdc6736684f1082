/* A process that the daemon made and will reap: a run's main process, or a helper. */
#pragma once

#include "process/proc.h"

#include <sys/queue.h>

struct task;

/* Called from the event loop. */
struct task_hooks {
    /* It has become its program. May be nullptr. */
    void (*execed)(struct task *task);
    /* A signal has suspended it. May be nullptr. */
    void (*suspended)(struct task *task, int signal);
    /* It has been reaped, and the task may be used again or freed. */
    void (*exited)(struct task *task, const struct proc_exit *exit);
};

struct task {
    const struct task_hooks *hooks;
    struct flight *flight; /* the spawner's: nullptr once the exec has been reported */
    SLIST_ENTRY(task) in_bucket;
    pid_t pid;
    int pidfd; /* or -1 */
};
