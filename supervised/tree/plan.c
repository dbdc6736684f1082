#include "tree/plan.h"

static void unplan(struct node *node)
{
    if (has(node, BACKOFF))
        node_set_deadline(node, NEVER);
    unmark(node, PLANNED | DEFERRED);
    mark_upward(node->parent, DIRTY);
}

void plan_start(struct node *node)
{
    unplan(node);
    node->by_policy = false;
    /* If its group is stopping a set that the node is in, it comes back with that set. */
    mark(node, has(node, DOOMED) ? PAUSED : QUEUED);
    unmark(node, GATE);
    if (node->spec->autostart)
        mark(node, plan_is_gate(node) ? GATE | PENDING : PENDING);
}

void plan_restart(struct node *node, enum mark how, nsec_t delay)
{
    /* A start that was planned already keeps its nature: a first start is no restart. */
    if (!has(node, PLANNED))
        node->by_policy = true;
    unplan(node);
    node->delay = delay;
    if (plan_is_gate(node))
        mark(node, GATE | PENDING);
    if (how == DUE)
        plan_make_due(node);
    else
        mark(node, how);
    if (how == BACKOFF)
        node_set_deadline(node, tree_now(node->tree) + delay);
}

void plan_make_due(struct node *node)
{
    unmark(node, PLANNED);
    mark(node, DUE);
    mark_upward(node->parent, DUE_BELOW);
}

void plan_cancel(struct node *node)
{
    unplan(node);
    plan_pass_over(node);
    node->tree->recheck = true;
}

void plan_pass_over(struct node *node)
{
    if (!has(node, GATE))
        unmark(node, PENDING);
}

bool plan_is_gate(const struct node *node)
{
    const struct node *member;

    if (!node->spec->autostart || has(node, LEAVING))
        return false;
    if (!node->group)
        return node->spec->ready != nullptr;
    if (node->spec->instance)
        return node->spec->instance->ready != nullptr;
    FOR_EACH_MEMBER(member, node)
        if (plan_is_gate(member))
            return true;
    return false;
}

void plan_refresh_gate(struct node *node)
{
    /* A group that is up is a gate again while a reload has closed one inside it. */
    bool closes = node->group && has(node, DEFERRED) && any_marked(node, GATE);
    bool unready = has(node, PENDING | PLANNED) || node->phase == PHASE_STARTING;

    if (!is_up(node->parent) || !(closes || unready))
        return;
    if (plan_is_gate(node)) {
        mark(node, GATE | PENDING);
        return;
    }
    unmark(node, GATE);
    if (!node->spec->autostart || (!is_up(node) && !has(node, PLANNED)))
        plan_pass_over(node);
    mark_upward(node->parent, DIRTY);
}

bool plan_in_order(const struct node *group, const struct node *member)
{
    /* The daemon's own COMMAND comes after the tree and goes before it, whatever the order. */
    return (group->spec && group->spec->order == ORDER_SEQUENTIAL) ||
           (!member->group && member->spec->foreground);
}

struct node *plan_holder(const struct node *node)
{
    if (!plan_in_order(node->parent, node))
        return nullptr;

    struct node *gate = marked_from(node->parent, 0, GATE, 0);
    return gate && gate->index < node->index ? gate : nullptr;
}

struct node *plan_gate_before(const struct node *node)
{
    struct node *gate = plan_holder(node);

    while (!gate && node->parent->parent &&
           (!is_up(node->parent) || (has(node, DEFERRED) && has(node->parent, DEFERRED)))) {
        node = node->parent;
        gate = plan_holder(node);
    }
    return gate;
}

struct node *plan_blocker(const struct node *node)
{
    struct node *gate = !is_up(node) || has(node, DEFERRED) ? plan_gate_before(node) : nullptr;

    if (!gate && node->group)
        gate = marked_from(node, 0, GATE, 0);
    return gate ? plan_cause(gate) : nullptr;
}

struct node *plan_cause(struct node *gate)
{
    struct node *deeper = is_up(gate) || has(gate, QUEUED) ? plan_blocker(gate) : nullptr;

    return deeper ? deeper : gate;
}

static bool stays_up(const struct node *node)
{
    return is_up(node) && !has(node, DOOMED);
}

bool plan_will_run(const struct node *node)
{
    /* If a group above is down or on its way there, the node begins afresh with it, or not. */
    for (const struct node *above = node->parent; above; above = above->parent)
        if (!stays_up(above))
            return !is_dormant(node) && plan_will_run(node->parent);
    if (stays_up(node) || has(node, PLANNED))
        return true;
    /* What becomes of these two is decided when they are down. */
    bool fails = node->phase == PHASE_STOPPING && node->verdict != REASON_CANCELLED;
    return (has(node, VICTIM) || (fails && !has(node, DOOMED))) && !is_dormant(node);
}

bool plan_is_hopeless(const struct node *node)
{
    return node->phase == PHASE_ABANDONED || !plan_will_run(node);
}
