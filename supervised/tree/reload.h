/* Turning the running tree into a new spec, in two steps.
 *
 * First the victims, nodes that go or that must restart, stop in reverse order within the tree as
 * it is. Then the tree takes its new shape at one stroke. A later reload simply names other
 * victims, so no state lies between two files. */
#pragma once

#include "tree/node.h"

/* Does what can be done now. Returns false if it ran out of time. */
bool reload_step(struct tree *tree);

/* Settles the reload requests if nothing is left to wait for. */
void reload_check_done(struct tree *tree);

/* A node is down or abandoned. */
void reload_node_down(struct node *node);

/* A node that was leaving has been freed. */
void reload_name_freed(struct tree *tree);

/* Gives up the reload in progress, for a shutdown. */
void reload_drop(struct tree *tree);
