#include "registry/mirror.h"
#include "tests/unit/sim.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* The observer's functions take no context, and one simulation runs at a time. */
static struct sim *current;
static bool tracing;

#define FOR_EACH_NODE(each, top)                                                                   \
    for (const struct node *(each) = (top); (each); (each) = tree_next(top, each))

static bool without(unsigned features)
{
    return !(current->features & features);
}

static bool is_group(const struct node *node)
{
    return node_spec(node)->kind == KIND_GROUP;
}

static bool is_up(const struct node *node)
{
    return sim_notes(node)->state == STATE_STARTING || sim_notes(node)->state == STATE_RUNNING;
}

static bool is_live(const struct node *node)
{
    return is_up(node) || sim_notes(node)->state == STATE_STOPPING;
}

/* A node that a file has removed stays for as long as it holds an abandoned child. */
static bool may_be_ghost(const struct node *node)
{
    FOR_EACH_NODE(member, node)
        if (sim_notes(member)->state == STATE_ABANDONED && !without(WITH_RELOADS))
            return true;
    return false;
}

static bool is_gate(const struct node *node)
{
    if (!node_spec(node)->autostart || sim_notes(node)->leaving)
        return false;
    if (!is_group(node))
        return node_spec(node)->ready;
    if (node_spec(node)->instance)
        return node_spec(node)->instance->ready;
    FOR_EACH_NODE(member, node)
        if (node_parent(member) == node && is_gate(member))
            return true;
    return false;
}

static bool is_sequential(const struct node *group)
{
    return group && node_spec(group)->order == ORDER_SEQUENTIAL;
}

static bool differs(const struct spec *root, const struct fake_node *child)
{
    const struct spec *spec = sim_spec_of(root, node_name(child->node));
    const char *key;

    return !spec || spec->kind != KIND_CHILD ||
           spec_compare(child->launched, spec, &key) >= SPEC_NEW_GATE;
}

static void check_start_order(const struct node *node)
{
    const struct node *group = node_parent(node);

    REQUIRE(!group || is_up(group), "%s starts in a group that is not up", node_name(node));
    if (!is_sequential(group))
        return;
    for (const struct node *earlier = group; (earlier = tree_next(group, earlier)) != node;) {
        enum state state = fake_state(earlier);

        if (node_parent(earlier) != group || sim_notes(earlier)->leaving)
            continue;
        if (is_gate(earlier) && !may_be_ghost(earlier))
            REQUIRE(state != STATE_STARTING && state != STATE_RESTARTING,
                    "%s starts before the gate %s is ready", node_name(node), node_name(earlier));
        if (without(WITH_RELOADS | WITH_VERBS | WITH_SHAPES))
            REQUIRE(state != STATE_STARTING || is_up(earlier), "%s starts before %s",
                    node_name(node), node_name(earlier));
    }
}

static void check_stop_order(const struct node *node)
{
    const struct node *group = node_parent(node);

    if (!is_sequential(group) || current->hurried)
        return;
    /* In a group that is up, rolls and reloads stop some members and not others. */
    if (is_up(group) && !without(WITH_RELOADS | WITH_VERBS | WITH_SHAPES))
        return;
    for (const struct node *later = node; (later = tree_next(group, later));)
        REQUIRE(node_parent(later) != group || !is_live(later), "%s is stopped before %s is gone",
                node_name(node), node_name(later));
}

