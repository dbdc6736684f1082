#include "unit.h"

#include "config/accounts.h"
#include "daemon.h"
#include "narrate.h"
#include "output/output.h"
#include "registry/history.h"
#include "registry/mirror.h"

#include <errno.h>

static nsec_t now(void *)
{
    return clock_monotonic();
}

static void on_deadline(struct ev_loop *, ev_timer *timer, int)
{
    struct unit *unit = CONTAINER_OF(timer, struct unit, deadline);

    tree_deadline(unit->node);
}

static void set_deadline(void *context, struct node *node, nsec_t when)
{
    struct daemon *daemon = context;
    ev_timer *timer = &unit_of(node)->deadline;

    ev_timer_stop(daemon->loop, timer);
    if (when == NEVER)
        return;
    ev_timer_set(timer, (ev_tstamp)(when - clock_monotonic()) / SEC, 0);
    ev_now_update(daemon->loop);
    ev_timer_start(daemon->loop, timer);
}

static void free_unit(struct unit *unit)
{
    if (unit->source)
        source_free(unit->source);
    if (unit->proc)
        proc_free(unit->proc);
    if (unit->target)
        registry_release(unit->daemon->registry, unit->target);
    free(unit);
}

static int attach(void *context, struct node *node, void **data, uint64_t *epoch)
{
    struct daemon *daemon = context;
    const char *name = node_name(node);
    struct spec *spec = node_spec(node);
    const struct node *parent = node_parent(node);
    struct unit *unit = calloc(1, sizeof *unit);

    if (!unit)
        return -ENOMEM;
    unit->daemon = daemon;
    unit->node = node;
    ev_init(&unit->deadline, on_deadline);
    unit->proc =
        proc_new(daemon->runner, parent ? unit_of(parent)->proc : nullptr, name, spec, unit);
    if (unit->proc && spec->kind == KIND_CHILD)
        unit->source = source_new(daemon->output, name, spec);
    if (unit->proc && (unit->source || spec->kind == KIND_GROUP))
        unit->target = registry_claim(daemon->registry, name, node, epoch);
    if (!unit->target) {
        free_unit(unit);
        return -ENOMEM;
    }
    *data = unit;
    return 0;
}

static void detach(void *, struct node *node)
{
    free_unit(unit_of(node));
}

static void configure(void *, struct node *node, bool current)
{
    struct unit *unit = unit_of(node);

    proc_configure(unit->proc, node_spec(node), current);
    if (unit->source)
        source_configure(unit->source, node_spec(node));
}

static pid_t spawn(void *, struct node *child, struct buf *why)
{
    struct unit *unit = unit_of(child);
    struct proc_start start = { .epoch = node_epoch(child), .instance = node_instance(child) };
    int fds[2];
    int error = accounts_complete(node_spec(child), why);

    if (!error)
        error = source_open(unit->source, start.epoch, fds, why);
    if (error)
        return error;
    start.stdout_fd = fds[0];
    start.stderr_fd = fds[1];
    pid_t pid = proc_start(unit->proc, &start, why);
    source_spawned(unit->source, fds);
    return pid;
}

static void stop(void *, struct node *child)
{
    struct unit *unit = unit_of(child);
    int fds[2] = { -1, -1 };

    if (node_spec(child)->stop_command)
        source_open_aside(unit->source, node_epoch(child), fds);
    proc_stop(unit->proc, fds[0] < 0 ? fds[1] : fds[0]);
    source_spawned(unit->source, fds);
}

static void kill_all(void *, struct node *child)
{
    proc_kill(unit_of(child)->proc);
}

static void emit(void *context, struct node *node, const struct tree_event *event)
{
    struct daemon *daemon = context;
    uint64_t epoch = node_epoch(node);
    nsec_t time = clock_wall();

    mirror_event(daemon->registry, unit_of(node)->target, epoch, time, event);
    history_append(daemon->history, node_name(node), node_spec(node)->kind, epoch, time, event);
    /* The daemon's own COMMAND ends the root with no comment from us. */
    if (node_parent(node) || event->type != TREE_EXITED || !daemon->options.source.command)
        narrate_event(node, event);
    if (event->type == TREE_READY && !node_parent(node))
        daemon->hooks.running(daemon->hooks.context);
}

static void release(void *context, struct spec *root)
{
    struct daemon *daemon = context;

    runner_release(daemon->runner, root);
}

static int exit_code_of(struct outcome outcome)
{
    if (outcome.signal)
        return 128 + outcome.signal;
    if (outcome.code > 0)
        return outcome.code;
    if (outcome.reason != REASON_FAILED)
        return EXIT_SUCCESS;
    /* A sick child may well exit 0 when it is stopped. */
    return outcome.code == 0 ? EXIT_FAILURE : EXIT_GAVE_UP;
}

static void finished(void *context, struct outcome outcome)
{
    struct daemon *daemon = context;

    daemon->hooks.finished(daemon->hooks.context, exit_code_of(outcome));
}

const struct tree_ops unit_tree_ops = {
    .now = now,
    .attach = attach,
    .detach = detach,
    .configure = configure,
    .spawn = spawn,
    .stop = stop,
    .kill = kill_all,
    .set_deadline = set_deadline,
    .emit = emit,
    .release = release,
    .finished = finished,
};

/* The node that a hook is about, which the tree will look at before the loop sleeps. */
static struct node *woken(void *owner)
{
    struct unit *unit = owner;

    daemon_wake(unit->daemon);
    return unit->node;
}

static struct tree_exit exit_of(const struct proc_exit *exit)
{
    return (struct tree_exit){ exit->code, exit->signal, exit->never_ran, exit->detail };
}

static void on_ready(void *owner)
{
    tree_ready(woken(owner));
}

static void on_status(void *owner, const char *text)
{
    struct unit *unit = owner;

    tree_status_text(unit->node, text);
}

static void on_sick(void *owner, const char *detail)
{
    tree_condemn(woken(owner), REASON_FAILED, detail);
}

static void on_lingering(void *owner, const struct proc_exit *exit)
{
    struct tree_exit how = exit_of(exit);

    tree_lingering(woken(owner), &how);
}

static void on_ended(void *owner, const struct proc_exit *exit)
{
    struct unit *unit = owner;
    struct tree_exit how = exit_of(exit);

    source_ended(unit->source);
    tree_exited(woken(owner), &how);
}

const struct proc_hooks unit_proc_hooks = {
    .ready = on_ready,
    .status = on_status,
    .sick = on_sick,
    .lingering = on_lingering,
    .ended = on_ended,
};
