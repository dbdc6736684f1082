#include "tree/status.h"

#include "common/value.h"
#include "tree/plan.h"

#include <sys/param.h>

const char *tree_state_name(enum state state)
{
    static const char *const names[] = {
        [STATE_STOPPED] = "stopped",       [STATE_STARTING] = "starting",
        [STATE_RUNNING] = "running",       [STATE_STOPPING] = "stopping",
        [STATE_RESTARTING] = "restarting", [STATE_ABANDONED] = "abandoned",
    };

    return names[state];
}

const char *tree_reason_name(enum reason reason)
{
    static const char *const names[] = {
        [REASON_NONE] = "none",
        [REASON_DONE] = "done",
        [REASON_FAILED] = "failed",
        [REASON_CANCELLED] = "cancelled",
    };

    return names[reason];
}

/* The node whose planned start a node that is down will start by: itself, or a group above. */
static const struct node *starter(const struct node *node)
{
    for (; !is_up(node->parent); node = node->parent)
        if (is_dormant(node))
            return nullptr;
    return has(node, PLANNED) ? node : nullptr;
}

static enum state state_of(const struct node *node)
{
    static const enum state states[] = {
        [PHASE_STARTING] = STATE_STARTING,
        [PHASE_RUNNING] = STATE_RUNNING,
        [PHASE_STOPPING] = STATE_STOPPING,
        [PHASE_ABANDONED] = STATE_ABANDONED,
    };

    if (node->phase != PHASE_DOWN)
        return states[node->phase];

    const struct node *planned = starter(node);
    if (!planned)
        return STATE_STOPPED;
    return planned->by_policy && !has(planned, QUEUED) ? STATE_RESTARTING : STATE_STARTING;
}

void node_status(const struct node *node, struct node_status *status)
{
    nsec_t now = tree_now(node->tree);
    nsec_t age = now - node->since;
    bool healthy = node->phase == PHASE_RUNNING && age >= node->spec->settings->backoff_cap;

    *status = (struct node_status){
        .state = state_of(node),
        .last_exit = node->last,
        .pid = node->pid,
        .attempts = healthy ? 0 : node->attempts,
        .restarts = node->restarts,
        .held = node->held,
        .age = age,
    };
    if (node->group) {
        status->restarts_in_window = window_count(&node->group->window, node->spec, now);
        status->give_ups = node->group->give_ups;
    }
}

void tree_add_ending(struct buf *out, struct outcome outcome, const char *detail)
{
    char name[SIGNAL_NAME_SIZE];

    if (outcome.never_ran)
        buf_puts(out, "could not be started");
    else if (outcome.signal)
        buf_printf(out, "was killed by %s", value_signal_name(outcome.signal, name));
    else if (outcome.code >= 0)
        buf_printf(out, "exited with code %d", outcome.code);
    else
        buf_puts(out, outcome.reason == REASON_FAILED ? "failed" : "ended");
    if (detail)
        buf_printf(out, ": %s", detail);
}

void status_add_ending(const struct node *node, struct buf *out)
{
    if (node->phase == PHASE_ABANDONED)
        buf_puts(out, "has outlived its stop");
    else
        tree_add_ending(out, node->last, node->detail);
}

void status_add_start_failure(const struct node *node, struct buf *out)
{
    buf_printf(out, node->last.never_ran ? "%s " : "%s did not get ready: it ", node->name);
    status_add_ending(node, out);
}

void status_add_awaited(const struct node *child, struct buf *out)
{
    const struct check *gate = child->launched->ready;

    if (!gate)
        buf_puts(out, "waiting for its program to load");
    else if (gate->kind == CHECK_NOTIFY)
        buf_puts(out, "waiting for it to notify READY=1");
    else if (gate->kind == CHECK_FD)
        buf_printf(out, "waiting for a line on its descriptor %d", gate->fd);
    else if (gate->kind == CHECK_EXIT)
        buf_puts(out, "waiting for it to finish");
    else
        buf_printf(out, "waiting for the probe `%s`", gate->text);
    if (child->detail)
        buf_printf(out, " (%s)", child->detail);
}