static void on_start(struct fake_node *subject, const struct tree_event *event)
{
    const struct node *node = subject->node;
    struct sim_notes *notes = subject->notes;
    const char *name = node_name(node);

    REQUIRE(notes->state == STATE_STOPPED, "%s starts while it is there", name);
    REQUIRE(node_epoch(node) > notes->epoch, "%s starts in an old epoch", name);
    REQUIRE(!notes->held && !notes->leaving, "%s starts against an operator's will", name);
    if (event->type == TREE_RESTARTED &&
        without(WITH_VERBS | WITH_SHAPES | WITH_RELOADS | WITH_SETS))
        REQUIRE(current->fake.now >= notes->ended + event->duration, "%s skips its backoff", name);
    check_start_order(node);
    notes->state = STATE_STARTING;
    notes->epoch = node_epoch(node);
    notes->fenced = false;
    notes->decision_count = 0;
    notes->touched = subject->launched && differs(current->file, subject);
    /* An earlier file has removed a group above it, and that stop cannot be taken back. */
    for (const struct node *group = node; (group = node_parent(group));)
        notes->touched |= !is_up(group);
}

static void on_stopping(struct fake_node *subject, const struct tree_event *event)
{
    const struct node *node = subject->node;

    REQUIRE(is_up(node), "%s is stopped while it is not up", node_name(node));
    if (current->working && event->outcome.reason == REASON_CANCELLED) {
        check_stop_order(node);
        if (without(WITH_SETS | WITH_VERBS | WITH_SHAPES | WITH_PUBLICATIONS) && !current->closing)
            REQUIRE(is_group(node) || sim_notes(node)->touched,
                    "%s is stopped though no file has touched it", node_name(node));
    }
    sim_notes(node)->state = STATE_STOPPING;
}

static void on_exited(struct fake_node *subject, const struct tree_event *event)
{
    const struct node *node = subject->node;
    struct sim_notes *notes = subject->notes;

    REQUIRE(notes->state != STATE_STOPPED && !subject->launched, "%s ends without a run that ended",
            node_name(node));
    REQUIRE(event->outcome.reason != REASON_NONE, "%s ends for no reason", node_name(node));
    REQUIRE(event->outcome.reason != REASON_CANCELLED || !is_up(node),
            "%s is cancelled without a stop", node_name(node));
    if (notes->state != STATE_ABANDONED)
        notes->ended = current->fake.now;
    notes->state = STATE_STOPPED;
    FOR_EACH_NODE(member, node)
        REQUIRE(!is_live(member), "%s ends before %s", node_name(node), node_name(member));
}

static void on_event(struct fake_node *subject, const struct tree_event *event)
{
    static const char *const names[] = { "started", "restarted", "ready",   "stopping", "slow",
                                         "killed",  "abandoned", "gave up", "exited" };
    struct sim_notes *notes = subject->notes;
    const char *name = node_name(subject->node);

    if (tracing)
        fprintf(stderr, "    %s %s\n", name, names[event->type]);
    if (event->type == TREE_STARTED || event->type == TREE_RESTARTED) {
        on_start(subject, event);
    } else if (event->type == TREE_STOPPING) {
        on_stopping(subject, event);
    } else if (event->type == TREE_EXITED) {
        on_exited(subject, event);
    } else if (event->type == TREE_READY) {
        /* A one-shot step is ready as it ends. */
        REQUIRE(notes->state == STATE_STARTING || (!subject->launched && !is_group(subject->node)),
                "%s is ready out of turn", name);
        if (notes->state == STATE_STARTING)
            notes->state = STATE_RUNNING;
    } else {
        REQUIRE(notes->state == STATE_STOPPING, "%s is %s with no stop", name, names[event->type]);
        if (event->type == TREE_ABANDONED) {
            notes->state = STATE_ABANDONED;
            notes->ended = current->fake.now;
        }
    }
    mirror_event(current->registry, notes->target, node_epoch(subject->node), current->fake.now,
                 event);
}

static void on_attach(struct fake_node *subject, uint64_t *epoch)
{
    struct sim_notes *notes = subject->notes = calloc(1, sizeof *notes);

    notes->target = registry_claim(current->registry, node_name(subject->node), subject, epoch);
    notes->epoch = *epoch;
}

static void on_detach(struct fake_node *subject)
{
    struct sim_notes *notes = subject->notes;

    registry_release(current->registry, notes->target);
    free(notes);
}

