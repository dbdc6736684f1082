#include "daemon.h"

#include "control/control.h"
#include "log.h"
#include "narrate.h"
#include "output/output.h"
#include "registry/history.h"
#include "registry/registry.h"
#include "unit.h"

#include <string.h>
#include <sys/random.h>

/* How long the tree may spawn and signal before clients, exits and output get their turn. */
constexpr nsec_t WORK_SLICE = 4 * MSEC;

static void on_work(struct ev_loop *loop, ev_prepare *watcher, int)
{
    struct daemon *daemon = CONTAINER_OF(watcher, struct daemon, work);
    nsec_t until = daemon->may_spawn ? clock_monotonic() + WORK_SLICE : 0;

    if (tree_work(daemon->tree, until) && daemon->may_spawn)
        ev_idle_start(loop, &daemon->busy);
    else
        ev_idle_stop(loop, &daemon->busy);
}

/* Being active is all that this watcher is for: it keeps the loop from sleeping. */
static void on_busy(struct ev_loop *, ev_idle *, int)
{
}

void daemon_wake(struct daemon *daemon)
{
    if (ev_is_active(&daemon->work))
        ev_idle_start(daemon->loop, &daemon->busy);
}

static void on_output_failure(void *context, const char *name, const char *why)
{
    struct daemon *daemon = context;
    struct node *child = tree_find(daemon->tree, name);

    if (child && tree_condemn(child, REASON_FAILED, why))
        daemon_wake(daemon);
}

static void on_predecessor_gone(void *context)
{
    struct daemon *daemon = context;

    daemon->may_spawn = true;
    daemon_wake(daemon);
}

static size_t count_children(const struct spec *spec)
{
    if (spec->kind == KIND_CHILD)
        return 1;

    size_t count = spec->instance ? spec->instances : 0;
    for (uint32_t i = 0; i < spec->member_count; i++)
        count += count_children(spec->members[i]);
    return count;
}

static uint64_t random_seed(void)
{
    uint64_t seed;

    /* Early in a boot there is no randomness yet, and the clock has to do. */
    return getrandom(&seed, sizeof seed, GRND_NONBLOCK) < 0 ? (uint64_t)clock_wall() : seed;
}

static bool open_socket(struct daemon *daemon, struct buf *why)
{
    const struct daemon_options *options = &daemon->options;
    const char *path = options->socket ? options->socket : daemon->config.socket;

    daemon->control = control_new(daemon, path, why);
    if (daemon->control)
        return true;
    /* A lone COMMAND has no tree that a second daemon could double, so it runs regardless. */
    if (path || options->source.file)
        return false;
    buf_clear(why);
    return true;
}

static int build(struct daemon *daemon, struct buf *why)
{
    struct spec *root = daemon->config.root;

    if (!open_socket(daemon, why))
        return EXIT_FAILURE;

    const struct runner_options options = {
        .socket = daemon->control ? control_path(daemon->control) : nullptr,
        .cgroup = daemon->config.cgroup,
        .expected_children = count_children(root),
    };
    if (!(daemon->runner = runner_new(daemon->loop, &options, &unit_proc_hooks, why)))
        return EXIT_FAILURE;
    if (runner_reserve(daemon->runner, root, why) < 0)
        return EXIT_FAILURE;

    if ((daemon->registry = registry_new(random_seed())) &&
        (daemon->history = history_new(daemon->config.event_history)) &&
        (daemon->output = output_new(daemon->loop)) &&
        (daemon->tree = tree_new(root, &unit_tree_ops, daemon)))
        return 0;
    runner_release(daemon->runner, root);
    return buf_fail(why, EXIT_FAILURE, "out of memory");
}

static void take_apart(struct daemon *daemon)
{
    if (daemon->control)
        control_hang_up(daemon->control);
    tree_free(daemon->tree);
    if (daemon->output)
        output_free(daemon->output);
    if (daemon->history)
        history_free(daemon->history);
    if (daemon->registry)
        registry_free(daemon->registry);
    if (daemon->runner)
        runner_free(daemon->runner);
    /* Last, so that the next daemon finds the ports, the mark and the cgroups free. */
    if (daemon->control)
        control_free(daemon->control);
    config_free(&daemon->config);
    *daemon = (struct daemon){ .loop = daemon->loop, .action = daemon->action };
}

static void log_failure(const char *text)
{
    for (const char *end; *text; text = end + (*end != '\0')) {
        end = strchrnul(text, '\n');
        log_message("%.*s", (int)(end - text), text);
    }
}

int daemon_start(struct daemon *daemon, struct ev_loop *loop, const struct daemon_options *options,
                 const struct daemon_hooks *hooks)
{
    AUTO_BUF struct buf report = {};

    *daemon = (struct daemon){ .loop = loop, .options = *options, .hooks = *hooks };
    int error = config_load(&options->source, &daemon->config, &report);
    log_lines(buf_str(&report));
    if (error)
        return EXIT_BAD_CONFIG;

    buf_clear(&report);
    int failure = build(daemon, &report);
    if (failure) {
        take_apart(daemon);
        log_failure(buf_str(&report));
        return failure;
    }

    output_on_failure(daemon->output, on_output_failure, daemon);
    ev_prepare_init(&daemon->work, on_work);
    ev_prepare_start(loop, &daemon->work);
    ev_idle_init(&daemon->busy, on_busy);
    tree_boot(daemon->tree);
    runner_clear_predecessor(daemon->runner, on_predecessor_gone, daemon);
    if (!options->source.command)
        log_message("running %s, with the socket at %s", options->source.file,
                    control_path(daemon->control));
    return 0;
}

