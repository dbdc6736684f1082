/* What the daemon's log says of the tree. */
#pragma once

#include "tree/tree.h"

/* Logs the event, if it is news to someone who expects the tree to run as declared. */
void narrate_event(const struct node *node, const struct tree_event *event);

/* Logs one difference that a reload makes. */
void narrate_change(enum tree_change change, const char *name, const char *key);