static int on_spawn(struct fake_node *)
{
    return !current->calm && !without(WITH_SCARCITY) && sim_draw(&current->random, 8) == 0 ? -EAGAIN
                                                                                           : 0;
}

struct fake_observer sim_observe(struct sim *sim)
{
    current = sim;
    tracing = getenv("SIM_SEED");
    return (struct fake_observer){ on_attach, on_detach, on_spawn, on_event };
}

void sim_note_file(struct sim *sim, struct spec *root)
{
    if (sim->file)
        spec_unref(sim->file);
    sim->file = spec_ref(root);
    for (size_t i = 0; i < sim->fake.count; i++) {
        struct fake_node *child = sim->fake.nodes[i];

        if (child->launched && differs(root, child))
            sim_notes(child->node)->touched = true;
    }
}

void sim_forget_decisions(struct sim *sim)
{
    for (size_t i = 0; i < sim->fake.count; i++)
        sim_notes(sim->fake.nodes[i]->node)->decision_count = 0;
}

/* A rise in a member's attempts is a decision of its group, taken within the last step. */
static void check_budget(const struct node *group)
{
    const struct spec *spec = node_spec(group);
    struct sim_notes *notes = sim_notes(group);
    nsec_t now = current->fake.now;

    memmove(notes->decisions + 1, notes->decisions, sizeof notes->decisions - sizeof now);
    notes->decisions[0] = now;
    notes->decision_count++;
    if (spec->max_restarts < notes->decision_count &&
        spec->max_restarts < COUNT_OF(notes->decisions))
        REQUIRE(now - notes->decisions[spec->max_restarts] >= spec->window - SEC,
                "%s has gone over its budget", node_name(group));
}

static void check_record(const struct node *node, const struct sim_notes *notes)
{
    static const unsigned allowed[] = {
        [STATE_STOPPED] = 1 << LIFECYCLE_COMPLETED | 1 << LIFECYCLE_FAILED,
        [STATE_STARTING] = 1 << LIFECYCLE_STARTED,
        [STATE_RUNNING] = 1 << LIFECYCLE_RUNNING,
        /* Leftovers are cleared with no word to the run, which has ended by itself. */
        [STATE_STOPPING] =
            1 << LIFECYCLE_STARTED | 1 << LIFECYCLE_RUNNING | 1 << LIFECYCLE_SUSPENDING,
        [STATE_ABANDONED] = 1 << LIFECYCLE_LOSING_LOCALITY,
    };
    const char *name = node_name(node);
    struct record record = registry_query(current->registry, name);

    if (record.event == LIFECYCLE_UNKNOWN) {
        REQUIRE(notes->state == STATE_STOPPED && !notes->ended, "%s has no record", name);
        return;
    }
    REQUIRE(record.epoch == node_epoch(node), "the record of %s is of another run", name);
    REQUIRE(allowed[notes->fenced ? STATE_STOPPED : notes->state] & 1U << record.event,
            "%s is %s, but its record says %s", name, tree_state_name(notes->state),
            lifecycle_name(record.event));
    REQUIRE(registry_admits(current->registry, name, record.epoch) ==
                (notes->state != STATE_STOPPED && !notes->fenced),
            "%s is fenced wrongly", name);
}

void sim_check_step(struct sim *sim)
{
    for (size_t i = 0; i < sim->fake.count; i++) {
        const struct fake_node *subject = sim->fake.nodes[i];
        const struct node *node = subject->node;
        struct sim_notes *notes = subject->notes;
        const char *name = node_name(node);
        struct node_status status;

        node_status(node, &status);
        REQUIRE(status.state == notes->state ||
                    (notes->state == STATE_STOPPED &&
                     (status.state == STATE_STARTING || status.state == STATE_RESTARTING)),
                "%s is %s by its status and %s by its events", name, tree_state_name(status.state),
                tree_state_name(notes->state));
        REQUIRE(!status.pid == (!subject->launched || subject->lingers), "%s has a wrong pid",
                name);
        if (subject->launched && status.state == STATE_STOPPING &&
            subject->launched->settings->shutdown != NEVER)
            REQUIRE(subject->deadline != NEVER, "nothing bounds the stop of %s", name);
        if (status.attempts > notes->attempts && without(WITH_RELOADS))
            check_budget(node_parent(node));
        notes->attempts = status.attempts;
        check_record(node, notes);
    }
}