struct drain {
    struct ev_loop *loop;
    bool done;
};

static void on_drained(void *context)
{
    struct drain *drain = context;

    drain->done = true;
    ev_break(drain->loop, EVBREAK_ONE);
}

static void finish_drain(struct drain *drain)
{
    while (!drain->done)
        ev_run(drain->loop, 0);
    drain->done = false;
}

void daemon_close(struct daemon *daemon)
{
    struct drain drain = { .loop = daemon->loop };

    /* Output first, so that those who follow the logs get the last words before their `end`. */
    output_drain(daemon->output, on_drained, &drain);
    finish_drain(&drain);
    if (daemon->control) {
        control_drain(daemon->control, on_drained, &drain);
        finish_drain(&drain);
    }
    ev_prepare_stop(daemon->loop, &daemon->work);
    ev_idle_stop(daemon->loop, &daemon->busy);
    take_apart(daemon);
}

void daemon_shutdown(struct daemon *daemon, bool now)
{
    if (!daemon->closing)
        daemon->hooks.stopping(daemon->hooks.context);
    daemon->closing = true;
    tree_shutdown(daemon->tree, now);
    daemon_wake(daemon);
}

static void on_change(void *context, enum tree_change change, const char *name, const char *key)
{
    const struct reload_call *call = context;

    if (!call->dry_run)
        narrate_change(change, name, key);
    if (call->change)
        call->change(call->context, change, name, key);
}

/* Puts back what holds for as long as the daemon runs, and warns if the file differs in that. */
static void keep_fixed_keys(const struct daemon *daemon, struct config *next, struct buf *report)
{
    const struct config *now = &daemon->config;
    bool moves = !daemon->options.socket &&
                 strcmp(now->socket ? now->socket : "", next->socket ? next->socket : "") != 0;
    const char *keys[] = { moves ? "socket" : nullptr,
                           now->cgroup != next->cgroup ? "cgroup" : nullptr };

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i])
            buf_printf(report, "%s: the new `%s` takes effect when the daemon is next started\n",
                       daemon->options.source.file, keys[i]);
    next->cgroup = now->cgroup;
}

static void on_unattended_answer(struct tree_request *request, enum fault fault,
                                 const char *message, struct node *)
{
    request->answer = nullptr;
    if (fault && fault != FAULT_CLOSED)
        log_message("the reload is incomplete: %s", message);
}

/* The request of a reload that nobody waits for, so that its failure is at least logged. */
static struct tree_request *unattended_request(struct daemon *daemon)
{
    if (daemon->unattended.answer)
        tree_cancel(&daemon->unattended);
    daemon->unattended.answer = on_unattended_answer;
    return &daemon->unattended;
}

static enum fault adopt(struct daemon *daemon, struct config *next, struct reload_call *call,
                        struct buf *report)
{
    if (runner_reserve(daemon->runner, next->root, report) < 0)
        return FAULT_INVALID_SPEC;

    struct tree_request *request = call->request ? call->request : unattended_request(daemon);
    enum fault fault = tree_reload(daemon->tree, next->root, on_change, call, request, report);
    if (fault) {
        if (!call->request)
            request->answer = nullptr;
        runner_release(daemon->runner, next->root);
        return fault;
    }

    struct config old = daemon->config;
    daemon->config = *next;
    daemon->config.socket = old.socket;
    old.socket = next->socket;
    *next = old;
    history_resize(daemon->history, daemon->config.event_history);
    control_configure(daemon->control);
    daemon_wake(daemon);
    return FAULT_NONE;
}

static enum fault reload(struct daemon *daemon, struct reload_call call, struct buf *report)
{
    enum fault fault = FAULT_NONE;
    struct config_source source = daemon->options.source;
    struct config next;

    source.current = daemon->config.root;
    if (config_load(&source, &next, report) < 0)
        return FAULT_INVALID_SPEC;
    keep_fixed_keys(daemon, &next, report);
    if (call.dry_run)
        tree_diff(daemon->tree, next.root, on_change, &call);
    else
        fault = adopt(daemon, &next, &call, report);
    config_free(&next);
    return fault;
}

enum fault daemon_reload(struct daemon *daemon, const struct reload_call *call, struct buf *report)
{
    if (!daemon->options.source.file)
        return buf_fail(report, FAULT_INVALID_SPEC, "this daemon was started without a file");
    if (call->dry_run)
        return reload(daemon, *call, report);

    daemon->hooks.reloading(daemon->hooks.context, true);
    enum fault fault = reload(daemon, *call, report);
    daemon->hooks.reloading(daemon->hooks.context, false);
    return fault;
}

enum fault daemon_add(struct daemon *daemon, const char *name, enum kind kind, json_t *keys,
                      struct tree_request *request, struct buf *why)
{
    struct node *parent;
    enum fault fault = tree_parent_for(daemon->tree, name, &parent, why);

    if (fault)
        return fault;

    struct spec *spec = config_from_request(node_spec(parent), name, kind, keys, why);
    if (!spec)
        return FAULT_INVALID_SPEC;
    buf_clear(why);
    if (runner_reserve(daemon->runner, spec, why) < 0) {
        fault = FAULT_INVALID_SPEC;
    } else {
        fault = tree_add(parent, spec, request, why);
        runner_release(daemon->runner, spec);
    }
    spec_unref(spec);
    return fault;
}

struct node *daemon_command(const struct daemon *daemon)
{
    struct node *node = daemon->options.source.command ? tree_find(daemon->tree, "main") : nullptr;
    const struct spec *spec = node ? node_spec(node) : nullptr;

    return spec && spec->kind == KIND_CHILD && spec->foreground ? node : nullptr;
}
