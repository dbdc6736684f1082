#include "tree/run.h"

#include "tree/plan.h"
#include "tree/policy.h"
#include "tree/reload.h"
#include "tree/request.h"
#include "tree/roll.h"
#include "tree/status.h"

#include <errno.h>
#include <sys/param.h>

constexpr nsec_t SLOW_STOP = 5 * SEC;
constexpr nsec_t KILL_GRACE = 5 * SEC;

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static void emit(struct node *node, struct tree_event event)
{
    node->tree->ops->emit(node->tree->context, node, &event);
}

static void set_phase(struct node *node, enum phase phase)
{
    nsec_t now = tree_now(node->tree);

    if (node->phase == PHASE_RUNNING && now - node->since >= node->spec->settings->backoff_cap) {
        node->healthy = true;
        node->attempts = 0;
    }
    node->phase = phase;
    node->since = now;
    if (phase == PHASE_STOPPING || phase == PHASE_ABANDONED)
        mark(node, ENDING);
    else
        unmark(node, ENDING);
    mark_upward(node->group ? node : node->parent, DIRTY);
}

static nsec_t after(nsec_t start, nsec_t duration)
{
    return duration == NEVER ? NEVER : start + duration;
}

void run_arm(struct node *child)
{
    const struct settings *settings = child->launched->settings;

    if (child->phase == PHASE_STARTING)
        node_set_deadline(child, after(child->since, settings->ready_timeout));
    else if (child->phase == PHASE_RUNNING)
        node_set_deadline(child, NEVER);
    else if (child->phase == PHASE_STOPPING && child->stage == STOP_ASKED)
        node_set_deadline(child, after(child->since, MIN(settings->shutdown, SLOW_STOP)));
    else if (child->phase == PHASE_STOPPING && child->stage == STOP_SLOW)
        node_set_deadline(child, after(child->since, settings->shutdown));
}

void run_reset_counters(struct node *node)
{
    node->attempts = 0;
    if (node->group)
        window_clear(&node->group->window);
}

static void open_gate(struct node *node)
{
    if (has(node, GATE))
        node->tree->recheck = true;
    unmark(node, GATE | PENDING);
    mark_upward(node->parent, DIRTY);
}

static void declare_ready(struct node *node)
{
    bool gated = node->group ? plan_is_gate(node) : node->launched->ready != nullptr;

    node->was_ready = true;
    /* With another start planned, the gate is that run's to open. */
    if (!has(node, PLANNED))
        open_gate(node);
    emit(node, (struct tree_event){ .type = TREE_READY, .gated = gated, .pid = node->pid });
    request_node_ready(node);
    roll_member_ready(node);
}

/* Tells whoever waits for the node that its run is over, and lets its group decide. */
static void hand_back(struct node *node, struct outcome outcome)
{
    struct tree *tree = node->tree;
    bool own_doing = outcome.reason != REASON_CANCELLED;
    bool expected = has(node, DOOMED | PLANNED) || is_dormant(node);

    unmark(node, DOOMED);
    if (!has(node, PLANNED))
        plan_pass_over(node);
    if (own_doing && !node->was_ready) {
        request_node_failed(node);
        roll_node_failed(node);
    }
    request_node_down(node);
    reload_node_down(node);

    if (node == tree->decider || (!expected && own_doing && node == tree->root)) {
        tree->decider = nullptr;
        tree->over = true;
        tree->ending = outcome;
    }
    if (has(node, LEAVING))
        mark_upward(node, DIRTY);
    else if (!expected && has(node, VICTIM))
        plan_start(node);
    else if (!expected && own_doing && node != tree->root)
        policy_apply(node, outcome);
    if (!has(node, PLANNED) || has(node, GATE) || node->phase == PHASE_ABANDONED)
        tree->recheck = true;
}

static void count_abandoned(struct node *child, int change)
{
    for (struct node *group = child->parent; group; group = group->parent)
        group->group->abandoned += (uint32_t)change;
}

