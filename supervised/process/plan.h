/* All that a new process does between its birth and exec. The daemon prepares a plan and leaves it
 * alone; the child follows it with raw system calls, however it was made. */
#pragma once

#include "config/launch.h"

#include <signal.h>
#include <stdint.h>

enum step {
    STEP_BORN,
    STEP_SESSION,
    STEP_CGROUP,
    STEP_DESCRIPTORS,
    STEP_OOM_SCORE,
    STEP_NICE,
    STEP_RLIMIT,
    STEP_GROUPS,
    STEP_GROUP,
    STEP_USER,
    STEP_DIRECTORY,
    STEP_EXEC,
    STEP_INTERPRETER, /* exec said ENOENT of a file that exists */
};

/* How far a child came. It has become its program if it reached STEP_EXEC with no error. */
struct progress {
    enum step step;
    int error;
    unsigned item; /* which path or limit */
};

/* The kernel's signal set, which is smaller than libc's. */
struct signal_bits {
    unsigned long words[(NSIG - 1) / (8 * sizeof(long))];
};

struct handover {
    int from;
    int to;
};

struct plan {
    struct spec *spec; /* a counted reference, for its settings */
    string_vector envp;
    struct launch launch;
    char **script_argv; /* runs a file with no #! line through sh, as execvp() does; or nullptr */
    char *own_pid;      /* room in `envp` for the child's pid; or nullptr */
    char *cgroup;       /* the folder of its cgroup; or nullptr */
    char *cgroup_procs; /* the file to join that by */
    int *error;         /* where plan_explain() leaves a failure's errno; or nullptr */

    bool foreground; /* keeps the daemon's session and descriptors */
    bool take_terminal;
    bool keeps_ids;      /* its user and group are the daemon's already */
    bool memory_limited; /* by its cgroup */
    int death_signal;
    pid_t daemon;
    char oom_score[8];  /* as text; empty when not set */
    uint64_t nofile[2]; /* the daemon's original limit; zeroes if it has not changed */
    uint64_t mark[2];   /* see mark.h; zeroes for none */

    /* The spawner fills in these. */
    struct signal_bits altered; /* signals whose disposition is not the default */
    bool born_in_cgroup;
    int report_fd;  /* a pipe for a failure's `struct progress`; or -1 */
    int highest_fd; /* without close_range, where closing may stop; else -1 */

    size_t handover_count;
    struct handover handovers[]; /* by rising `to` */
};

/* An empty plan for that child, with room for so many descriptors. nullptr without memory. */
struct plan *plan_new(struct spec *child, size_t handovers);
void plan_free(struct plan *plan);

/* Has the child find `from` as its descriptor `to`. A later call for the same `to` wins. */
void plan_hand_over(struct plan *plan, int from, int to);

/* Whether its steps, or their effects, would reach a daemon whose memory the child shared. */
bool plan_needs_own_memory(const struct plan *plan);

/* Adds the step, the path and the cause of a failure. */
void plan_explain(const struct plan *plan, const struct progress *progress, struct buf *out);

/* In the child, with all signals blocked: becomes the program, or exits with 126 or 127. */
[[noreturn]] void plan_follow(struct plan *plan, volatile struct progress *progress);
