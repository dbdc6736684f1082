/* Requests that wait for the tree. Each is settled by the first thing that decides it, and is
 * answered at the end of tree_work(). */
#pragma once

#include "tree/node.h"

enum goal {
    GOAL_SPAWNED,  /* the node has a process, or must wait for one */
    GOAL_READY,    /* a run numbered `epoch` or later is ready */
    GOAL_FILLED,   /* no member of the running group is still to get ready */
    GOAL_SCALED,   /* no member of the group is coming or going */
    GOAL_ROLLED,   /* the roll of the group is over */
    GOAL_RELOADED, /* on the root: no reload is in progress */
    GOAL_DOWN,
    GOAL_REMOVED,
};

/* Makes a request wait on a node; nullptr is allowed. If the goal is already met, or cannot be, it
 * is settled at once. */
void request_wait(struct tree_request *request, struct node *node, enum goal goal, uint64_t epoch);

/* Settles the node's requests with this goal. For a fault, `culprit` is whom it is about. */
void request_settle_all(struct node *node, enum goal goal, enum fault fault,
                        const struct node *culprit, const char *message);

/* Says why the node cannot become ready and returns the culprit, or returns nullptr. */
const struct node *request_obstacle(const struct node *node, struct buf *why);

/* What happens to nodes. */
void request_node_spawned(struct node *node);
void request_node_ready(struct node *node);
void request_node_failed(struct node *node); /* before it was ready */
void request_node_down(struct node *node);   /* or abandoned */
void request_node_removed(struct node *node);
void request_node_kept(struct node *node); /* after all, though it was leaving */
void request_group_stepped(struct node *group);

/* Fails the requests for starts that can no longer happen. */
void request_recheck(struct tree *tree);

void request_close_all(struct tree *tree);
void request_answer_settled(struct tree *tree);
