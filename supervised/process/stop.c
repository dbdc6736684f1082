/* From a request to stop, or the main process's exit, to the moment when all of a run is gone. */
#include "process/runner.h"

#include "common/value.h"
#include "log.h"
#include "process/helper.h"

#include <errno.h>
#include <string.h>

/* The last leftover is nearly always ours to reap, and polling is for when it is not. */
constexpr double LINGER_POLL_SECONDS = 0.1;

enum { LINGER_REST = 4 }; /* times as long as a check took */

struct remains *stop_remains(struct proc *proc)
{
    if (!proc->remains && (proc->remains = calloc(1, sizeof *proc->remains)))
        proc->remains->proc = proc;
    return proc->remains;
}

void stop_forget_run(struct proc *proc)
{
    struct remains *remains = proc->remains;

    terminal_take_back(proc);
    watch_free(proc->watch);
    if (remains) {
        if (remains->stop_command)
            helper_cancel(remains->stop_command);
        if (proc->phase == PHASE_LINGERING)
            LIST_REMOVE(remains, link);
        free(remains->envp);
        free(remains->detail);
        free(remains);
    }
    spec_unref(proc->run_spec);
    proc->run_spec = nullptr;
    proc->watch = nullptr;
    proc->remains = nullptr;
    proc->phase = PHASE_IDLE;
    proc->ready = proc->stopping = proc->killed = false;
}

static void signal_all(struct proc *proc, int signal)
{
    pid_t spared = proc->phase == PHASE_RUNNING ? proc->task.pid : 0;

    signal = spawn_safe_signal(&proc->task, signal);
    /* A new main process is not yet in its cgroup or its process group. */
    if (proc->has_cgroup) {
        proc_signal(proc, signal);
        cgroup_signal(&proc->runner->cgroups, proc->name, signal, spared);
    } else if (kill(-proc->task.pid, signal) < 0 || signal == SIGKILL) {
        proc_signal(proc, signal);
    }
}

static void send_stop_signal(struct proc *proc, bool to_all)
{
    const int signals[] = { proc->run_spec->settings->stop_signal, SIGCONT };

    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (to_all)
            signal_all(proc, signals[i]);
        else
            proc_signal(proc, signals[i]);
    }
}

static void stop_by_signal(struct proc *proc)
{
    send_stop_signal(proc, proc->run_spec->settings->stop_scope == STOP_ALL);
}

/* A cgroup serves one run, so its counters are that run's, and it is removed once it is empty. */
static bool has_leftovers(struct proc *proc)
{
    if (!proc->has_cgroup)
        return kill(-proc->task.pid, 0) == 0 || errno != ESRCH;
    return !cgroup_remove(&proc->runner->cgroups, proc->name);
}

static bool runs_stop_command(const struct proc *proc)
{
    return proc->remains && proc->remains->stop_command;
}

static void end_run(struct proc *proc, const struct proc_exit *exit)
{
    stop_forget_run(proc);
    proc->has_cgroup = false;
    proc->runner->hooks.ended(proc->owner, exit);
}

/* Once it is empty, the group's number may come to mean another: nothing is sent to it again. */
static bool is_all_gone(struct proc *proc)
{
    if (!proc->remains->emptied && !has_leftovers(proc))
        proc->remains->emptied = true;
    return proc->remains->emptied && !runs_stop_command(proc);
}

static void end_lingering(struct remains *remains)
{
    AUTO_FREE char *detail = remains->detail;
    struct proc_exit exit = remains->exit;

    remains->detail = nullptr;
    exit.detail = detail;
    end_run(remains->proc, &exit);
}

static void check_lingering(struct runner *runner)
{
    nsec_t began = clock_monotonic();
    LIST_HEAD(, remains) over = LIST_HEAD_INITIALIZER(over);
    struct remains *next;

    /* The hooks come afterwards, as they may free any proc. */
    for (struct remains *each = LIST_FIRST(&runner->lingering); each; each = next) {
        next = LIST_NEXT(each, link);
        if (is_all_gone(each->proc)) {
            LIST_REMOVE(each, link);
            LIST_INSERT_HEAD(&over, each, link);
        }
    }
    nsec_t now = clock_monotonic();
    runner->next_linger_check = now + LINGER_REST * (now - began);
    while (!LIST_EMPTY(&over))
        end_lingering(LIST_FIRST(&over));
    if (LIST_EMPTY(&runner->lingering))
        ev_timer_stop(runner->loop, &runner->linger_poll);
}

/* A reaped orphan does not tell whose it was, so all runs are asked: not too often, if many. */
void stop_check_lingering(struct runner *runner)
{
    ev_timer *poll = &runner->linger_poll;
    double rest = (double)(runner->next_linger_check - clock_monotonic()) / SEC;

    if (rest <= 0) {
        check_lingering(runner);
    } else if (ev_is_active(poll) && ev_timer_remaining(runner->loop, poll) > rest) {
        ev_timer_stop(runner->loop, poll);
        ev_timer_set(poll, rest, LINGER_POLL_SECONDS);
        ev_timer_start(runner->loop, poll);
    }
}

