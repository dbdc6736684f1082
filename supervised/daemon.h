/* The daemon: the tree, its processes, their output, the registry and the socket on one loop. */
#pragma once

#include "config/config.h"
#include "tree/tree.h"

#include <ev.h>

enum { EXIT_USAGE = 2, EXIT_GAVE_UP = 70, EXIT_BAD_CONFIG = 78 };

enum power_action { POWER_NONE, POWER_OFF, POWER_REBOOT, POWER_HALT };

/* What the daemon tells whoever runs it. */
struct daemon_hooks {
    /* The root is running, for the first time or again. */
    void (*running)(void *context);
    /* A reload begins, or has ended in any way. */
    void (*reloading)(void *context, bool begins);
    /* The tree has begun its last stop. */
    void (*stopping)(void *context);
    /* The tree has ended, and this should be the exit code. The socket still answers. */
    void (*finished)(void *context, int exit_code);
    void *context;
};

struct daemon_options {
    struct config_source source;
    const char *socket; /* from the command line, or nullptr */
    bool machine;       /* the kernel's own init, which may be asked for a power action */
};

struct daemon {
    struct ev_loop *loop;
    struct daemon_options options;
    struct daemon_hooks hooks;
    struct config config; /* the last good one */
    struct tree *tree;
    struct runner *runner;
    struct output *output;
    struct registry *registry;
    struct history *history;
    struct control *control;
    enum power_action action;       /* what `shutdown` asked for */
    bool closing;                   /* a shutdown has been asked for */
    bool may_spawn;                 /* nothing is left of an earlier daemon's children */
    struct tree_request unattended; /* a reload by signal; open while it has an `answer` */
    ev_prepare work;
    ev_idle busy;
};

/* Loads the file, takes the socket and starts the tree as the loop runs. Returns 0, or an exit
 * code once the cause is logged and all is undone. */
int daemon_start(struct daemon *daemon, struct ev_loop *loop, const struct daemon_options *options,
                 const struct daemon_hooks *hooks);

/* After `finished`: writes out the last output, ends every stream, gives the socket up and frees
 * all. It runs the loop itself for that, within a bound, so call it outside ev_run(). */
void daemon_close(struct daemon *daemon);

/* Stops the tree in order; with `now`, kills what is left of it. `finished` follows. */
void daemon_shutdown(struct daemon *daemon, bool now);

/* Reads the file again, reports each difference and, unless `dry_run`, applies it: `request` is
 * then answered as by tree_reload(); without one, a failure is logged. Errors and warnings are
 * added to `report`. */
struct reload_call {
    bool dry_run;
    tree_change_fn *change; /* or nullptr */
    void *context;
    struct tree_request *request;
};

enum fault daemon_reload(struct daemon *daemon, const struct reload_call *call, struct buf *report);

/* `start-child`: builds the spec from `keys` and adds it, as tree_add(). */
enum fault daemon_add(struct daemon *daemon, const char *name, enum kind kind, json_t *keys,
                      struct tree_request *request, struct buf *why);

/* The tree has had an input: the loop must not sleep before it has worked. */
void daemon_wake(struct daemon *daemon);

/* The daemon's own COMMAND, or nullptr. */
struct node *daemon_command(const struct daemon *daemon);
