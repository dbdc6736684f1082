#include "tree/roll.h"

#include "tree/plan.h"
#include "tree/request.h"
#include "tree/run.h"
#include "tree/status.h"

void roll_drop(struct node *group)
{
    struct node *member;

    if (!group->group->rolls)
        return;
    LIST_REMOVE(group, group->of_rolls);
    group->group->rolls = false;
    group->group->rolling = nullptr;
    FOR_EACH_MARKED(member, group, STALE, 0)
        unmark(member, STALE);
}

static void tell_failure(struct node *group, const struct node *culprit, const char *message)
{
    struct tree *tree = group->tree;

    request_settle_all(group, GOAL_ROLLED, FAULT_START_FAILED, culprit, message);
    if (!tree->next)
        request_settle_all(tree->root, GOAL_RELOADED, FAULT_START_FAILED, culprit, message);
}

static void fail(struct node *group, const struct node *culprit, struct buf *why)
{
    buf_printf(why, "; the rest of %s is left as it was", group->name);
    tell_failure(group, culprit, buf_str(why));
    roll_drop(group);
}

/* The roll still happens if the gate opens, but nobody should wait for a gate that has failed. */
static void wait_for_gate(struct node *group)
{
    AUTO_BUF struct buf why = {};
    struct node *gate = plan_gate_before(group);

    if (gate && (plan_is_hopeless(gate = plan_cause(gate)) || gate->attempts > 0)) {
        buf_printf(&why, "the rolling restart of %s is ", group->name);
        status_add_waiting_for(gate, &why);
        tell_failure(group, gate, buf_str(&why));
    }
}

void roll_abandon(struct node *group)
{
    if (group->group->rolls)
        request_settle_all(group, GOAL_ROLLED, FAULT_START_FAILED, group,
                           "the group was stopped in the middle of the rolling restart");
    roll_drop(group);
}

void roll_begin(struct node *group)
{
    struct group *roll = group->group;

    if (!roll->rolls)
        LIST_INSERT_HEAD(&group->tree->rolls, group, group->of_rolls);
    roll->rolls = true;
    /* The member in hand is out of date itself, so there is no point in waiting for it. */
    if (roll->rolling && has(roll->rolling, STALE))
        roll->rolling = nullptr;
    mark_upward(group, DIRTY);
}

/* A member that is not serving goes first: if the new version is bad, that costs nothing. */
static struct node *pick(struct node *group)
{
    struct node *member;

    FOR_EACH_MARKED(member, group, PLANNED | PENDING, 0)
        if (has(member, STALE))
            return member;
    return marked_from(group, 0, STALE, 0);
}

static void replace(struct node *group, struct node *member)
{
    group->group->rolling = member;
    group->group->roll_epoch = member->epoch + 1;
    run_reset_counters(member);
    if (is_up(member) && !has(member, DOOMED))
        run_stop(member, REASON_CANCELLED);
    if (!has(member, PAUSED))
        plan_start(member);
}

void roll_step(struct node *group)
{
    AUTO_BUF struct buf why = {};
    struct group *roll = group->group;

    if (!roll->rolls)
        return;
    if (has(group, DEFERRED)) {
        wait_for_gate(group);
        return;
    }
    if (roll->rolling && !has(roll->rolling, PLANNED | VICTIM) && !is_live(roll->rolling))
        roll->rolling = nullptr;

    while (!roll->rolling) {
        struct node *member = pick(group);
        if (!member) {
            request_settle_all(group, GOAL_ROLLED, FAULT_NONE, nullptr, nullptr);
            roll_drop(group);
            return;
        }

        /* It could not come back past a closed gate, so it goes on serving until that opens. */
        struct node *gate = is_dormant(member) ? nullptr : plan_holder(member);
        if (gate && has(gate, STALE) && !is_dormant(gate)) {
            member = gate;
        } else if (gate && plan_is_hopeless(gate = plan_cause(gate))) {
            buf_printf(&why, "%s would be ", member->name);
            status_add_waiting_for(gate, &why);
            fail(group, gate, &why);
            return;
        } else if (gate) {
            return;
        }
        unmark(member, STALE);
        if (!is_dormant(member))
            replace(group, member);
    }

    const struct node *culprit =
        plan_will_run(roll->rolling) && roll->rolling->phase != PHASE_STOPPING
            ? request_obstacle(roll->rolling, &why)
            : nullptr;
    if (culprit)
        fail(group, culprit, &why);
}

void roll_wake_all(struct tree *tree)
{
    struct node *group;

    LIST_FOREACH(group, &tree->rolls, group->of_rolls)
        mark_upward(group, DIRTY);
}

static bool is_replacement(const struct node *member)
{
    const struct group *roll = member->parent->group;

    return roll->rolling == member && member->epoch >= roll->roll_epoch;
}

void roll_member_ready(struct node *member)
{
    if (is_replacement(member))
        member->parent->group->rolling = nullptr;
}

void roll_node_failed(struct node *node)
{
    for (struct node *at = node; at->parent; at = at->parent) {
        if (is_replacement(at)) {
            AUTO_BUF struct buf why = {};

            status_add_start_failure(node, &why);
            fail(at->parent, node, &why);
        }
    }
}
