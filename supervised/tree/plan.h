/* Starts that are planned, and the gates that keep them waiting. */
#pragma once

#include "tree/node.h"

/* Plans a start that is nobody's restart: a first one, an operator's, or a reload's. It comes
 * after the run in progress, if that is ending. */
void plan_start(struct node *node);

/* Plans a restart that policy has decided. `how` is PAUSED, BACKOFF or DUE. */
void plan_restart(struct node *node, enum mark how, nsec_t delay);

/* Lets a planned restart go ahead with the next pass. */
void plan_make_due(struct node *node);

/* Drops whatever start is planned. A gate that is closed stays closed. */
void plan_cancel(struct node *node);

/* Lets the group go on without a member that is not ready, unless that member is a gate. */
void plan_pass_over(struct node *node);

/* Whether the node keeps later members waiting until it is ready. */
bool plan_is_gate(const struct node *node);

/* Makes a node that is not ready a gate, or no gate, after a change to what it holds. */
void plan_refresh_gate(struct node *node);

/* Whether the order of `group` binds this member. */
bool plan_in_order(const struct node *group, const struct node *member);

/* The earlier sibling that would keep the node from starting, or nullptr. */
struct node *plan_holder(const struct node *node);

/* The closed gate that keeps the node from its planned start, at its own level or above. */
struct node *plan_gate_before(const struct node *node);

/* The closed gate that the node's readiness waits for in the end, other than itself; or nullptr. */
struct node *plan_blocker(const struct node *node);

/* What a closed gate waits for in the end: another gate, or itself. */
struct node *plan_cause(struct node *gate);

/* Whether the node is up to stay, or will be started with no operator's help. */
bool plan_will_run(const struct node *node);

/* Whether the node cannot become ready as things stand. */
bool plan_is_hopeless(const struct node *node);
