#include "tree/request.h"

#include "tree/plan.h"
#include "tree/status.h"

#include <string.h>

static bool is_hopeful(const struct tree_request *request)
{
    return request->goal <= GOAL_SCALED;
}

static void leave_queue(struct tree_request *request)
{
    if (request->settled)
        TAILQ_REMOVE(&request->tree->settled, request, of_tree);
    else if (is_hopeful(request))
        TAILQ_REMOVE(&request->tree->hopeful, request, of_tree);
}

/* A settled request stays on its node's list, to learn if the node goes before the answer. */
static void settle(struct tree_request *request, enum fault fault, const struct node *culprit,
                   const char *message)
{
    if (request->settled)
        return;
    leave_queue(request);
    TAILQ_INSERT_TAIL(&request->tree->settled, request, of_tree);
    request->settled = true;
    request->fault = fault;
    request->message = message ? strdup(message) : nullptr;
    request->culprit = culprit ? strdup(culprit->name) : nullptr;
}

static void succeed(struct tree_request *request)
{
    settle(request, FAULT_NONE, nullptr, nullptr);
}

void request_settle_all(struct node *node, enum goal goal, enum fault fault,
                        const struct node *culprit, const char *message)
{
    struct tree_request *request;

    LIST_FOREACH(request, &node->requests, of_node)
        if (request->goal == goal && node->epoch >= request->epoch)
            settle(request, fault, culprit, message);
}

static void succeed_all(struct node *node, enum goal goal)
{
    request_settle_all(node, goal, FAULT_NONE, nullptr, nullptr);
}

const struct node *request_obstacle(const struct node *node, struct buf *why)
{
    if (plan_is_hopeless(node)) {
        buf_printf(why, "%s %s", node->name,
                   node->phase == PHASE_ABANDONED
                       ? "is held back until its last run, which outlived its stop, has gone"
                       : "was stopped before it was ready");
        return node;
    }

    const struct node *gate = plan_blocker(node);
    if (!gate || !plan_is_hopeless(gate))
        return nullptr;
    buf_printf(why, "%s is ", node->name);
    status_add_waiting_for(gate, why);
    return gate;
}

static void check_hope(struct tree_request *request)
{
    AUTO_BUF struct buf why = {};
    struct node *node = request->node;
    const struct node *culprit;

    if (request->goal == GOAL_SPAWNED) {
        if (!is_up(node->parent) || !plan_will_run(node) || plan_holder(node))
            succeed(request);
    } else if (request->goal == GOAL_SCALED && !is_up(node)) {
        request_group_stepped(node);
    } else if ((culprit = request_obstacle(node, &why))) {
        settle(request, FAULT_START_FAILED, culprit, buf_str(&why));
    }
}

void request_recheck(struct tree *tree)
{
    struct tree_request *request = TAILQ_FIRST(&tree->hopeful);

    for (struct tree_request *next; request; request = next) {
        next = TAILQ_NEXT(request, of_tree);
        check_hope(request);
    }
}

void request_wait(struct tree_request *request, struct node *node, enum goal goal, uint64_t epoch)
{
    if (!request)
        return;
    *request = (struct tree_request){
        .answer = request->answer, .tree = node->tree, .node = node, .goal = goal, .epoch = epoch
    };
    LIST_INSERT_HEAD(&node->requests, request, of_node);
    if (is_hopeful(request))
        TAILQ_INSERT_TAIL(&node->tree->hopeful, request, of_tree);

    if (goal == GOAL_READY && node->phase == PHASE_RUNNING && node->epoch >= epoch)
        succeed(request);
    else if (goal == GOAL_READY || goal == GOAL_SPAWNED)
        check_hope(request);
    else if (goal == GOAL_FILLED || goal == GOAL_SCALED)
        node->tree->recheck = true;
    else if (goal >= GOAL_DOWN && !is_live(node))
        request_node_down(node);
}

void request_node_spawned(struct node *node)
{
    succeed_all(node, GOAL_SPAWNED);
}

