/* What operators ask for. No verb touches a sibling or costs budget. */
#include "tree/plan.h"
#include "tree/policy.h"
#include "tree/reload.h"
#include "tree/request.h"
#include "tree/roll.h"
#include "tree/run.h"
#include "tree/status.h"

#include <string.h>

/* Refuses unless something could be started in this group. */
static enum fault check_open(const struct node *group, struct buf *why)
{
    if (group->tree->closing || group->tree->over)
        return buf_fail(why, FAULT_CLOSED, "the daemon is shutting down");
    if (plan_will_run(group))
        return FAULT_NONE;
    while (!plan_will_run(group->parent))
        group = group->parent;
    return buf_fail(why, FAULT_CLOSED, "the group %s is %s", group->name,
                    has(group, LEAVING) ? "being removed" : "stopped; start it first");
}

static enum fault check_startable(const struct node *node, struct buf *why)
{
    if (has(node, LEAVING))
        return buf_fail(why, FAULT_CLOSED, "%s is being removed", node->name);
    return check_open(node->parent, why);
}

static void wake(struct node *node)
{
    node->held = false;
    node->summoned = true;
    run_reset_counters(node);
    if (!is_up(node->parent))
        return; /* it starts with its group */
    if (has(node, PAUSED)) {
        node->parent->group->pause = 0;
        mark_upward(node->parent, DIRTY);
    } else if (!is_up(node) || has(node, DOOMED)) {
        plan_start(node);
    }
}

/* A node that its group is about to stop keeps its place in that order. */
static void stop_now(struct node *node)
{
    if (is_up(node) && !has(node, DOOMED))
        run_stop(node, REASON_CANCELLED);
}

static bool is_left_down(const struct node *node)
{
    bool failed = node->phase == PHASE_DOWN && node->last.reason == REASON_FAILED;

    return node->spec->autostart && node->phase != PHASE_ABANDONED &&
           (node->held || (failed && is_up(node->parent) && !plan_will_run(node)));
}

/* Wakes all below that an operator has stopped or that has failed for good, in the order of the
 * whole tree. Returns whether the group has any to wait for. */
static bool wake_members(struct node *group)
{
    bool any = false;
    struct node *member;

    FOR_EACH_MEMBER(member, group) {
        if (has(member, LEAVING))
            continue;
        if (is_left_down(member)) {
            wake(member);
            if (has(member, QUEUED))
                mark_upward(member, DEFERRED);
            any = true;
        }
        if (member->group && wake_members(member) && is_up(member) && !has(member, DOOMED)) {
            mark(member, PENDING);
            plan_refresh_gate(member);
            any = true;
        }
    }
    return any;
}

enum fault tree_start(struct node *node, struct tree_request *request, struct buf *why)
{
    enum fault fault = check_startable(node, why);

    if (fault)
        return fault;
    wake(node);
    bool starts = !is_up(node) || has(node, DOOMED);
    bool fills = node->group && wake_members(node) && !starts && node->phase == PHASE_RUNNING;
    unmark(node->tree->top, DEFERRED);
    request_wait(request, node, fills ? GOAL_FILLED : GOAL_READY, node->epoch + starts);
    return FAULT_NONE;
}

enum fault tree_restart(struct node *node, struct tree_request *request, struct buf *why)
{
    enum fault fault = check_startable(node, why);

    if (fault)
        return fault;

    struct node *gate = is_up(node) ? plan_holder(node) : nullptr;
    if (gate && plan_is_hopeless(gate = plan_cause(gate))) {
        buf_printf(why, "%s is left running, as it would be ", node->name);
        status_add_waiting_for(gate, why);
        return FAULT_START_FAILED;
    }
    stop_now(node);
    wake(node);
    request_wait(request, node, GOAL_READY, node->epoch + 1);
    return FAULT_NONE;
}

enum fault tree_roll(struct node *node, struct tree_request *request, struct buf *why)
{
    struct node *member;

    if (!node->group || !is_up(node) || has(node, DOOMED))
        return tree_restart(node, request, why);

    enum fault fault = check_startable(node, why);
    if (fault)
        return fault;
    FOR_EACH_MEMBER(member, node)
        if (member != node->group->rolling || member->epoch >= node->group->roll_epoch)
            mark(member, STALE);
    unmark(node, DEFERRED);
    roll_begin(node);
    request_wait(request, node, GOAL_ROLLED, 0);
    return FAULT_NONE;
}

static void hold(struct node *node)
{
    node->held = true;
    node->summoned = false;
    plan_cancel(node);
    stop_now(node);
}

enum fault tree_stop(struct node *node, struct tree_request *request, struct buf *)
{
    hold(node);
    request_wait(request, node, GOAL_DOWN, 0);
    return FAULT_NONE;
}

enum fault tree_parent_for(struct tree *tree, const char *name, struct node **parent,
                           struct buf *why)
{
    char path[NAME_SIZE] = "/";
    struct node *group;

