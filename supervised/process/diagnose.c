/* Explanations for exits that would otherwise puzzle. */
#include "process/runner.h"

#include "process/procfs.h"

#include <string.h>
#include <sys/wait.h>

#define NAME_ENTRY "SUPERVISED_NAME="
#define ADVICE ": make it stay in the foreground, as with nginx -g 'daemon off;'"

enum { BACKGROUNDING_SECONDS = 30, PIDS_SEARCHED = 256 };

void diagnose_memory(const struct proc *proc, const struct proc_exit *exit, struct buf *detail)
{
    uint64_t kills = 0;

    if (!proc->has_cgroup || proc->killed || (exit->signal == 0 && exit->code == 0) ||
        !world_limits_memory(proc))
        return;
    cgroup_read(&proc->runner->cgroups, proc->name, "memory.events", "oom_kill ", &kills);
    if (kills && exit->signal == SIGKILL)
        buf_puts(detail, "out of memory: killed by the kernel (see memory-max)");
    else if (kills)
        buf_puts(detail, "out of memory: the kernel killed one of its processes (see memory-max)");
}

/* A server that rewrites its title has wiped its environment, and so is not cleared by it. */
static bool belongs_to_another(const struct proc *proc, pid_t pid)
{
    AUTO_BUF struct buf text = {};

    procfs_read(&text, "/proc/%d/environ", pid);
    for (const char *entry = buf_str(&text); text.len && entry < text.data + text.len;
         entry += strlen(entry) + 1)
        if (strncmp(entry, NAME_ENTRY, strlen(NAME_ENTRY)) == 0)
            return strcmp(entry + strlen(NAME_ENTRY), proc->name) != 0;
    return false;
}

static bool is_living_orphan(const struct proc *proc, pid_t pid)
{
    siginfo_t info = {};

    return !reaper_find(&proc->runner->reaper, pid) &&
           waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && !info.si_pid;
}

/* A process that left the session has just become our child, and has one of the newest pids. */
static pid_t find_runaway(const struct proc *proc)
{
    AUTO_BUF struct buf text = {};

    procfs_read(&text, "/proc/loadavg");
    const char *last_field = strrchr(buf_str(&text), ' ');
    pid_t newest;
    if (!last_field || !procfs_next_pid(&last_field, &newest))
        return 0;

    for (pid_t pid = newest; pid > proc->task.pid && pid > newest - PIDS_SEARCHED; pid--) {
        struct procfs_stat stat;

        if (is_living_orphan(proc, pid) && procfs_stat(pid, &stat) == 0 &&
            stat.session >= proc->task.pid && !reaper_find(&proc->runner->reaper, stat.session) &&
            !belongs_to_another(proc, pid))
            return pid;
    }
    return 0;
}

/* It holds the port or the lock, so later runs fail, and their exits would bury the cause. */
static void recall_runaway(struct proc *proc, struct buf *detail)
{
    if (proc->runaway && !is_living_orphan(proc, proc->runaway))
        proc->runaway = 0;
    if (proc->runaway)
        buf_printf(
            detail,
            "an earlier run put itself in the background, and is still there as pid %d" ADVICE,
            proc->runaway);
}

void diagnose_background(struct proc *proc, const struct proc_exit *exit, bool left_behind,
                         struct buf *detail)
{
    const struct spec *spec = proc->run_spec;

    if (exit->code && !proc->stopping && !detail->len)
        recall_runaway(proc, detail);
    if (exit->signal || exit->code || proc->stopping || spec->foreground ||
        (spec->ready && spec->ready->kind == CHECK_EXIT) ||
        clock_monotonic() / SEC - proc->started > BACKGROUNDING_SECONDS)
        return;
    pid_t runaway = left_behind || proc->has_cgroup ? 0 : find_runaway(proc);
    if (!left_behind && !runaway)
        return;

    proc->runaway = runaway;
    buf_puts(detail, "it seems to have put itself in the background");
    if (runaway)
        buf_printf(detail, " (as pid %d, which is not supervised)", runaway);
    buf_puts(detail, ADVICE);
}