static bool holds_stopped_gate(const struct node *top)
{
    FOR_EACH_NODE(node, top)
        if (is_gate(node) && fake_state(node) == STATE_STOPPED)
            return true;
    return false;
}

/* Whether a gate that nothing will open comes before the node or lies within it. */
static bool has_excuse(const struct node *node)
{
    const struct node *root = tree_root(current->fake.tree);

    for (const struct node *earlier = root; earlier != node; earlier = tree_next(root, earlier))
        if (is_gate(earlier) && fake_state(earlier) == STATE_STOPPED)
            return true;
    if (holds_stopped_gate(node))
        return true;
    /* A group above it may wait for such a gate, and no member of it has started. */
    return node_parent(node) && !is_up(node_parent(node)) && has_excuse(node_parent(node));
}

void sim_check_rest(struct sim *sim)
{
    const struct node *root = tree_root(sim->fake.tree);

    FOR_EACH_NODE(node, root) {
        const struct spec *spec = node_spec(node);
        const struct sim_notes *notes = sim_notes(node);
        enum state state = fake_state(node);
        AUTO_BUF struct buf detail = {};

        node_detail(node, &detail);
        if (tracing)
            fprintf(stderr, "%s is %s: %s\n", node_name(node), tree_state_name(state),
                    buf_str(&detail));
        REQUIRE(!notes->leaving, "%s has not been removed", node_name(node));
        REQUIRE(state == STATE_RUNNING || detail.len, "%s does not say why", node_name(node));
        REQUIRE(state == STATE_RUNNING || state == STATE_STOPPED ||
                    (state == STATE_STARTING && has_excuse(node)),
                "%s is %s at rest: %s", node_name(node), tree_state_name(state), buf_str(&detail));
        if (node != root && is_up(node_parent(node)) && spec->autostart && !notes->held &&
            spec->restart == RESTART_PERMANENT)
            REQUIRE(state != STATE_STOPPED, "%s is permanent, but stopped: %s", node_name(node),
                    buf_str(&detail));
    }
    for (size_t i = 0; i < SIM_REQUESTS; i++)
        REQUIRE(!sim->requests[i].open, "request %zu has had no answer", i);
}

static void check_group_shape(const struct node *group, const struct spec *spec, bool rolled)
{
    uint32_t count = 0;

    REQUIRE(node_spec(group) == spec, "%s is not as the file says", node_name(group));
    FOR_EACH_NODE(member, group) {
        const struct fake_node *subject = fake_of(member);
        const char *name = node_name(member);
        const char *key;

        if (node_parent(member) != group || sim_notes(member)->dynamic)
            continue;
        REQUIRE(spec->instance ? node_instance(member) == (int32_t)count
                               : count < spec->member_count,
                "%s is out of place", name);
        const struct spec *wanted = spec->instance ? spec->instance : spec->members[count];
        count++;
        if (wanted->kind == KIND_GROUP)
            check_group_shape(member, wanted, rolled);
        REQUIRE(node_spec(member) == wanted, "%s is not as the file says", name);
        if (subject->launched && (rolled || !spec->instance))
            REQUIRE(spec_compare(subject->launched, wanted, &key) == SPEC_SAME,
                    "%s runs with an old `%s`", name, key);
    }
    REQUIRE(spec->instance ? count == spec->instances || !without(WITH_SHAPES)
                           : count == spec->member_count,
            "%s lacks members", node_name(group));
}

void sim_check_shape(struct sim *sim, bool rolled)
{
    check_group_shape(tree_root(sim->fake.tree), sim->file, rolled);
}