static void end(struct node *node, struct outcome outcome)
{
    bool abandoned = node->phase == PHASE_ABANDONED;

    if (abandoned)
        count_abandoned(node, -1);
    else
        node_set_deadline(node, NEVER);
    set_phase(node, PHASE_DOWN);
    node->pid = 0;
    node->last = outcome;
    emit(node, (struct tree_event){ .type = TREE_EXITED,
                                    .gave_up = node->group && node->group->gave_up,
                                    .outcome = outcome,
                                    .detail = node->detail });
    if (abandoned) /* its group has moved on long ago */
        mark_upward(node, DIRTY);
    else
        hand_back(node, outcome);
}

static void begin_members(struct node *group)
{
    struct node *member;

    window_clear(&group->group->window);
    group->tree->recheck = true;
    FOR_EACH_MEMBER(member, group) {
        run_reset_counters(member);
        if (!is_dormant(member))
            plan_start(member);
        else if (plan_is_gate(member))
            mark(member, GATE | PENDING);
    }
}

void run_begin(struct node *node)
{
    AUTO_BUF struct buf why = {};
    struct tree *tree = node->tree;
    pid_t pid = 0;

    unmark(node, PLANNED | STALE);
    node_clear_detail(node);
    node->epoch++;
    node->verdict = REASON_NONE;
    node->restarts += node->by_policy;
    node->was_ready = node->healthy = node->starved = false;
    set_phase(node, PHASE_STARTING);
    tree->shifted = true;

    if (!node->group) {
        node->launched = spec_ref(node->spec);
        pid = tree->ops->spawn(tree->context, node, &why);
        node->pid = MAX(pid, 0);
    }
    emit(node, (struct tree_event){ .type = node->by_policy ? TREE_RESTARTED : TREE_STARTED,
                                    .attempt = node->attempts,
                                    .duration = node->by_policy ? node->delay : 0,
                                    .pid = node->pid });
    if (pid < 0) {
        node->starved = true;
        tree_exited(node,
                    &(struct tree_exit){ .code = pid == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN,
                                         .never_ran = true,
                                         .detail = buf_str(&why) });
        return;
    }
    if (node->group)
        begin_members(node);
    else
        run_arm(node);
    if (node->group || node->spec->ready)
        request_node_spawned(node);
}

void tree_ready(struct node *child)
{
    if (child->group || child->phase != PHASE_STARTING)
        return;
    /* What a probe said while it failed is no longer true; what the child said may be. */
    if (child->launched->ready && child->launched->ready->kind != CHECK_NOTIFY)
        node_clear_detail(child);
    set_phase(child, PHASE_RUNNING);
    run_arm(child);
    declare_ready(child);
}

void run_group_ready(struct node *group)
{
    if (group->phase == PHASE_STARTING) {
        set_phase(group, PHASE_RUNNING);
        declare_ready(group);
    } else if (has(group, PENDING) && !has(group, PLANNED)) {
        open_gate(group); /* a reload had closed it */
    }
}

void tree_status_text(struct node *child, const char *text)
{
    if (is_up(child) && *text)
        node_set_detail(child, "%s", text);
    else if (is_up(child))
        node_clear_detail(child);
}

static void enter_stopping(struct node *node, enum reason reason)
{
    node->verdict = reason;
    node->stage = STOP_ASKED;
    node->tree->recheck = true;
    set_phase(node, PHASE_STOPPING);
    if (node->group)
        node_set_deadline(node, NEVER);
    else
        run_arm(node);
}

static void doom_members(struct node *group)
{
    struct node *member;

    group->group->ending = (struct outcome){ .code = -1 };
    group->group->gave_up = false;
    roll_abandon(group);
    FOR_EACH_MEMBER(member, group) {
        unmark(member, GATE);
        plan_cancel(member);
        if (is_live(member))
            mark(member, DOOMED);
    }
}

void run_stop(struct node *node, enum reason reason)
{
    if (reason == REASON_CANCELLED)
        node_clear_detail(node);
    unmark(node, DEFERRED);
    enter_stopping(node, reason);
    emit(node,
         (struct tree_event){ .type = TREE_STOPPING, .outcome.reason = reason, .pid = node->pid });
    if (node->group) {
        doom_members(node);
        return;
    }
    node->tree->ops->stop(node->tree->context, node);
    if (node->tree->killing)
        run_overdue(node);
}

bool tree_condemn(struct node *node, enum reason reason, const char *detail)
{
    if (!is_up(node))
        return false;
    if (detail)
        node_set_detail(node, "%s", detail);
    else
        node_clear_detail(node);
    run_stop(node, reason);
    return true;
}

