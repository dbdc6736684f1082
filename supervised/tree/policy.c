#include "tree/policy.h"

#include "tree/plan.h"
#include "tree/run.h"
#include "tree/status.h"

#include <sys/param.h>

/* When no process can be made at all, trying again at once would only spin. */
constexpr nsec_t STARVED_DELAY = 100 * MSEC;

bool policy_restarts(enum restart restart, enum reason reason)
{
    return restart == RESTART_PERMANENT || (restart == RESTART_TRANSIENT && reason != REASON_DONE);
}

static bool ends_root(const struct node *node)
{
    if (node->phase != PHASE_STOPPING || node->verdict == REASON_CANCELLED)
        return false;
    for (const struct node *at = node; at != node->tree->root; at = at->parent)
        if (!at->spec->essential || policy_restarts(at->spec->restart, node->verdict) ||
            has(at, DOOMED | PLANNED | VICTIM) || is_dormant(at))
            return false;
    return true;
}

struct node *policy_decider(const struct tree *tree)
{
    struct node *node = tree->root;

    while (node && !ends_root(node))
        node = tree_next(tree->root, node);
    return node;
}

static bool spend_budget(struct node *group)
{
    const struct spec *spec = group->spec;
    nsec_t now = tree_now(group->tree);
    uint32_t spent = window_count(&group->group->window, spec, now);

    if (spec->max_restarts != UNLIMITED_RESTARTS && spent >= spec->max_restarts)
        return false;
    window_add(&group->group->window, spec, now);
    return true;
}

static nsec_t backoff(const struct node *node)
{
    const struct settings *settings = node->spec->settings;
    nsec_t delay = 0;

    if (settings->backoff == BACKOFF_EXP && !node->healthy) {
        uint32_t doublings = MIN(node->attempts - 1, 62);

        delay = settings->backoff_base > settings->backoff_cap >> doublings
                    ? settings->backoff_cap
                    : settings->backoff_base << doublings;
    }
    return node->starved ? MAX(delay, STARVED_DELAY) : delay;
}

static bool comes_back_with_set(const struct node *member)
{
    return !is_dormant(member) && (has(member, PLANNED) || member->spec->essential ||
                                   member->spec->restart != RESTART_TEMPORARY);
}

static void restart_set(struct node *group, uint32_t first, nsec_t delay)
{
    struct node *member;

    FOR_EACH_FOUND(member, member_from(group, MAX(first, from_))) {
        if (is_live(member))
            mark(member, DOOMED);
        if (comes_back_with_set(member)) {
            plan_restart(member, PAUSED, delay);
        } else {
            member->summoned = false;
            plan_cancel(member);
        }
    }
    group->group->pause = delay;
    node_set_deadline(group, NEVER);
}

static void restart(struct node *member)
{
    struct node *group = member->parent;

    member->attempts += member->attempts < UINT32_MAX;
    nsec_t delay = backoff(member);
    if (group->spec->strategy == ONE_FOR_ONE)
        plan_restart(member, delay ? BACKOFF : DUE, delay);
    else
        restart_set(group, group->spec->strategy == ONE_FOR_ALL ? 0 : member->index, delay);
}

/* Ends the group because of a member, and keeps the cause for its status. */
static void end_group(struct node *member, struct outcome outcome, struct buf *cause)
{
    struct node *group = member->parent;

    buf_printf(cause, "%s ", member->name);
    status_add_ending(member, cause);
    node_set_detail(group, "%s", buf_str(cause));
    group->starved = member->starved;
    run_stop(group, outcome.reason);
    group->group->ending = outcome;
}

void policy_apply(struct node *member, struct outcome outcome)
{
    AUTO_BUF struct buf cause = {};
    struct node *group = member->parent;

    if (!policy_restarts(member->spec->restart, outcome.reason)) {
        member->summoned = false;
        if (member->spec->essential) {
            buf_puts(&cause, "its essential member ");
            end_group(member, outcome, &cause);
        }
    } else if (spend_budget(group)) {
        restart(member);
    } else {
        buf_printf(&cause, "gave up, as it allows %u restart%s in ", group->spec->max_restarts,
                   group->spec->max_restarts == 1 ? "" : "s");
        clock_add_duration(&cause, group->spec->window);
        buf_puts(&cause, " and ");
        end_group(member, (struct outcome){ .reason = REASON_FAILED, .code = -1 }, &cause);
        group->group->gave_up = true;
    }
}
