/* A child's world: its environment, descriptors and cgroup, gathered into a plan. */
#include "process/runner.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LISTEN_PID "LISTEN_PID="

enum { FIRST_LISTEN_FD = 3 };

/* The entries that the supervisor adds. */
struct own_entries {
    const char *list[9];
    size_t count;
    char name[sizeof "SUPERVISED_NAME=" + MAX_NAME + 16];
    char epoch[40];
    char instance[40];
    char listen_fds[40];
    struct watch_environment watch;
};

static int out_of_memory(struct buf *why)
{
    buf_printf(why, "cannot create a process: %s", strerror(ENOMEM));
    return -ENOMEM;
}

static void add_identity_entries(const struct proc *proc, struct own_entries *own)
{
    own->count = 0;
    snprintf(own->name, sizeof own->name, "SUPERVISED_NAME=%s", proc->name);
    own->list[own->count++] = own->name;
    snprintf(own->epoch, sizeof own->epoch, "SUPERVISED_EPOCH=%" PRIu64, proc->epoch);
    own->list[own->count++] = own->epoch;
    if (proc->runner->socket_entry)
        own->list[own->count++] = proc->runner->socket_entry;
    if (proc->instance >= 0) {
        snprintf(own->instance, sizeof own->instance, "SUPERVISED_INSTANCE=%d", proc->instance);
        own->list[own->count++] = own->instance;
    }
    own->list[own->count] = nullptr;
}

/* What only the main process may see. */
static void add_protocol_entries(const struct proc *proc, struct own_entries *own)
{
    size_t sockets = listen_count(proc->run_spec);

    own->watch.count = 0;
    watch_environment(proc->watch, &own->watch);
    for (size_t i = 0; i < own->watch.count; i++)
        own->list[own->count++] = own->watch.entries[i];
    if (sockets) {
        snprintf(own->listen_fds, sizeof own->listen_fds, "LISTEN_FDS=%zu", sockets);
        own->list[own->count++] = own->listen_fds;
        own->list[own->count++] = LISTEN_PID "0000000000";
    }
    own->list[own->count] = nullptr;
}