/* Takes note of the main process's end, and returns the reason for the run's. */
static enum reason judge(struct node *child, const struct tree_exit *exit)
{
    if (!is_up(child))
        return child->verdict;
    node_clear_detail(child);
    if (exit->never_ran || exit->signal || !spec_succeeds(child->launched, exit->code))
        return REASON_FAILED;
    return REASON_DONE;
}

void tree_lingering(struct node *child, const struct tree_exit *exit)
{
    enum reason reason = judge(child, exit);

    child->pid = 0;
    if (is_up(child))
        enter_stopping(child, reason);
}

static void add_detail(struct node *node, const char *more)
{
    if (node->detail)
        node_set_detail(node, "%s; %s", node->detail, more);
    else
        node_set_detail(node, "%s", more);
}

void tree_exited(struct node *child, const struct tree_exit *exit)
{
    const struct check *gate = child->launched->ready;
    struct outcome outcome = { .reason = judge(child, exit),
                               .never_ran = exit->never_ran,
                               .signal = (uint8_t)exit->signal,
                               .code = (int16_t)(exit->signal ? -1 : exit->code) };

    if (exit->detail)
        add_detail(child, exit->detail);
    if (gate && gate->kind == CHECK_EXIT && outcome.reason == REASON_DONE &&
        child->phase != PHASE_ABANDONED)
        declare_ready(child);
    spec_unref(child->launched);
    child->launched = nullptr;
    end(child, outcome);
}

void run_group_ended(struct node *group)
{
    struct outcome outcome = group->group->ending;

    outcome.reason = group->verdict;
    outcome.never_ran = false;
    if (group->group->gave_up) {
        group->group->give_ups++;
        emit(group, (struct tree_event){ .type = TREE_GAVE_UP,
                                         .restarts = group->group->window.total,
                                         .duration = group->spec->window,
                                         .detail = group->detail });
    }
    end(group, outcome);
}

static void abandon(struct node *child)
{
    struct outcome outcome = { .reason = child->verdict, .code = -1 };

    node_set_deadline(child, NEVER);
    set_phase(child, PHASE_ABANDONED);
    count_abandoned(child, 1);
    emit(child, (struct tree_event){ .type = TREE_ABANDONED, .pid = child->pid });
    hand_back(child, outcome);
}

void run_overdue(struct node *child)
{
    struct tree *tree = child->tree;

    if (child->stage == STOP_KILLED || !child->launched->settings->kill) {
        abandon(child);
        return;
    }
    child->stage = STOP_KILLED;
    add_detail(child, tree->killing ? "killed on request" : "killed, as it did not stop in time");
    node_set_deadline(child, tree_now(tree) + KILL_GRACE);
    emit(child, (struct tree_event){ .type = TREE_KILLED, .pid = child->pid });
    tree->ops->kill(tree->context, child);
}

static void time_out_start(struct node *child)
{
    AUTO_BUF struct buf detail = {};

    buf_puts(&detail, "not ready within ");
    clock_add_duration(&detail, child->launched->settings->ready_timeout);
    buf_puts(&detail, ", ");
    status_add_awaited(child, &detail);
    tree_condemn(child, REASON_FAILED, buf_str(&detail));
}

static void release_set(struct node *group)
{
    struct node *member;

    FOR_EACH_MARKED(member, group, PAUSED, 0)
        plan_make_due(member);
}

void tree_deadline(struct node *node)
{
    node_set_deadline(node, NEVER);
    if (has(node, BACKOFF)) {
        plan_make_due(node);
    } else if (node->group) {
        release_set(node);
    } else if (node->phase == PHASE_STARTING) {
        time_out_start(node);
    } else if (node->phase == PHASE_STOPPING && node->stage == STOP_ASKED &&
               node->launched->settings->shutdown > SLOW_STOP) {
        node->stage = STOP_SLOW;
        run_arm(node);
        emit(node, (struct tree_event){ .type = TREE_STOP_IS_SLOW,
                                        .duration = node->launched->settings->shutdown,
                                        .pid = node->pid });
    } else if (node->phase == PHASE_STOPPING) {
        run_overdue(node);
    }
}