void request_node_ready(struct node *node)
{
    request_node_spawned(node);
    succeed_all(node, GOAL_READY);
}

void request_node_failed(struct node *node)
{
    AUTO_BUF struct buf why = {};

    for (struct node *at = node; at; at = at->parent) {
        if (LIST_EMPTY(&at->requests))
            continue;
        if (why.len == 0)
            status_add_start_failure(node, &why);
        request_settle_all(at, GOAL_READY, FAULT_START_FAILED, node, buf_str(&why));
        request_settle_all(at, GOAL_FILLED, FAULT_START_FAILED, node, buf_str(&why));
        if (at != node)
            request_settle_all(at, GOAL_SCALED, FAULT_START_FAILED, node, buf_str(&why));
    }
}

/* Fails the requests with this goal on account of the abandoned child at or below `stuck`. */
static void fail_abandoned(struct node *node, enum goal goal, const struct node *stuck)
{
    AUTO_BUF struct buf why = {};
    const struct node *child = stuck;

    while (child->phase != PHASE_ABANDONED)
        child = tree_next(stuck, child);
    buf_printf(&why, "%s has not stopped in time and is abandoned", child->name);
    request_settle_all(node, goal, FAULT_TIMEOUT, child, buf_str(&why));
}

void request_node_down(struct node *node)
{
    if (LIST_EMPTY(&node->requests))
        return;
    if (holds_abandoned(node)) {
        fail_abandoned(node, GOAL_DOWN, node);
        fail_abandoned(node, GOAL_REMOVED, node);
    }
    succeed_all(node, GOAL_DOWN);
    request_node_spawned(node);
}

void request_node_kept(struct node *node)
{
    request_settle_all(node, GOAL_REMOVED, FAULT_DUPLICATE_CHILD, node,
                       "it was added again before it had gone");
}

void request_group_stepped(struct node *group)
{
    const struct node *member;

    if (LIST_EMPTY(&group->requests) || any_marked(group, PENDING | DOOMED))
        return;
    if (group->phase == PHASE_RUNNING)
        succeed_all(group, GOAL_FILLED);
    FOR_EACH_MARKED(member, group, LEAVING, 0)
        if (member->phase != PHASE_ABANDONED)
            return;
    if ((member = marked_from(group, 0, LEAVING, 0)))
        fail_abandoned(group, GOAL_SCALED, member);
    succeed_all(group, GOAL_SCALED);
}

void request_node_removed(struct node *node)
{
    AUTO_BUF struct buf why = {};

    for (struct tree_request *request; (request = LIST_FIRST(&node->requests));) {
        buf_clear(&why);
        buf_printf(&why, "%s has been removed", node->name);
        if (request->goal >= GOAL_DOWN)
            succeed(request);
        else
            settle(request, FAULT_UNKNOWN_NAME, nullptr, buf_str(&why));
        /* Its answer is the node's status, and there is none left to give. */
        if (request->goal == GOAL_SPAWNED && !request->fault) {
            request->fault = FAULT_UNKNOWN_NAME;
            request->message = buf_take(&why);
        }
        LIST_REMOVE(request, of_node);
        request->node = nullptr;
    }
}

void request_close_all(struct tree *tree)
{
    struct tree_request *request;

    for (struct node *node = tree->root; node; node = tree_next(tree->root, node))
        LIST_FOREACH(request, &node->requests, of_node)
            settle(request, FAULT_CLOSED, nullptr, "the daemon is shutting down");
}

void tree_cancel(struct tree_request *request)
{
    leave_queue(request);
    if (request->node)
        LIST_REMOVE(request, of_node);
    free(request->message);
    free(request->culprit);
}

void request_answer_settled(struct tree *tree)
{
    for (struct tree_request *request; (request = TAILQ_FIRST(&tree->settled));) {
        AUTO_FREE char *message = request->message;
        struct node *node = request->culprit ? tree_find(tree, request->culprit) : request->node;

        request->message = nullptr;
        tree_cancel(request);
        request->answer(request, request->fault, message ? message : "", node);
    }
}