void status_add_waiting_for(const struct node *gate, struct buf *out)
{
    bool has_failed = gate->last.reason == REASON_FAILED || gate->last.reason == REASON_DONE;

    buf_printf(out, "waiting for %s", gate->name);
    if (gate->held) {
        buf_puts(out, ", which an operator has stopped");
    } else if (gate->phase == PHASE_ABANDONED ||
               (gate->phase == PHASE_DOWN && has_failed && !has(gate, QUEUED))) {
        buf_puts(out, ", which ");
        status_add_ending(gate, out);
    } else if (!plan_will_run(gate)) {
        buf_puts(out, ", which was stopped before it was ready");
    } else {
        buf_puts(out, " to be ready");
    }
}

static void add_time_left(const struct node *timer, struct buf *out)
{
    nsec_t left = MAX(timer->deadline - tree_now(timer->tree), MSEC);

    clock_add_duration(out, left < SEC ? left : (left + SEC - 1) / SEC * SEC);
}

static void add_plan(const struct node *node, struct buf *out)
{
    const struct node *group = node->parent;
    const struct node *timer = has(node, PAUSED) ? group : node;
    const struct node *other;

    if (has(node, PAUSED) && (other = last_marked(group, DOOMED, 0))) {
        buf_printf(out, "waiting for %s to stop", other->name);
    } else if (has(node, PAUSED | BACKOFF) && timer->deadline != NEVER) {
        buf_puts(out, "starts again in ");
        add_time_left(timer, out);
    } else if (has(node, VICTIM)) {
        buf_puts(out, "waiting for a reload to stop what it replaces");
    } else if ((other = plan_blocker(node))) {
        status_add_waiting_for(other, out);
    } else {
        buf_puts(out, "about to start");
    }
}

static void add_down(const struct node *node, struct buf *out)
{
    const struct node *planned = starter(node);
    bool own_doing = node->last.reason == REASON_DONE || node->last.reason == REASON_FAILED;

    if (node->held) {
        buf_puts(out, node->tree->closing ? "shut down" : "stopped by an operator");
        return;
    }
    if (own_doing && node->group && node->detail)
        buf_puts(out, node->detail);
    else if (own_doing)
        status_add_ending(node, out);

    if (planned) {
        buf_puts(out, own_doing ? "; " : "");
        add_plan(planned, out);
    } else if (own_doing) {
        return;
    } else if (is_dormant(node)) {
        buf_puts(out, "autostart = no");
    } else if (!is_up(node->parent)) {
        buf_puts(out, "its group is stopped");
    } else {
        buf_puts(out, "temporary, and stopped for the restart of a sibling");
    }
}

static void add_stopping(const struct node *node, struct buf *out)
{
    const struct node *member = node->group ? last_marked(node, DOOMED, 0) : nullptr;

    if (node->detail)
        buf_printf(out, "%s; ", node->detail);
    if (member) {
        buf_printf(out, "waiting for %s to stop", member->name);
        return;
    }
    buf_puts(out, node->pid || node->group ? "waiting for it to exit"
                                           : "waiting for the processes that it left behind");
    if (!node->group && node->stage == STOP_SLOW && node->deadline != NEVER) {
        buf_puts(out, ", for at most ");
        add_time_left(node, out);
    }
}

static void add_up(const struct node *node, struct buf *out)
{
    const struct node *member;

    if (!node->group && node->phase == PHASE_STARTING)
        status_add_awaited(node, out);
    else if (node->detail)
        buf_puts(out, node->detail);
    else if (node->group && node->group->rolling)
        buf_printf(out, "rolling restart, at %s", node->group->rolling->name);
    else if (node->group && (node->phase == PHASE_STARTING || node->group->rolls) &&
             ((member = plan_blocker(node)) || (member = marked_from(node, 0, PENDING, 0))))
        status_add_waiting_for(member, out);
    else if (node->launched && node->launched != node->spec)
        buf_puts(out, "still runs as it was before a reload");
}

void node_detail(const struct node *node, struct buf *out)
{
    if (is_up(node))
        add_up(node, out);
    else if (node->phase == PHASE_STOPPING)
        add_stopping(node, out);
    else if (node->phase == PHASE_DOWN)
        add_down(node, out);
    else
        buf_printf(out, "%s; no other copy starts while it is there",
                   node->stage == STOP_KILLED ? "has outlived SIGKILL"
                                              : "has outlived its stop, and `kill = no`");
}
