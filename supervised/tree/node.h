/* The tree's own view of a node: its data, its life in memory, and what can be asked about it. */
#pragma once

#include "tree/members.h"
#include "tree/tree.h"
#include "tree/window.h"

/* Where the node's run is. What is planned for the node is in its marks. */
enum phase : uint8_t { PHASE_DOWN, PHASE_STARTING, PHASE_RUNNING, PHASE_STOPPING, PHASE_ABANDONED };

/* How far a child's stop has come. */
enum stop_stage : uint8_t { STOP_ASKED, STOP_SLOW, STOP_KILLED };

/* What the reload in progress does to a node. */
enum fate : uint8_t { FATE_KEEP, FATE_RESTART, FATE_REMOVE };

struct group {
    struct members members;
    struct window window;
    nsec_t pause;          /* the backoff of the PAUSED members */
    struct outcome ending; /* while it stops: the code or signal of an essential member */
    bool gave_up;          /* while it stops */
    uint32_t give_ups;
    uint32_t abandoned; /* children, at any depth */
    uint32_t instances; /* the file's number, or the last `scale` */

    bool rolls;
    struct node *rolling; /* the member being replaced */
    uint64_t roll_epoch;  /* its first new run */
    LIST_ENTRY(node) of_rolls;
};

struct node {
    struct tree *tree;
    struct node *parent;
    struct group *group;   /* nullptr for a child */
    struct spec *spec;     /* for policy and for the next run */
    struct spec *launched; /* for a child's run in progress, or nullptr */
    void *data;
    char *detail;
    LIST_HEAD(, tree_request) requests;

    uint64_t epoch;
    nsec_t since; /* when the phase began */
    nsec_t deadline;
    nsec_t delay; /* the backoff before the planned start */

    uint32_t index;
    uint32_t rank; /* scratch, 0 between uses */
    unsigned marks;
    pid_t pid;
    uint32_t attempts;
    uint32_t restarts;
    int32_t instance;
    struct outcome last;

    enum phase phase;
    enum stop_stage stage;
    enum reason verdict; /* the reason that the run will end with, once it is stopping */
    enum fate fate;
    bool held : 1;      /* an operator stopped it */
    bool summoned : 1;  /* an operator started it, which `autostart = no` needs */
    bool dynamic : 1;   /* from `start-child` */
    bool by_policy : 1; /* the planned start is a restart */
    bool was_ready : 1; /* these three are about the latest run */
    bool healthy : 1;
    bool starved : 1; /* not even a process could be made */

    char name[];
};

TAILQ_HEAD(request_queue, tree_request);

struct tree {
    const struct tree_ops *ops;
    void *context;
    struct node *top; /* holds the root alone, so that the root is a member like any other */
    struct node *root;
    void *names; /* for tsearch() */
    uint32_t count;

    struct request_queue hopeful; /* wait for a start, which something else may rule out */
    struct request_queue settled;
    LIST_HEAD(, node) rolls;
    bool recheck; /* a hopeful request may have lost its hope */

    struct spec *file; /* the root spec last applied */
    struct spec *next; /* the one that waits for its victims to stop */
    bool again;        /* `next` is only `file` once more, as a name has come free */
    bool shifted;      /* nodes or runs have come or gone since `next` was surveyed */
    bool name_taken;   /* an abandoned child keeps a node of `file` from being made */

    struct node *decider;  /* was about to end the root by itself when a shutdown began */
    struct outcome ending; /* once `over` */

    nsec_t until;
    bool interrupted; /* a pass ran out of time */
    bool closing;
    bool killing;
    bool over; /* the root has ended by itself */
    bool told; /* `finished` has been called */
};

/* Makes a stopped node, with all below it, as the last member of `parent`. An instance gives its
 * number, anything else -1. */
enum fault node_new(struct node *parent, struct spec *spec, int32_t instance, struct node **made,
                    struct buf *why);

/* Frees a node and all below it. */
void node_free(struct node *node);

void node_set_spec(struct node *node, struct spec *spec, bool current);
void node_set_detail(struct node *node, const char *format, ...) PRINTF_LIKE(2, 3);
void node_clear_detail(struct node *node);
void node_set_deadline(struct node *node, nsec_t when);

/* Writes the name of instance `number` of a group; longer than MAX_NAME if it does not fit. */
enum { NAME_SIZE = MAX_NAME + 16 };
const char *instance_name(const char *group, uint32_t number, char out[NAME_SIZE]);

static inline nsec_t tree_now(const struct tree *tree)
{
    return tree->ops->now(tree->context);
}

static inline bool has(const struct node *node, unsigned marks)
{
    return node->marks & marks;
}

static inline bool is_up(const struct node *node)
{
    return node->phase == PHASE_STARTING || node->phase == PHASE_RUNNING;
}

/* Whether a stop would have to wait for it. */
static inline bool is_live(const struct node *node)
{
    return is_up(node) || node->phase == PHASE_STOPPING;
}

/* Whether it, or a child below it, has outlived its stop. */
static inline bool holds_abandoned(const struct node *node)
{
    return node->group ? node->group->abandoned > 0 : node->phase == PHASE_ABANDONED;
}

/* Whether policy must leave it stopped. */
static inline bool is_dormant(const struct node *node)
{
    return node->held || has(node, LEAVING) || (!node->spec->autostart && !node->summoned);
}
