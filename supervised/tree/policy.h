/* What a group does when the run of a member ends: whether to restart, at what cost, and whom. */
#pragma once

#include "tree/node.h"

/* Whether a node of this restart type is started again after a run that ended for `reason`. */
bool policy_restarts(enum restart restart, enum reason reason);

/* Applies the group's policy to a member whose run has ended for a cause of its own. */
void policy_apply(struct node *member, struct outcome outcome);

/* The node that is ending by itself and will take the root with it once it is gone, or nullptr. */
struct node *policy_decider(const struct tree *tree);
