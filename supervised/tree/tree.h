/* The supervision tree: a state machine that makes no system call.
 *
 * Inputs and verbs record what is now true or wanted; they spawn nothing and answer nobody.
 * tree_work() then acts on it through `struct tree_ops` and answers the requests that have come to
 * an end. No op or answer may call back into the tree, except to read it. */
#pragma once

#include "common/buf.h"
#include "common/fault.h"
#include "spec/spec.h"

#include <sys/queue.h>

struct tree;
struct node;

enum state : uint8_t {
    STATE_STOPPED,
    STATE_STARTING,
    STATE_RUNNING,
    STATE_STOPPING,
    STATE_RESTARTING,
    STATE_ABANDONED,
};

enum reason : uint8_t { REASON_NONE, REASON_DONE, REASON_FAILED, REASON_CANCELLED };

/* How a run ended. A group has a code or a signal only from an essential member. */
struct outcome {
    enum reason reason : 7;
    bool never_ran : 1; /* its program could not be started */
    uint8_t signal;     /* or 0 */
    int16_t code;       /* or -1 */
};

const char *tree_state_name(enum state state);
const char *tree_reason_name(enum reason reason);

/* Adds how a run ended, to follow the node's name: "exited with code 3". `detail` may be nullptr.
 */
void tree_add_ending(struct buf *out, struct outcome outcome, const char *detail);

enum tree_event_type : uint8_t {
    TREE_STARTED,
    TREE_RESTARTED,
    TREE_READY,
    TREE_STOPPING,
    TREE_STOP_IS_SLOW,
    TREE_KILLED, /* its `shutdown` has passed */
    TREE_ABANDONED,
    TREE_GAVE_UP,
    TREE_EXITED,
};

/* Something that happened to a node, the root included. */
struct tree_event {
    enum tree_event_type type;
    bool gated;             /* READY: by a gate of its own or below it */
    bool gave_up;           /* EXITED: a group, after its GAVE_UP */
    struct outcome outcome; /* EXITED; for STOPPING, the reason alone */
    uint32_t attempt;       /* STARTED, RESTARTED */
    uint32_t restarts;      /* GAVE_UP */
    pid_t pid;              /* 0 for a group, or when no process could be made */
    nsec_t duration;        /* RESTARTED: the backoff. GAVE_UP: the window */
    const char *detail;     /* or nullptr */
};

struct tree_ops {
    nsec_t (*now)(void *context);
    /* A node is new. Returns 0 or -errno; `epoch` is the highest that its name has had. */
    int (*attach)(void *context, struct node *node, void **data, uint64_t *epoch);
    /* A node is about to be freed, after its members. */
    void (*detach)(void *context, struct node *node);
    /* A node has a new spec. With `current`, its run in progress goes by that one too. */
    void (*configure)(void *context, struct node *node, bool current);
    /* Returns a pid, and tree_exited() will follow; or -errno with the cause in `why`. */
    pid_t (*spawn)(void *context, struct node *child, struct buf *why);
    void (*stop)(void *context, struct node *child);
    void (*kill)(void *context, struct node *child);
    /* Replaces the node's one deadline, at which tree_deadline() is due. NEVER clears it. */
    void (*set_deadline)(void *context, struct node *node, nsec_t when);
    void (*emit)(void *context, struct node *node, const struct tree_event *event);
    /* The tree no longer needs a root spec that tree_new() or tree_reload() has accepted. */
    void (*release)(void *context, struct spec *root);
    /* The root has ended: by a shutdown, by an essential member, or by giving up. */
    void (*finished)(void *context, struct outcome outcome);
};

/* Builds the tree, stopped. Returns nullptr without memory. */
struct tree *tree_new(struct spec *root, const struct tree_ops *ops, void *context);

/* Frees it in whatever state. Requests still open are answered with FAULT_CLOSED. */
void tree_free(struct tree *tree);

/* Starts the root: at first, or again after it has finished by itself. */
void tree_boot(struct tree *tree);

/* Does what is due, but spawns and signals no more once the clock passes `until`. Returns true if
 * work is left, which the next call takes up in the same order. */
bool tree_work(struct tree *tree, nsec_t until);

/* ---- Inputs ---- */

/* A child that is starting has become ready. Ignored in any other state. */
void tree_ready(struct node *child);

/* What the child says of itself, for `detail` until the run ends. */
void tree_status_text(struct node *child, const char *text);

/* Stops the node's run and applies policy as if it had ended for `reason`. Returns false, and
 * does nothing, unless it is starting or running. */
bool tree_condemn(struct node *node, enum reason reason, const char *detail);

struct tree_exit {
    int code;
    int signal;
    bool never_ran;
    const char *detail;
};

