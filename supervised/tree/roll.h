/* Replacing the STALE members of a group one at a time, each ready before the next is touched. */
#pragma once

#include "tree/node.h"

/* Begins to roll a group that is up, or takes more STALE members into the roll in progress. */
void roll_begin(struct node *group);

/* Goes on to the next member if the last one is ready. */
void roll_step(struct node *group);

/* Has every roll take a step, as what one waits for may lie outside its group. */
void roll_wake_all(struct tree *tree);

void roll_member_ready(struct node *member);

/* A node has failed before it was ready: a roll that was replacing it stops there. */
void roll_node_failed(struct node *node);

/* The group is stopping, which makes its roll moot. */
void roll_abandon(struct node *group);

/* Forgets the group's roll without a word to anyone. */
void roll_drop(struct node *group);
