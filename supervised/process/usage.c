/* The processor time and memory of a run. */
#include "process/runner.h"

#include "process/procfs.h"

#include <errno.h>

enum { MOST_PROCESSES = 4096, DEEPEST = 32 };

static int add_family(pid_t pid, pid_t parent, int depth, int *budget, struct proc_usage *usage)
{
    AUTO_BUF struct buf children = {};
    struct procfs_stat stat;

    int result = procfs_stat(pid, &stat);
    if (result < 0)
        return result;
    /* The pid was reused, or this /proc is another namespace's. */
    if (stat.parent != parent)
        return -ESRCH;
    usage->cpu += stat.cpu;
    usage->memory += stat.memory;

    if (depth < DEEPEST)
        procfs_read(&children, "/proc/%d/task/%d/children", pid, pid);
    pid_t child;
    for (const char *list = buf_str(&children); procfs_next_pid(&list, &child) && --*budget > 0;)
        add_family(child, pid, depth + 1, budget, usage);
    return 0;
}

int proc_usage(const struct proc *proc, struct proc_usage *usage)
{
    const struct cgroups *cgroups = &proc->runner->cgroups;
    struct proc_usage sum = {};
    int budget = MOST_PROCESSES;
    uint64_t microseconds;

    /* Before its exec, a child would show the daemon's memory. */
    if (proc->phase != PHASE_RUNNING || spawn_is_pending(&proc->task))
        return -ESRCH;
    if (!proc->has_cgroup || cgroup_read(cgroups, proc->name, "memory.current", "", &sum.memory)) {
        int result = add_family(proc->task.pid, proc->runner->pid, 0, &budget, &sum);
        if (result < 0)
            return result;
    }
    if (proc->has_cgroup &&
        cgroup_read(cgroups, proc->name, "cpu.stat", "usage_usec ", &microseconds) == 0)
        sum.cpu = (nsec_t)microseconds * 1000;
    *usage = sum;
    return 0;
}