    if (strlen(name) > MAX_NAME)
        return buf_fail(why, FAULT_LIMIT, "a name may have at most %d bytes", MAX_NAME);
    if (tree_find(tree, name))
        return buf_fail(why, FAULT_DUPLICATE_CHILD, "there is a node named %s already", name);

    const char *slash = strrchr(name, '/');
    if (slash && slash != name)
        *(char *)mempcpy(path, name, (size_t)(slash - name)) = '\0';
    enum fault fault = tree_lookup(tree, path, &group, why);
    if (fault)
        return fault;
    if (!group->group)
        return buf_fail(why, FAULT_INVALID_SPEC, "%s is a child, not a group", group->name);
    if (group->spec->instance)
        return buf_fail(why, FAULT_INVALID_SPEC, "%s holds instances; use `scale`", group->name);
    if (!(fault = check_open(group, why)))
        *parent = group;
    return fault;
}

static void refresh_gates_above(const struct node *node)
{
    for (struct node *group = node->parent; group->parent; group = group->parent)
        plan_refresh_gate(group);
}

static void admit(struct node *node)
{
    if (is_up(node->parent) && !is_dormant(node))
        plan_start(node);
    if (plan_is_gate(node))
        refresh_gates_above(node);
}

enum fault tree_add(struct node *parent, struct spec *spec, struct tree_request *request,
                    struct buf *why)
{
    struct node *node;

    if (tree_find(parent->tree, spec->name))
        return buf_fail(why, FAULT_DUPLICATE_CHILD, "there is a node named %s already", spec->name);

    enum fault fault = node_new(parent, spec, -1, &node, why);
    if (fault)
        return fault;
    node->dynamic = true;
    admit(node);
    request_wait(request, node, GOAL_SPAWNED, 0);
    return FAULT_NONE;
}

static void dismiss(struct node *node)
{
    bool was_gate = plan_is_gate(node);

    mark(node, LEAVING);
    unmark(node, GATE);
    plan_cancel(node);
    if (was_gate)
        refresh_gates_above(node);
    mark_upward(node, DIRTY);
    node->tree->shifted = true;
}

enum fault tree_remove(struct node *node, struct tree_request *request, struct buf *why)
{
    if (node == node->tree->root)
        return buf_fail(why, FAULT_INVALID_PARAMS, "the root cannot be removed; use `shutdown`");
    dismiss(node);
    stop_now(node);
    request_wait(request, node, GOAL_REMOVED, 0);
    return FAULT_NONE;
}

/* Makes every missing instance below `count`, stopped; or none of them. */
static enum fault make_instances(struct node *group, uint32_t count, struct buf *why)
{
    enum fault fault = FAULT_NONE;
    char name[NAME_SIZE];
    struct node *member;

    for (uint32_t i = 0; !fault && i < count; i++)
        if (!tree_find(group->tree, instance_name(group->name, i, name)) &&
            !(fault = node_new(group, group->spec->instance, (int32_t)i, &member, why)))
            member->rank = 1;
    FOR_EACH_MEMBER(member, group)
        if (fault && member->rank)
            node_free(member);
    return fault;
}

enum fault tree_scale(struct node *group, uint32_t instances, struct tree_request *request,
                      struct buf *why)
{
    struct node *member;

    if (!group->group || !group->spec->instance)
        return buf_fail(why, FAULT_INVALID_SPEC, "%s has no `instances` key to scale", group->name);
    if (group->tree->closing)
        return buf_fail(why, FAULT_CLOSED, "the daemon is shutting down");
    if (instances > MAX_NODES)
        return buf_fail(why, FAULT_LIMIT, "the tree may have at most %d nodes", MAX_NODES);

    enum fault fault = make_instances(group, instances, why);
    if (fault)
        return fault;
    FOR_EACH_MEMBER(member, group) {
        if ((uint32_t)member->instance >= instances) {
            dismiss(member);
            if (is_live(member))
                mark(member, DOOMED);
        } else if (member->rank || has(member, LEAVING)) {
            request_node_kept(member);
            unmark(member, LEAVING);
            member->held = false;
            admit(member);
        }
        member->rank = (uint32_t)member->instance + 1;
    }
    members_arrange(&group->group->members);
    group->group->instances = instances;
    group->tree->shifted = true;
    mark_upward(group, DIRTY);
    request_wait(request, group, GOAL_SCALED, 0);
    return FAULT_NONE;
}

void tree_boot(struct tree *tree)
{
    if (tree->closing)
        return;
    tree->over = tree->told = false;
    wake(tree->root);
}

void tree_shutdown(struct tree *tree, bool now)
{
    struct node *root = tree->root;

    if (!tree->closing) {
        tree->closing = true;
        tree->told = false;
        tree->decider = policy_decider(tree);
        reload_drop(tree);
        hold(root);
    }
    if (now && !tree->killing) {
        tree->killing = true;
        for (struct node *node = root; node; node = tree_next(root, node)) {
            if (node->group)
                mark_upward(node, DIRTY);
            else if (node->phase == PHASE_STOPPING && node->stage != STOP_KILLED)
                run_overdue(node);
        }
    }
}
