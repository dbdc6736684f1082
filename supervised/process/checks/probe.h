/* A tcp, unix, http or command probe, tried one attempt at a time. It never blocks. */
#pragma once

#include "process/proc.h"

struct probe;

enum verdict {
    VERDICT_PASSED,
    VERDICT_FAILED,
    VERDICT_TIMED_OUT,
    VERDICT_UNTRIED, /* the daemon lacks descriptors, memory or pids: no fault of the child's */
};

/* `cause` says what went wrong, and is nullptr when it passed. This may free the probe. */
typedef void probe_fn(void *context, enum verdict verdict, const char *cause);

struct probe_options {
    struct ev_loop *loop;
    struct proc *proc; /* beside which a command runs */
    struct spec *child;
    const struct check *check; /* one of the child's */
    char *const *envp;
    probe_fn *done;
    void *context;
};

/* Whether the check, which may be nullptr, is a probe. */
bool check_is_probe(const struct check *check);

/* Returns 0, or -errno with the cause in `why`. */
int probe_new(const struct probe_options *options, struct probe **probe, struct buf *why);

/* Begins an attempt. `done` follows, often before this returns. */
void probe_try(struct probe *probe, nsec_t timeout);

/* Ends an attempt in progress with no verdict. Takes nullptr. */
void probe_free(struct probe *probe);

/* Arms a timer that yields to input which came in the same turn of the loop, so that a daemon that
 * was held up does not blame the child. */
void probe_set_timer(struct ev_loop *loop, ev_timer *timer, nsec_t delay);