static void on_linger_poll(struct ev_loop *, ev_timer *watcher, int)
{
    struct runner *runner = CONTAINER_OF(watcher, struct runner, linger_poll);
    struct remains *each;

    check_lingering(runner);

    /* Without cgroup.kill, a process can fork its way past one round of SIGKILL. */
    LIST_FOREACH(each, &runner->lingering, link)
        if (each->proc->killed && each->proc->has_cgroup && !each->emptied)
            signal_all(each->proc, SIGKILL);
}

void stop_init(struct runner *runner)
{
    ev_timer_init(&runner->linger_poll, on_linger_poll, LINGER_POLL_SECONDS, LINGER_POLL_SECONDS);
}

static void linger(struct proc *proc, const struct proc_exit *exit, bool left_behind)
{
    struct runner *runner = proc->runner;
    struct remains *remains = proc->remains;

    proc->phase = PHASE_LINGERING;
    remains->exit = *exit;
    remains->detail = exit->detail ? strdup(exit->detail) : nullptr;
    remains->emptied = !left_behind;
    LIST_INSERT_HEAD(&runner->lingering, remains, link);
    ev_timer_start(runner->loop, &runner->linger_poll);
    if (left_behind && proc->killed)
        signal_all(proc, SIGKILL);
    else if (left_behind)
        send_stop_signal(proc, true);
    runner->hooks.lingering(proc->owner, exit);
}

void stop_main_exited(struct task *task, const struct proc_exit *reaped)
{
    struct proc *proc = CONTAINER_OF(task, struct proc, task);
    AUTO_BUF struct buf detail = {};
    struct proc_exit exit = *reaped;

    /* The pid is no longer ours to signal, whatever the hooks below ask for. */
    proc->phase = PHASE_REAPED;
    watch_drain(proc->watch);
    watch_stop(proc->watch);
    terminal_take_back(proc);

    diagnose_memory(proc, &exit, &detail);
    bool left_behind = has_leftovers(proc);
    diagnose_background(proc, &exit, left_behind, &detail);
    if (!exit.detail && detail.len)
        exit.detail = buf_str(&detail);

    if (!left_behind && !runs_stop_command(proc)) {
        end_run(proc, &exit);
    } else if (stop_remains(proc)) {
        linger(proc, &exit, left_behind);
    } else {
        /* With no memory to follow them by, this still keeps two runs from overlapping. */
        signal_all(proc, SIGKILL);
        end_run(proc, &exit);
    }
}

static void on_stop_command_exit(void *context, const struct proc_exit *exit, int)
{
    struct proc *proc = context;
    char name[SIGNAL_NAME_SIZE];

    proc->remains->stop_command = nullptr;
    if (proc->phase == PHASE_LINGERING) {
        if (is_all_gone(proc))
            end_lingering(proc->remains);
        return;
    }
    if (proc->killed || (exit->code == 0 && exit->signal == 0))
        return;
    if (exit->detail)
        log_message("%s: stop-command: %s; sending the stop signal", proc->name, exit->detail);
    else if (exit->signal)
        log_message("%s: stop-command was killed by %s; sending the stop signal", proc->name,
                    value_signal_name(exit->signal, name));
    else
        log_message("%s: stop-command exited with code %d; sending the stop signal", proc->name,
                    exit->code);
    stop_by_signal(proc);
}

static bool stop_by_command(struct proc *proc, int output_fd)
{
    AUTO_BUF struct buf why = {};
    const struct helper_request request = {
        .command = proc->run_spec->stop_command,
        .output_fd = output_fd,
        .exited = on_stop_command_exit,
        .context = proc,
    };

    /* Before the exec there is no program for the command to talk to. */
    if (!request.command || spawn_is_pending(&proc->task) || !stop_remains(proc))
        return false;
    if (helper_start(proc, &request, &proc->remains->stop_command, &why) < 0) {
        log_message("%s: stop-command: %s; sending the stop signal", proc->name, buf_str(&why));
        return false;
    }
    proc_signal(proc, SIGCONT);
    return true;
}

void proc_stop(struct proc *proc, int output_fd)
{
    if (proc->phase != PHASE_RUNNING || proc->stopping)
        return;
    proc->stopping = true;
    watch_stop(proc->watch);
    if (!stop_by_command(proc, output_fd))
        stop_by_signal(proc);
}

void proc_kill(struct proc *proc)
{
    if (proc->phase == PHASE_IDLE)
        return;
    proc->stopping = proc->killed = true;
    watch_stop(proc->watch);
    if (runs_stop_command(proc))
        helper_kill(proc->remains->stop_command);
    if (!proc->remains || !proc->remains->emptied)
        signal_all(proc, SIGKILL);
}
