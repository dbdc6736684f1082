/* The operating system's side of a node: its processes, cgroup, sockets and checks.
 *
 * Nothing here blocks, and nothing here decides policy or how long a stop may take. Hooks are
 * called from the event loop, never from inside one of these functions. */
#pragma once

#include "common/buf.h"
#include "config/config.h"
#include "spec/spec.h"

#include <ev.h>

struct runner; /* one for the daemon */
struct proc;   /* one for each node, across its runs */

struct proc_exit {
    int code; /* meaningful when `signal` is 0; 126 or 127 if it could not be started */
    int signal;
    bool never_ran;     /* a step before or at exec failed: failed, whatever the success codes */
    const char *detail; /* what the code alone does not say, or nullptr */
};

struct proc_hooks {
    /* The `ready` gate opened; with no gate, the exec succeeded. Never for `ready = exit`. */
    void (*ready)(void *owner);
    /* The child's STATUS=, or why its ready probe fails so far. */
    void (*status)(void *owner, const char *text);
    /* The `health` check has given up on it. */
    void (*sick)(void *owner, const char *detail);
    /* The main process is gone but others are not; they have been sent the stop signal. */
    void (*lingering)(void *owner, const struct proc_exit *exit);
    /* All of the run is gone. The hook may start the next one. */
    void (*ended)(void *owner, const struct proc_exit *exit);
};

struct runner_options {
    const char *socket; /* the control socket, whose lock we hold; nullptr without one */
    enum cgroup_use cgroup;
    size_t expected_children;
};

/* Takes over SIGCHLD and all waiting, becomes a subreaper and raises the descriptor limit. Call it
 * before any thread exists, and keep SIGCHLD blocked. No signal's disposition may change after the
 * first spawn. Returns nullptr with the cause in `why`. */
struct runner *runner_new(struct ev_loop *loop, const struct runner_options *options,
                          const struct proc_hooks *hooks, struct buf *why);
void runner_free(struct runner *runner);

/* Clears what a killed daemon on the same socket left running, then calls `done`: at once if there
 * is nothing. Start no child before that. */
void runner_clear_predecessor(struct runner *runner, void (*done)(void *context), void *context);

/* Makes sure that a spec and all below it can be honoured: binds its `listen` sockets and checks
 * its cgroup limits. Returns 0, or -errno with a line for each cause in `report`. The sockets stay
 * bound until runner_release() of that spec, and for as long as a proc names them. */
int runner_reserve(struct runner *runner, const struct spec *spec, struct buf *report);
void runner_release(struct runner *runner, const struct spec *spec);

/* `name` must outlive the proc, and `parent` (nullptr for the root) too. nullptr without memory. */
struct proc *proc_new(struct runner *runner, struct proc *parent, const char *name,
                      struct spec *spec, void *owner);

/* Frees it with no further hook. A run that is still there is left alone. */
void proc_free(struct proc *proc);

/* Sets the spec for later runs, and a group's limits. With `current`, the run in progress takes it
 * too (stop keys, health check); otherwise that run keeps the spec that it started with. */
void proc_configure(struct proc *proc, struct spec *spec, bool current);

struct proc_start {
    uint64_t epoch;
    int32_t instance; /* or -1 */
    int stdout_fd;    /* borrowed for the call; -1 for /dev/null */
    int stderr_fd;
};

/* Spawns a run without waiting for its exec. Returns its pid, and `ended` will follow; or -errno
 * with the step, the path and the cause in `why`, and no hook follows. */
pid_t proc_start(struct proc *proc, const struct proc_start *start, struct buf *why);

/* Somebody else has declared the run ready: end the ready check, begin the health check. */
void proc_assume_ready(struct proc *proc);

/* Asks the run to stop, by `stop-command` or `stop-signal`, and ends its checks. The command writes
 * to `output_fd`, which is borrowed for the call; -1 for /dev/null. */
void proc_stop(struct proc *proc, int output_fd);

/* Sends SIGKILL to all of the run. */
void proc_kill(struct proc *proc);

/* Signals the main process. Returns 0 or -errno. */
int proc_signal(struct proc *proc, int signal);

/* Adds the pid_t numbers that a run in progress is known by: that of its session and process group,
 * which outlast the main process, and those in its cgroup. */
void proc_list(const struct proc *proc, struct buf *pids);

struct proc_usage {
    nsec_t cpu;
    uint64_t memory; /* bytes */
};

/* What the run in progress has used. Returns 0 or -errno. */
int proc_usage(const struct proc *proc, struct proc_usage *usage);
