#include "tree/reload.h"

#include "tree/diff.h"
#include "tree/plan.h"
#include "tree/policy.h"
#include "tree/request.h"
#include "tree/roll.h"
#include "tree/run.h"
#include "tree/work.h"

static void condemn(struct node *node, enum fate fate)
{
    node->fate = fate;
    if (fate == FATE_RESTART && node->instance >= 0)
        return; /* instances go on serving, and are rolled afterwards */
    mark(node, VICTIM);
    if (is_live(node))
        mark_upward(node, RETIRING);
}

static void pardon_all(struct tree *tree)
{
    unmark(tree->top, RETIRING);
    for (struct node *node = tree->root; node; node = tree_next(tree->root, node)) {
        if (has(node, VICTIM)) {
            /* One that we have asked to stop would otherwise stay down. */
            if (node->phase == PHASE_STOPPING && !has(node, DOOMED | PLANNED) && !is_dormant(node))
                plan_start(node);
            mark_upward(node->parent, DIRTY);
        }
        unmark(node, VICTIM | RETIRING);
        node->fate = FATE_KEEP;
    }
    tree->recheck = true;
}

static void survey(struct tree *tree, tree_change_fn *report, void *context)
{
    diff_tree(&(struct diff){ report, context, condemn }, tree, tree->next);
    tree->shifted = false;
}

void reload_node_down(struct node *node)
{
    if (!has(node, RETIRING))
        return;
    do {
        unmark(node, RETIRING);
        node = node->parent;
    } while (node && !any_marked(node, RETIRING) && !(has(node, VICTIM) && is_live(node)));
}

/* A member that is ending or doomed is on its way already, in an order of its own. */
static bool retire(struct node *group)
{
    struct node *last = last_marked(group, RETIRING, 0);
    bool one_at_a_time = last && plan_in_order(group, last);
    struct node *member;

    FOR_EACH_MARKED(member, group, RETIRING, ENDING | DOOMED) {
        if (one_at_a_time && (member = last, has(member, ENDING | DOOMED)))
            break;
        if (!work_has_time(group->tree))
            return false;
        if (has(member, VICTIM))
            run_stop(member, REASON_CANCELLED);
        else if (!retire(member))
            return false;
        if (one_at_a_time)
            break;
    }
    return true;
}

/* Starts a node in its place in the order of the whole tree, though its groups are up. */
static void start_in_order(struct node *node)
{
    if (!is_up(node->parent) || is_dormant(node))
        return;
    run_reset_counters(node);
    if (has(node, PAUSED))
        return;
    plan_start(node);
    if (has(node, QUEUED))
        mark_upward(node, DEFERRED);
}

/* Whether the new spec would have started a node that the old one has left stopped. */
static bool revives(const struct node *node, const struct spec *spec)
{
    if (has(node, PLANNED) ||
        (is_live(node) && !has(node, DOOMED) && node->verdict != REASON_CANCELLED))
        return false;
    if (spec->autostart != node->spec->autostart)
        return spec->autostart;
    return spec->restart != node->spec->restart &&
           policy_restarts(spec->restart,
                           node->phase == PHASE_DOWN ? node->last.reason : REASON_CANCELLED);
}

static void update(struct node *node, struct spec *spec)
{
    bool restarts = node->fate == FATE_RESTART;
    bool revived = revives(node, spec);
    bool was_behind = is_up(node) && !node->group && node->launched != node->spec;

    /* `autostart` says what happens at a start; it stops nothing that is up. */
    if (node->spec->autostart != spec->autostart)
        node->summoned = !node->held && (is_up(node) || has(node, PLANNED));
    /* A run that is ending may be of an older spec than the one compared. */
    node_set_spec(node, spec, !restarts && (is_up(node) || node->launched == node->spec));
    node->fate = FATE_KEEP;
    unmark(node, VICTIM);
    if (node->launched)
        run_arm(node);

    if (restarts && node->instance >= 0 && is_up(node->parent))
        mark(node, STALE);
    if (revived || (restarts && !is_up(node)))
        start_in_order(node);
    if (was_behind && !restarts) /* the file is back at what it runs */
        unmark(node, STALE);
}

