/* Joins each node of the tree to its processes, its output, its target and its timer. */
#pragma once

#include "process/proc.h"
#include "tree/tree.h"

struct unit {
    struct daemon *daemon;
    struct node *node;
    struct proc *proc;
    struct source *source; /* nullptr for a group */
    struct target *target;
    ev_timer deadline;
};

/* The tree's way out, with the daemon as its context; and the processes' way back in. */
extern const struct tree_ops unit_tree_ops;
extern const struct proc_hooks unit_proc_hooks;

static inline struct unit *unit_of(const struct node *node)
{
    return node_data(node);
}
