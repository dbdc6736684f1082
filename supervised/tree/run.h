/* One run of a node, from its start to its end. Every change of phase is here. */
#pragma once

#include "tree/node.h"

/* Begins a run of a node that is down: spawns a child, or plans the members of a group. */
void run_begin(struct node *node);

/* A group that is up has no member left to wait for. */
void run_group_ready(struct node *group);

/* Asks a node that is up to stop. Its run will end with `reason`. */
void run_stop(struct node *node, enum reason reason);

/* The last member of a group that is stopping has gone. */
void run_group_ended(struct node *group);

/* A child that is stopping has had its time: it is killed or abandoned. */
void run_overdue(struct node *child);

/* Sets a child's deadline from its phase and its timeouts. */
void run_arm(struct node *child);

/* Zeroes what a node's backoff and budget have counted. */
void run_reset_counters(struct node *node);