static bool is_protocol_entry(const char *entry)
{
    static const char *const names[] = { "NOTIFY_SOCKET=", "WATCHDOG_USEC=", "LISTEN_FDS=",
                                         LISTEN_PID };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strncmp(entry, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

static string_vector copy_for_helpers(char *const *envp)
{
    size_t count = 0, bytes = 0;

    for (; envp[count]; count++)
        bytes += strlen(envp[count]) + 1;
    string_vector copy = malloc((count + 1) * sizeof *copy + bytes);
    if (!copy)
        return nullptr;

    char *text = (char *)(copy + count + 1);
    char **next = copy;
    for (; *envp; envp++) {
        if (is_protocol_entry(*envp))
            continue;
        *next++ = text;
        text = stpcpy(text, *envp) + 1;
    }
    *next = nullptr;
    return copy;
}

int world_environment(struct proc *proc, char *const **envp, struct buf *why)
{
    struct remains *remains = stop_remains(proc);
    struct own_entries own;

    if (!remains)
        return out_of_memory(why);
    if (!remains->envp) {
        add_identity_entries(proc, &own);
        int result = launch_environment(proc->run_spec, own.list, &remains->envp, why);
        if (result < 0)
            return result;
    }
    *envp = remains->envp;
    return 0;
}

static bool runs_command(const struct check *check)
{
    return check && check->kind == CHECK_COMMAND;
}

/* Helpers must see what the child saw, whatever becomes of its `env-file` meanwhile. */
static int keep_environment(struct proc *proc, char *const *envp, struct buf *why)
{
    const struct spec *spec = proc->run_spec;

    if (!spec->stop_command && !runs_command(spec->ready) && !runs_command(spec->health))
        return 0;
    struct remains *remains = stop_remains(proc);
    if (!remains || !(remains->envp = copy_for_helpers(envp)))
        return out_of_memory(why);
    return 0;
}

bool world_limits_memory(const struct proc *proc)
{
    for (; proc; proc = proc->parent)
        if (cgroup_controllers((proc->run_spec ?: proc->spec)->quota) & CONTROL_MEMORY)
            return true;
    return false;
}

int world_set_up_cgroup(struct proc *proc, const struct spec *spec, struct buf *why)
{
    struct proc *parent = proc->parent;
    unsigned controllers = cgroup_controllers(spec->quota);
    int result = 0;

    if (parent && !parent->has_cgroup)
        result = world_set_up_cgroup(parent, parent->spec, why);
    /* Its own memory.events tells whether it was the one to be killed for a group's limit. */
    if (world_limits_memory(proc))
        controllers |= CONTROL_MEMORY;
    if (result == 0)
        result = cgroup_set_up(&proc->runner->cgroups, proc->name, controllers, spec->quota, why);
    if (result == 0)
        proc->has_cgroup = true;
    return result;
}

static int plan_cgroup(struct proc *proc, struct plan *plan, struct buf *why)
{
    struct cgroups *cgroups = &proc->runner->cgroups;
    AUTO_BUF struct buf procs = {};

    /* A COMMAND by itself is no reason to look for cgroups. */
    if (plan->foreground ? !cgroups->top : !cgroups_in_use(cgroups))
        return 0;
    int result = world_set_up_cgroup(proc, proc->run_spec, why);
    if (result < 0)
        return result;
    plan->memory_limited = world_limits_memory(proc);
    plan->cgroup = cgroup_path(cgroups, proc->name);
    if (!plan->cgroup)
        return out_of_memory(why);
    buf_printf(&procs, "%s/cgroup.procs", plan->cgroup);
    plan->cgroup_procs = buf_take(&procs);
    return plan->cgroup_procs ? 0 : out_of_memory(why);
}

static struct plan *begin_plan(const struct proc *proc, size_t handovers)
{
    const struct runner *runner = proc->runner;
    const struct settings *settings = proc->run_spec->settings;
    const struct identity *identity = settings->identity;
    struct plan *plan = plan_new(proc->run_spec, handovers);

    if (!plan)
        return nullptr;
    plan->daemon = runner->pid;
    plan->death_signal = settings->stop_signal;
    plan->keeps_ids = identity && identity->gid == getegid() &&
                      (identity->uid == (uid_t)-1 || identity->uid == geteuid());
    if (settings->oom_score_adjust != UNSET)
        snprintf(plan->oom_score, sizeof plan->oom_score, "%d", settings->oom_score_adjust);
    if (runner->nofile != runner->original_nofile.rlim_cur) {
        plan->nofile[0] = runner->original_nofile.rlim_cur;
        plan->nofile[1] = runner->original_nofile.rlim_max;
    }
    plan->mark[0] = mark_value(&runner->mark, settings);
    plan->mark[1] = plan->mark[0] ? UINT64_MAX : 0;
    return plan;
}

static int plan_stdio(struct runner *runner, struct plan *plan, int out, int err, struct buf *why)
{
    int null_fd = spawner_null_fd(&runner->spawner, why);

    if (null_fd < 0)
        return null_fd;
    plan_hand_over(plan, null_fd, STDIN_FILENO);
    plan_hand_over(plan, out < 0 ? null_fd : out, STDOUT_FILENO);
    plan_hand_over(plan, err < 0 ? null_fd : err, STDERR_FILENO);
    return 0;
}

static int plan_descriptors(struct proc *proc, const struct proc_start *start, struct plan *plan,
                            struct buf *why)
{
    struct runner *runner = proc->runner;
    const struct spec *spec = proc->run_spec;
    int result = plan_stdio(runner, plan, start->stdout_fd, start->stderr_fd, why);

    if (result < 0)
        return result;
    int newest = start->stdout_fd > start->stderr_fd ? start->stdout_fd : start->stderr_fd;
    if (proc->watch) {
        /* We do not see a check's descriptors, only where the next would be. */
        newest = fcntl(runner->spawner.null_fd, F_DUPFD_CLOEXEC, 0);
        if (newest >= 0)
            close(newest);
        else
            newest = (int)runner->nofile - 1;
    }
    result = runner_spare_descriptors(runner, newest, why);
    if (result < 0)
        return result;

    for (size_t i = 0, count = listen_count(spec); i < count; i++) {
        int fd = listen_fd(&runner->listeners, spec, i, why);
        if (fd < 0)
            return fd;
        plan_hand_over(plan, fd, FIRST_LISTEN_FD + (int)i);
    }
    if (watch_ready_fd(proc->watch) >= 0)
        plan_hand_over(plan, watch_ready_fd(proc->watch), spec->ready->fd);
    for (char **entry = plan->envp; listen_count(spec) && *entry; entry++)
        if (strncmp(*entry, LISTEN_PID, strlen(LISTEN_PID)) == 0)
            plan->own_pid = *entry + strlen(LISTEN_PID);
    return 0;
}

static int plan_foreground(struct plan *plan, struct buf *why)
{
    size_t count = 0;

    plan->foreground = true;
    /* A daemon that is itself in the background has no terminal to give. */
    plan->take_terminal = terminal_is_ours();
    while (plan->launch.argv[count])
        count++;
    plan->script_argv = calloc(count + 2, sizeof *plan->script_argv);
    if (!plan->script_argv)
        return out_of_memory(why);
    plan->script_argv[0] = "/bin/sh";
    memcpy(plan->script_argv + 1, plan->launch.argv, count * sizeof *plan->script_argv);
    return 0;
}

static int finish(struct plan *plan, int result, struct plan **out)
{
    if (result < 0)
        plan_free(plan);
    else
        *out = plan;
    return result;
}

int world_plan_run(struct proc *proc, const struct proc_start *start, struct plan **out,
                   struct buf *why)
{
    const struct spec *spec = proc->run_spec;
    struct plan *plan = begin_plan(proc, FIRST_LISTEN_FD + listen_count(spec) + 1);
    struct own_entries own;

    if (!plan)
        return out_of_memory(why);
    add_identity_entries(proc, &own);
    add_protocol_entries(proc, &own);
    int result = launch_environment(spec, own.list, &plan->envp, why);
    if (result == 0)
        result = launch_command(spec, spec->command, plan->envp, &plan->launch, why);
    if (result == 0)
        result = watch_resolve(proc->watch, plan->envp, why);
    if (result == 0)
        result = keep_environment(proc, plan->envp, why);
    if (result == 0)
        result = spec->foreground ? plan_foreground(plan, why)
                                  : plan_descriptors(proc, start, plan, why);
    if (result == 0)
        result = plan_cgroup(proc, plan, why);
    return finish(plan, result, out);
}

int world_plan_helper(struct proc *proc, const struct command *command, int output_fd,
                      struct plan **out, struct buf *why)
{
    struct plan *plan = begin_plan(proc, STDERR_FILENO + 1);
    char *const *envp = nullptr;

    if (!plan)
        return out_of_memory(why);
    plan->death_signal = SIGKILL;
    int result = world_environment(proc, &envp, why);
    if (result == 0 && !(plan->envp = copy_for_helpers(envp)))
        result = out_of_memory(why);
    if (result == 0)
        result = launch_command(proc->run_spec, command, plan->envp, &plan->launch, why);
    if (result == 0)
        result = plan_stdio(proc->runner, plan, output_fd, output_fd, why);
    return finish(plan, result, out);
}
