/* What the files behind proc.h share. */
#pragma once

#include "process/cgroup.h"
#include "process/checks/watch.h"
#include "process/listen.h"
#include "process/mark.h"
#include "process/predecessor.h"
#include "process/reaper.h"
#include "process/spawn.h"

struct runner {
    struct ev_loop *loop;
    struct proc_hooks hooks;
    struct watch_context watches;
    struct spawner spawner;
    struct reaper reaper;
    struct cgroups cgroups;
    struct listeners listeners;
    struct mark mark;
    struct predecessor predecessor;
    void (*cleared)(void *context); /* of the predecessor's processes */
    void *cleared_context;
    LIST_HEAD(, remains) lingering;
    ev_timer linger_poll;
    nsec_t next_linger_check;
    LIST_HEAD(, helper) helpers;
    char *socket_entry; /* SUPERVISED_SOCKET=...; or nullptr */
    struct rlimit original_nofile;
    rlim_t nofile;
    pid_t pid;
    bool left_running; /* a run was given up while it was there */
};

enum phase : uint8_t { PHASE_IDLE, PHASE_RUNNING, PHASE_REAPED, PHASE_LINGERING };

struct proc {
    struct runner *runner;
    struct proc *parent;
    const char *name;
    void *owner;
    struct spec *spec;
    struct spec *run_spec; /* nullptr while idle */
    struct task task;      /* the main process; its pid names the process group too */
    struct watch *watch;
    struct remains *remains; /* nullptr for most runs */
    uint64_t epoch;
    int32_t instance;
    uint32_t started; /* in seconds */
    pid_t runaway;    /* what an earlier run left in the background; or 0 */
    enum phase phase;
    bool holds_sockets; /* those of `spec` */
    bool has_cgroup;
    bool has_terminal;
    bool ready;
    bool stopping;
    bool killed;
};

/* ---- world.c: from a spec to a plan ---- */

/* Plans the main process of the run that `proc` describes. Returns 0, or -errno with the cause. */
int world_plan_run(struct proc *proc, const struct proc_start *start, struct plan **out,
                   struct buf *why);

/* Plans a helper of the run in progress. */
int world_plan_helper(struct proc *proc, const struct command *command, int output_fd,
                      struct plan **out, struct buf *why);

/* The run's environment as its helpers and probes see it. It lasts as long as the run. */
int world_environment(struct proc *proc, char *const **envp, struct buf *why);

/* Writes the limits of `spec` to the node's cgroup, which is made if need be. */
int world_set_up_cgroup(struct proc *proc, const struct spec *spec, struct buf *why);

/* Whether the node or one above it has a `memory-max`. */
bool world_limits_memory(const struct proc *proc);

/* ---- stop.c: from a request to stop, or an exit, to the end of the run ---- */

/* What only some runs need. */
struct remains {
    struct proc *proc;
    string_vector envp;
    struct helper *stop_command;
    LIST_ENTRY(remains) link; /* while lingering */
    struct proc_exit exit;
    char *detail;
    bool emptied; /* no leftover is left */
};

/* The run's, made on first use. nullptr without memory. */
struct remains *stop_remains(struct proc *proc);

void stop_init(struct runner *runner);
void stop_main_exited(struct task *task, const struct proc_exit *reaped);

/* Ends each lingering run whose last process is gone. */
void stop_check_lingering(struct runner *runner);

/* Drops all that belongs to the run, and makes the proc idle. */
void stop_forget_run(struct proc *proc);

/* ---- terminal.c ---- */

/* Whether stdin is a terminal with the daemon in its foreground. */
bool terminal_is_ours(void);
void terminal_take_back(struct proc *proc);
void terminal_follow_stop(struct task *task, int signal);

/* ---- diagnose.c ---- */

/* Adds what an exit's code does not say. `left_behind` is whether the run has leftovers. */
void diagnose_memory(const struct proc *proc, const struct proc_exit *exit, struct buf *detail);
void diagnose_background(struct proc *proc, const struct proc_exit *exit, bool left_behind,
                         struct buf *detail);

/* ---- runner.c and helper.c ---- */

/* Spawns a task on the plan, which it takes over. Returns 0, or -errno with the cause in `why`. */
int runner_spawn(struct runner *runner, struct task *task, struct plan *plan, struct buf *why);

/* Stops following a task that has not been reaped. */
void runner_disown(struct runner *runner, struct task *task);

/* Refuses, with the cause, to let a child have descriptors as high as `fd`: clients need some. */
int runner_spare_descriptors(struct runner *runner, int fd, struct buf *why);

void helper_free_all(struct runner *runner);