/* The main process is gone, and its leftovers have been asked to stop. */
void tree_lingering(struct node *child, const struct tree_exit *exit);

/* All of the run is gone. */
void tree_exited(struct node *child, const struct tree_exit *exit);

void tree_deadline(struct node *node);

/* ---- Verbs ----
 *
 * A verb returns a fault with its cause in `why`, or FAULT_NONE. In that case its request, unless
 * nullptr, is answered exactly once by a later tree_work(). */

struct tree_request {
    /* `node` is the one that a fault is about, or the one asked for; nullptr once it is removed. */
    void (*answer)(struct tree_request *request, enum fault fault, const char *message,
                   struct node *node);

    /* The rest is the tree's own. */
    struct tree *tree;
    struct node *node;
    LIST_ENTRY(tree_request) of_node;
    TAILQ_ENTRY(tree_request) of_tree;
    uint64_t epoch;
    char *message;
    char *culprit;
    enum fault fault;
    uint8_t goal;
    bool settled;
};

/* Withdraws a request that has not been answered. What it asked for still happens. */
void tree_cancel(struct tree_request *request);

/* These three are answered once the node is ready, or with FAULT_START_FAILED. tree_start() also
 * starts what was stopped, or has failed for good, below a group. */
enum fault tree_start(struct node *node, struct tree_request *request, struct buf *why);
enum fault tree_restart(struct node *node, struct tree_request *request, struct buf *why);
enum fault tree_roll(struct node *node, struct tree_request *request, struct buf *why);

/* Answered once the node is down, or with FAULT_TIMEOUT if part of it is abandoned. */
enum fault tree_stop(struct node *node, struct tree_request *request, struct buf *why);

/* The group that a new node of this name would join, or a fault. */
enum fault tree_parent_for(struct tree *tree, const char *name, struct node **parent,
                           struct buf *why);

/* Adds a dynamic member. Answered once it is spawned, or at once if it must wait for a gate. */
enum fault tree_add(struct node *parent, struct spec *spec, struct tree_request *request,
                    struct buf *why);

/* Stops a node and removes it. Answered as tree_stop(). */
enum fault tree_remove(struct node *node, struct tree_request *request, struct buf *why);

/* Answered once the instances that go are gone and the new ones are ready. */
enum fault tree_scale(struct node *group, uint32_t instances, struct tree_request *request,
                      struct buf *why);

enum tree_change { CHANGE_ADDED, CHANGE_REMOVED, CHANGE_RESTARTED, CHANGE_UPDATED };

/* `key` is what causes a restart or an update, and nullptr otherwise. */
typedef void tree_change_fn(void *context, enum tree_change change, const char *name,
                            const char *key);

/* Tells what tree_reload() would change. */
void tree_diff(struct tree *tree, const struct spec *root, tree_change_fn *report, void *context);

/* Turns the tree into `root`, and tells what that changes. Answered once the tree has that shape
 * and instances have rolled, or with FAULT_START_FAILED if a roll has met a failure. */
enum fault tree_reload(struct tree *tree, struct spec *root, tree_change_fn *report, void *context,
                       struct tree_request *request, struct buf *why);

/* Stops the tree in order and for good. With `now`, all that is left is killed at once. */
void tree_shutdown(struct tree *tree, bool now);

/* ---- Reading ---- */

struct node *tree_root(const struct tree *tree);

/* nullptr if there is none. A leading or trailing slash is allowed. */
struct node *tree_find(const struct tree *tree, const char *name);

/* As tree_find(), but with FAULT_UNKNOWN_NAME and a hint in `why`. */
enum fault tree_lookup(const struct tree *tree, const char *name, struct node **node,
                       struct buf *why);

/* The node after `node` within `top`, parents first and in start order; nullptr after the last. */
struct node *tree_next(const struct node *top, const struct node *node);

const char *node_name(const struct node *node);
struct spec *node_spec(const struct node *node);
struct node *node_parent(const struct node *node); /* nullptr for the root */
void *node_data(const struct node *node);
uint64_t node_epoch(const struct node *node);
int32_t node_instance(const struct node *node); /* or -1 */

struct node_status {
    enum state state;
    struct outcome last_exit; /* REASON_NONE before the first */
    pid_t pid;                /* or 0 */
    uint32_t attempts;
    uint32_t restarts_in_window; /* a group's */
    uint32_t restarts;           /* by policy, in the node's whole life */
    uint32_t give_ups;
    bool held;  /* an operator has stopped it */
    nsec_t age; /* in this state */
};

void node_status(const struct node *node, struct node_status *status);

/* Adds a sentence on what the node waits for or why it ended, if there is anything to say. */
void node_detail(const struct node *node, struct buf *out);
