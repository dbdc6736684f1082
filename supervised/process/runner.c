#include "process/runner.h"

#include "log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SPARE_FDS = 16, SMALLEST_TABLE = 1023 };

static void on_ready(void *owner)
{
    struct proc *proc = owner;

    proc->ready = true;
    proc->runner->hooks.ready(proc->owner);
}

static void on_status(void *owner, const char *text)
{
    struct proc *proc = owner;

    proc->runner->hooks.status(proc->owner, text);
}

static void on_sick(void *owner, const char *detail)
{
    struct proc *proc = owner;

    proc->runner->hooks.sick(proc->owner, detail);
}

static void on_orphans(struct reaper *reaper)
{
    stop_check_lingering(CONTAINER_OF(reaper, struct runner, reaper));
}

static void prepare_descriptors(struct runner *runner, size_t children)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    runner->original_nofile = limit;
    runner->nofile = limit.rlim_cur;
    limit.rlim_cur = limit.rlim_max;
    if (runner->nofile != limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &limit) == 0)
        runner->nofile = limit.rlim_cur;

    /* A lone child's SIGCHLD hides no other's, and a crowd needs its descriptors for output. */
    if (children > 1 && children < runner->nofile / 4)
        runner->reaper.pidfd_budget = runner->nofile / 4;

    /* Once the table is shared, each doubling waits for an RCU grace period. */
    rlim_t size = 2 * (rlim_t)children + SMALLEST_TABLE;
    int top = fcntl(runner->reaper.signals.fd, F_DUPFD_CLOEXEC,
                    (int)(size < runner->nofile ? size : runner->nofile - 1));
    if (top >= 0)
        close(top);
}

static int set_up(struct runner *runner, const struct runner_options *options, struct buf *why)
{
    AUTO_BUF struct buf text = {};

    int result = reaper_init(&runner->reaper, runner->loop, options->expected_children);
    if (result < 0)
        return buf_fail(why, result, "cannot watch for exits: %s", strerror(-result));
    prepare_descriptors(runner, options->expected_children);

    if (options->socket) {
        buf_printf(&text, "SUPERVISED_SOCKET=%s", options->socket);
        runner->socket_entry = buf_take(&text);
        if (!runner->socket_entry)
            return buf_fail(why, -ENOMEM, "%s", strerror(ENOMEM));
        runner->cgroups.socket = strchr(runner->socket_entry, '=') + 1;
    }
    runner->cgroups.use = options->cgroup;
    if (options->cgroup == CGROUP_YES && (result = cgroups_open(&runner->cgroups, &text)) < 0)
        return buf_fail(why, result, "cgroup = yes: %s", buf_str(&text));

    /* Nothing outlives PID 1. */
    if (options->socket && runner->pid != 1 &&
        (result = mark_open(&runner->mark, options->socket)) < 0)
        log_message("cannot use %s.mark: %s; if this daemon is killed, the next will not clear "
                    "what it leaves",
                    options->socket, strerror(-result));
    runner->listeners.patient = predecessor_left_any(&runner->mark);
    return 0;
}

struct runner *runner_new(struct ev_loop *loop, const struct runner_options *options,
                          const struct proc_hooks *hooks, struct buf *why)
{
    struct runner *runner = calloc(1, sizeof *runner);

    if (!runner) {
        buf_puts(why, strerror(ENOMEM));
        return nullptr;
    }
    runner->loop = loop;
    runner->hooks = *hooks;
    runner->watches = (struct watch_context){
        .loop = loop, .ready = on_ready, .status = on_status, .sick = on_sick
    };
    runner->pid = getpid();
    runner->reaper.orphans_reaped = on_orphans;
    spawner_init(&runner->spawner, loop);
    stop_init(runner);
    if (set_up(runner, options, why) < 0) {
        runner_free(runner);
        return nullptr;
    }
    return runner;
}

void runner_free(struct runner *runner)
{
    if (!runner)
        return;
    bool still_clearing = predecessor_cancel(&runner->predecessor);
    bool never_cleared = runner->mark.inherited && !runner->predecessor.round;

    helper_free_all(runner);
    ev_timer_stop(runner->loop, &runner->linger_poll);
    spawner_close(&runner->spawner);
    reaper_close(&runner->reaper);
    cgroups_close(&runner->cgroups);
    mark_close(&runner->mark, !still_clearing && !never_cleared && !runner->left_running);
    free(runner->socket_entry);
    free(runner);
}

static void on_cleared(void *context)
{
    struct runner *runner = context;

    listen_catch_up(&runner->listeners);
    runner->cleared(runner->cleared_context);
}

void runner_clear_predecessor(struct runner *runner, void (*done)(void *context), void *context)
{
    runner->cleared = done;
    runner->cleared_context = context;
    predecessor_clear(&runner->predecessor, runner->loop, &runner->mark, on_cleared, runner);
}

/* Adds each child whose sockets it holds to `held`, so that a failure can be undone. */
static int reserve(struct runner *runner, const struct spec *spec, struct buf *held,
                   struct buf *report)
{
    AUTO_BUF struct buf why = {};
    int result = spec->quota ? cgroups_provide(&runner->cgroups, spec->quota, &why) : 0;

    if (result == 0 && spec->kind == KIND_CHILD && spec->listen) {
        if (!buf_reserve(held, sizeof(void *)))
            result = buf_fail(&why, -ENOMEM, "%s", strerror(ENOMEM));
        else if ((result = listen_hold(&runner->listeners, spec, &why)) == 0)
            buf_add(held, &spec, sizeof(void *));
    }
    if (result < 0)
        buf_printf(report, "%s: %s\n", spec->name, buf_str(&why));
    if (spec->kind == KIND_CHILD)
        return result;

    for (uint32_t i = 0; i < (spec->instance ? 1 : spec->member_count); i++) {
        int below = reserve(runner, spec->instance ?: spec->members[i], held, report);
        if (result == 0)
            result = below;
    }
    return result;
}

int runner_reserve(struct runner *runner, const struct spec *spec, struct buf *report)
{
    AUTO_BUF struct buf held = {};
    int result = reserve(runner, spec, &held, report);

    for (size_t i = 0; result < 0 && i < held.len / sizeof(void *); i++)
        listen_release(&runner->listeners, ((const struct spec **)held.data)[i]);
    return result;
}

void runner_release(struct runner *runner, const struct spec *spec)
{
    if (spec->kind == KIND_CHILD)
        listen_release(&runner->listeners, spec);
    else if (spec->instance)
        runner_release(runner, spec->instance);
    else
        for (uint32_t i = 0; i < spec->member_count; i++)
            runner_release(runner, spec->members[i]);
}

int runner_spawn(struct runner *runner, struct task *task, struct plan *plan, struct buf *why)
{
    int result = spawn_start(&runner->spawner, task, plan, why);

    if (result == 0)
        reaper_add(&runner->reaper, task);
    return result;
}

void runner_disown(struct runner *runner, struct task *task)
{
    spawn_disown(task);
    reaper_remove(&runner->reaper, task);
}

/* A new descriptor is the lowest free one, so its number tells how many are left. */
int runner_spare_descriptors(struct runner *runner, int fd, struct buf *why)
{
    rlim_t spare = runner->nofile / 8 < SPARE_FDS ? runner->nofile / 8 : SPARE_FDS;

    if (fd < 0 || (rlim_t)fd + spare < runner->nofile || reaper_shed_pidfds(&runner->reaper))
        return 0;
    return buf_fail(why, -EMFILE, "cannot create a process: %s (the daemon's limit is %llu)",
                    strerror(EMFILE), (unsigned long long)runner->nofile);
}
