#include "process/runner.h"

#include "log.h"

#include <errno.h>

static void on_execed(struct task *task)
{
    struct proc *proc = CONTAINER_OF(task, struct proc, task);

    if (proc->run_spec->ready || proc->stopping)
        return;
    proc_assume_ready(proc);
    proc->runner->hooks.ready(proc->owner);
}

/* A failure here comes back, with its cause, at the next start. */
static bool try_to_hold_sockets(struct runner *runner, const struct spec *spec)
{
    AUTO_BUF struct buf why = {};

    return spec->kind == KIND_CHILD && listen_hold(&runner->listeners, spec, &why) == 0;
}

struct proc *proc_new(struct runner *runner, struct proc *parent, const char *name,
                      struct spec *spec, void *owner)
{
    static const struct task_hooks hooks = { .execed = on_execed,
                                             .suspended = terminal_follow_stop,
                                             .exited = stop_main_exited };
    struct proc *proc = malloc(sizeof *proc);

    if (!proc)
        return nullptr;
    *proc = (struct proc){
        .runner = runner,
        .parent = parent,
        .name = name,
        .owner = owner,
        .spec = spec_ref(spec),
        .task.hooks = &hooks,
        .holds_sockets = try_to_hold_sockets(runner, spec),
    };
    return proc;
}

void proc_free(struct proc *proc)
{
    if (!proc)
        return;
    struct runner *runner = proc->runner;

    if (proc->phase == PHASE_RUNNING)
        runner_disown(runner, &proc->task);
    if (proc->phase != PHASE_IDLE) {
        runner->left_running = true;
        stop_forget_run(proc);
    }
    /* The root's cgroup goes with the runner. */
    if (proc->has_cgroup && proc->parent)
        cgroup_remove(&runner->cgroups, proc->name);
    if (proc->holds_sockets)
        listen_release(&runner->listeners, proc->spec);
    spec_unref(proc->spec);
    free(proc);
}

static int update_checks(struct proc *proc, struct buf *why)
{
    struct spec *spec = proc->run_spec;
    struct watch_run run = { .owner = proc, .ready = proc->ready };

    if (proc->phase != PHASE_RUNNING || proc->stopping)
        return 0;
    int result =
        watch_needs_environment(proc->watch, spec) ? world_environment(proc, &run.envp, why) : 0;
    if (result < 0)
        return result;
    return watch_update(&proc->runner->watches, spec, &run, &proc->watch, why);
}

void proc_configure(struct proc *proc, struct spec *spec, bool current)
{
    AUTO_BUF struct buf why = {};
    struct runner *runner = proc->runner;
    bool has_limits = proc->spec->quota || spec->quota;
    bool holds_sockets = try_to_hold_sockets(runner, spec);

    if (proc->holds_sockets)
        listen_release(&runner->listeners, proc->spec);
    proc->holds_sockets = holds_sockets;
    spec_replace(&proc->spec, spec);

    if (current && proc->run_spec) {
        spec_replace(&proc->run_spec, spec);
        if (update_checks(proc, &why) < 0)
            log_message("%s: keeps its old checks: %s", proc->name, buf_str(&why));
        buf_clear(&why);
    }
    if (has_limits && proc->has_cgroup && (current || spec->kind == KIND_GROUP) &&
        world_set_up_cgroup(proc, spec, &why) < 0)
        log_message("%s: keeps its old limits: %s", proc->name, buf_str(&why));
}

static int begin_run(struct proc *proc, const struct proc_start *start, struct buf *why)
{
    struct runner *runner = proc->runner;
    struct plan *plan;

    int result = proc->holds_sockets ? 0 : listen_hold(&runner->listeners, proc->spec, why);
    if (result < 0)
        return result;
    proc->holds_sockets = true;
    result = watch_prepare(&runner->watches, proc->spec, proc, &proc->watch, why);
    if (result < 0)
        return result;
    result = world_plan_run(proc, start, &plan, why);
    if (result < 0)
        return result;
    proc->has_terminal = plan->take_terminal;
    return runner_spawn(runner, &proc->task, plan, why);
}

pid_t proc_start(struct proc *proc, const struct proc_start *start, struct buf *why)
{
    if (proc->phase != PHASE_IDLE)
        return buf_fail(why, -EBUSY, "its last run is still there");
    proc->run_spec = spec_ref(proc->spec);
    proc->epoch = start->epoch;
    proc->instance = start->instance;

    int result = begin_run(proc, start, why);
    if (result < 0) {
        stop_forget_run(proc);
        return result;
    }
    proc->phase = PHASE_RUNNING;
    proc->started = (uint32_t)(clock_monotonic() / SEC);
    watch_begin(proc->watch, proc->task.pid);
    return proc->task.pid;
}

void proc_assume_ready(struct proc *proc)
{
    if (proc->phase != PHASE_RUNNING)
        return;
    proc->ready = true;
    watch_assume_ready(proc->watch);
}

int proc_signal(struct proc *proc, int signal)
{
    if (proc->phase != PHASE_RUNNING)
        return -ESRCH;
    return kill(proc->task.pid, spawn_safe_signal(&proc->task, signal)) < 0 ? -errno : 0;
}

void proc_list(const struct proc *proc, struct buf *pids)
{
    if (proc->phase == PHASE_IDLE)
        return;
    buf_add(pids, &proc->task.pid, sizeof proc->task.pid);
    if (proc->has_cgroup)
        cgroup_list(&proc->runner->cgroups, proc->name, pids);
}
