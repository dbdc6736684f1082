/* Helpers: command probes and `stop-command`, which run beside a child in the child's own world. */
#pragma once

#include "config/launch.h"
#include "process/proc.h"

struct helper;

/* The helper has ended and is freed already. What it left in its process group has been killed.
 * `error` is the errno that kept it from running, or 0. */
typedef void helper_exit_fn(void *context, const struct proc_exit *exit, int error);

struct helper_request {
    const struct command *command;
    int output_fd; /* its stdout and stderr, borrowed for the call; -1 for /dev/null */
    helper_exit_fn *exited;
    void *context;
};

/* Runs a command with the user, directory and environment of the proc's run in progress. Returns 0,
 * and `exited` follows from the event loop; or -errno with the cause in `why`. */
int helper_start(struct proc *proc, const struct helper_request *request, struct helper **out,
                 struct buf *why);

/* Kills a helper that has not ended, with its process group, and gives it up: no `exited` follows.
 */
void helper_cancel(struct helper *helper);

/* Only kills it, with its process group: `exited` still follows. */
void helper_kill(struct helper *helper);
