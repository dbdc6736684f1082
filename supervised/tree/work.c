/* The pass over the groups that have work: stops last to first, then starts first to last.
 *
 * A function that returns false has run out of time, and left marks that say where to go on. */
#include "tree/work.h"

#include "tree/plan.h"
#include "tree/reload.h"
#include "tree/request.h"
#include "tree/roll.h"
#include "tree/run.h"

static bool step(struct node *group);

static bool step_members(struct node *group)
{
    struct node *member;

    FOR_EACH_MARKED(member, group, DIRTY, 0) {
        if (!member->group)
            unmark(member, DIRTY);
        else if (!step(member))
            return false;
        if (has(member, LEAVING) && member->phase == PHASE_DOWN && !holds_abandoned(member)) {
            node_free(member);
            reload_name_freed(group->tree);
            mark_upward(group, DIRTY);
        }
    }
    return true;
}

static bool stop_members(struct node *group)
{
    struct node *last = last_marked(group, DOOMED, 0);
    bool one_at_a_time = last && plan_in_order(group, last) && !group->tree->killing;

    for (struct node *member; (member = last_marked(group, DOOMED, ENDING));) {
        if (one_at_a_time && any_marked(group, ENDING) && member != last)
            break;
        if (!work_has_time(group->tree))
            return false;
        run_stop(member, REASON_CANCELLED);
    }
    return true;
}

/* The backoff of a set begins when the last of its members has stopped. */
static void pause_set(struct node *group)
{
    if (!any_marked(group, PAUSED) || any_marked(group, DOOMED))
        node_set_deadline(group, NEVER);
    else if (group->group->pause == 0)
        tree_deadline(group);
    else if (group->deadline == NEVER)
        node_set_deadline(group, tree_now(group->tree) + group->group->pause);
}

static bool start_members(struct node *group)
{
    struct node *member;

    FOR_EACH_MARKED(member, group, QUEUED | DEFERRED, ENDING | VICTIM) {
        if (!is_up(group))
            break;
        if (plan_holder(member) && group->spec->order == ORDER_SEQUENTIAL)
            break;
        bool deferred = has(member, DEFERRED) && has(group, DEFERRED);
        /* With no gate before the group, its turn comes in this pass: nobody may overtake. */
        if (deferred && !plan_gate_before(group))
            break;
        if (deferred || plan_holder(member))
            continue;
        if (!work_has_time(group->tree))
            return false;
        unmark(member, DEFERRED);
        if (has(member, QUEUED))
            run_begin(member);
        if (member->group) {
            mark_upward(member, DIRTY);
            if (!step(member))
                return false;
        }
    }
    return true;
}

static bool step_once(struct node *group)
{
    if (!step_members(group) || !stop_members(group))
        return false;
    if (group->phase == PHASE_STOPPING && !any_marked(group, DOOMED))
        run_group_ended(group);
    if (is_up(group)) {
        pause_set(group);
        roll_step(group);
        if (!start_members(group))
            return false;
    }
    if (is_up(group) && !any_marked(group, PENDING) && group->parent)
        run_group_ready(group);
    request_group_stepped(group);
    return true;
}

static bool step(struct node *group)
{
    while (has(group, DIRTY)) {
        unmark(group, DIRTY);
        if (!step_once(group)) {
            mark_upward(group, DIRTY);
            return false;
        }
    }
    return true;
}

static void queue_due(struct node *group)
{
    struct node *member;

    unmark(group, DUE_BELOW);
    FOR_EACH_MARKED(member, group, DUE | DUE_BELOW, 0) {
        if (has(member, DUE_BELOW))
            queue_due(member);
        if (has(member, DUE)) {
            unmark(member, DUE);
            mark(member, QUEUED);
            mark_upward(group, DIRTY);
        }
    }
}

static void tell_if_finished(struct tree *tree)
{
    struct outcome cancelled = { .reason = REASON_CANCELLED, .code = -1 };

    if ((tree->closing || tree->over) && !tree->told && tree->root->phase == PHASE_DOWN) {
        tree->told = true;
        tree->ops->finished(tree->context, tree->over ? tree->ending : cancelled);
    }
}

bool tree_work(struct tree *tree, nsec_t until)
{
    bool more;

    tree->until = until;
    do {
        /* Restarts join between passes, so that a crash storm cannot starve later members. */
        if (!tree->interrupted)
            queue_due(tree->top);
        tree->interrupted = !step(tree->top) || !reload_step(tree);
        if (tree->recheck) {
            tree->recheck = false;
            request_recheck(tree);
            roll_wake_all(tree);
        }
        more = tree->interrupted || has(tree->top, DIRTY | DUE_BELOW);
    } while (more && work_has_time(tree));

    if (!has(tree->top, DIRTY))
        reload_check_done(tree);
    request_answer_settled(tree);
    tell_if_finished(tree);
    return more;
}
