/* The difference between the tree and a spec. */
#pragma once

#include "tree/node.h"

/* One member that a group's spec asks for. */
struct wanted {
    struct spec *spec;
    int32_t instance;
    const char *name;
    struct node *node; /* the one that has the name now, or nullptr */
    char room[NAME_SIZE];
};

/* How many members `spec` asks of the running `group` (nullptr if it is new): `scale` holds until
 * the number in the file changes. */
uint32_t diff_wanted_count(const struct node *group, const struct spec *spec);

/* Fills in member number `i` of those. */
void diff_wanted(const struct node *group, const struct spec *spec, uint32_t i,
                 struct wanted *wanted);

/* Whether the node that has the name can become what is wanted. */
bool diff_matches(const struct wanted *wanted);

struct diff {
    tree_change_fn *report; /* or nullptr */
    void *context;
    /* Told of each node that must stop, but not of those below it; or nullptr. */
    void (*condemn)(struct node *node, enum fate fate);
};

void diff_tree(const struct diff *diff, struct tree *tree, const struct spec *root);