static void remove_victims(struct node *group)
{
    struct node *member;

    FOR_EACH_MEMBER(member, group) {
        if (member->fate != FATE_REMOVE) {
            if (member->group)
                remove_victims(member);
        } else if (!holds_abandoned(member)) {
            node_free(member);
        } else {
            member->fate = FATE_KEEP;
            mark(member, LEAVING);
            unmark(member, VICTIM | GATE);
            plan_cancel(member);
        }
    }
}

static void add(struct node *group, struct wanted *wanted)
{
    AUTO_BUF struct buf why = {};
    struct tree *tree = group->tree;

    if (wanted->node) {
        tree->name_taken = true;
        return;
    }
    enum fault fault = node_new(group, wanted->spec, wanted->instance, &wanted->node, &why);
    if (fault)
        request_settle_all(tree->root, GOAL_RELOADED, fault, nullptr, buf_str(&why));
    else
        start_in_order(wanted->node);
}

static void apply(struct node *group, struct spec *spec)
{
    uint32_t count = diff_wanted_count(group, spec);
    struct wanted wanted;

    group->group->instances = spec->instance ? count : 0;
    update(group, spec);
    for (uint32_t i = 0; i < count; i++) {
        diff_wanted(group, spec, i, &wanted);
        if (!diff_matches(&wanted))
            add(group, &wanted);
        else if (wanted.node->group)
            apply(wanted.node, wanted.spec);
        else
            update(wanted.node, wanted.spec);
        if (wanted.node) {
            wanted.node->rank = i + 1;
            wanted.node->dynamic = false;
            plan_refresh_gate(wanted.node);
        }
    }
    members_arrange(&group->group->members);
    if (spec->instance && any_marked(group, STALE)) {
        roll_begin(group);
        mark_upward(group, DEFERRED);
    }
    mark_upward(group, DIRTY);
}

static void let_go(struct tree *tree, struct spec *root)
{
    tree->ops->release(tree->context, root);
    spec_unref(root);
}

static void set_next(struct tree *tree, struct spec *next)
{
    if (tree->next) {
        pardon_all(tree);
        if (!tree->again)
            let_go(tree, tree->next);
    }
    tree->next = next;
    tree->again = false;
}

bool reload_step(struct tree *tree)
{
    if (!tree->next)
        return true;
    if (!has(tree->top, RETIRING) && tree->shifted) {
        pardon_all(tree);
        survey(tree, nullptr, nullptr);
    }
    if (has(tree->top, RETIRING))
        return retire(tree->top);

    struct spec *old = tree->again ? nullptr : tree->file;
    tree->file = tree->next;
    tree->next = nullptr;
    tree->again = tree->name_taken = false;
    tree->recheck = true;
    remove_victims(tree->root); /* all of them first, to make room under the limit on nodes */
    apply(tree->root, tree->file);
    unmark(tree->top, DEFERRED);
    if (old)
        let_go(tree, old);
    return true;
}

void reload_name_freed(struct tree *tree)
{
    if (tree->name_taken && !tree->next && !tree->closing) {
        tree->next = tree->file;
        tree->again = tree->shifted = true;
    }
}

void reload_check_done(struct tree *tree)
{
    if (!tree->next && LIST_EMPTY(&tree->rolls))
        request_settle_all(tree->root, GOAL_RELOADED, FAULT_NONE, nullptr, nullptr);
}

void reload_drop(struct tree *tree)
{
    set_next(tree, nullptr);
    request_settle_all(tree->root, GOAL_RELOADED, FAULT_CLOSED, nullptr,
                       "the daemon is shutting down");
}

enum fault tree_reload(struct tree *tree, struct spec *root, tree_change_fn *report, void *context,
                       struct tree_request *request, struct buf *why)
{
    if (tree->closing)
        return buf_fail(why, FAULT_CLOSED, "the daemon is shutting down");
    set_next(tree, spec_ref(root));
    survey(tree, report, context);
    request_wait(request, tree->root, GOAL_RELOADED, 0);
    return FAULT_NONE;
}
