/* The `ready` gate and the `health` check of one run.
 *
 * A run with nothing to check has a nullptr watch, which every function here takes. The order is
 * prepare, resolve, (spawn), begin, and at the end drain, free. Hooks come from the event loop or
 * from watch_drain(), and may call anything here but watch_free(). */
#pragma once

#include "common/buf.h"
#include "spec/spec.h"

#include <ev.h>

struct watch;

/* What all watches share. It must outlive them. */
struct watch_context {
    struct ev_loop *loop;
    /* The gate opened, and the health check has begun. Never for `ready = exit` or no gate. */
    void (*ready)(void *owner);
    /* The child's STATUS=, or why a probe fails so far; "" takes that back. Not yet escaped. */
    void (*status)(void *owner, const char *text);
    /* The health check has given up, and has ended. */
    void (*sick)(void *owner, const char *detail);
};

/* Opens the notify socket and the ready pipe, if the child needs them. Keeps a reference to the
 * spec. `owner` is the run's proc. Returns 0, or -errno with the cause in `why`. */
int watch_prepare(const struct watch_context *context, struct spec *child, void *owner,
                  struct watch **watch, struct buf *why);

/* Entries for the child's environment: NOTIFY_SOCKET and WATCHDOG_USEC. */
struct watch_environment {
    size_t count;
    char entries[2][48];
};

void watch_environment(const struct watch *watch, struct watch_environment *out);

/* For `ready = fd N`, what the child must have as N (spec->ready->fd); else -1. It is borrowed,
 * close-on-exec, and closed by watch_begin(). */
int watch_ready_fd(const struct watch *watch);

/* Works out where the probes go, under the run's environment. Returns 0, or -errno with the cause
 * in `why`, and then the run should not start. */
int watch_resolve(struct watch *watch, char *const *envp, struct buf *why);

/* The run has been spawned: starts to wait for its gate. */
void watch_begin(struct watch *watch, pid_t pid);

/* The run is ready by other means (it has no gate and its exec succeeded, or somebody says so):
 * ends the gate with no hook and begins the health check. Harmless when repeated or stopped. */
void watch_assume_ready(struct watch *watch);

/* A run in progress, as watch_update() needs to know it. */
struct watch_run {
    void *owner;
    bool ready;
    char *const *envp; /* only if watch_needs_environment() */
};

/* Whether that spec brings a new probe, whose address has to be worked out. */
bool watch_needs_environment(const struct watch *watch, const struct spec *child);

/* Gives a run that is not stopping a new spec, with the same gate. `*watch` may be nullptr. Returns
 * 0, or -errno with the cause in `why` and the old checks still at work. */
int watch_update(const struct watch_context *context, struct spec *child,
                 const struct watch_run *run, struct watch **watch, struct buf *why);

/* Ends the gate and the health check for good. STATUS= is still passed on. */
void watch_stop(struct watch *watch);

/* Handles what the child has already sent. Call it before its exit is reported. */
void watch_drain(struct watch *watch);

void watch_free(struct watch *watch);
