/* The child's side of a plan. It may run in the daemon's memory, on a small stack, while the daemon
 * goes on: no libc call, no allocation, no large frame. */
#include "process/mark.h"
#include "process/plan.h"
#include "process/raw.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

/* Where ids once had 16 bits, the plain calls still do. */
#ifdef SYS_setresuid32
enum { SET_GROUPS = SYS_setgroups32, SET_GID = SYS_setresgid32, SET_UID = SYS_setresuid32 };
#else
enum { SET_GROUPS = SYS_setgroups, SET_GID = SYS_setresgid, SET_UID = SYS_setresuid };
#endif

struct child {
    struct plan *plan;
    volatile struct progress *progress;
};

[[noreturn]] IN_CHILD static void fail(const struct child *child, enum step step, long result)
{
    child->progress->error = (int)-result;
    child->progress->step = step;
    if (child->plan->report_fd >= 0)
        RAW(SYS_write, child->plan->report_fd, child->progress, sizeof *child->progress);
    for (;;)
        RAW(SYS_exit_group, step >= STEP_EXEC && result == -ENOENT ? 127 : 126);
}

IN_CHILD static long must(const struct child *child, enum step step, long result)
{
    if (result < 0)
        fail(child, step, result);
    return result;
}

IN_CHILD static long write_file(const char *path, const char *text, size_t size)
{
    long fd = RAW(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CLOEXEC);

    if (fd < 0)
        return fd;
    long result = RAW(SYS_write, fd, text, size);
    RAW(SYS_close, fd);
    return result;
}

IN_CHILD static void leave_process_group(const struct child *child)
{
    if (!child->plan->foreground) {
        must(child, STEP_SESSION, RAW(SYS_setsid));
        return;
    }
    must(child, STEP_SESSION, RAW(SYS_setpgid, 0, 0));
    if (child->plan->take_terminal) {
        /* SIGTTOU is still blocked, so the terminal lets us. */
        pid_t group = (pid_t)RAW(SYS_getpid);
        RAW(SYS_ioctl, STDIN_FILENO, TIOCSPGRP, &group);
    }
}

/* A signal that came early has waited behind the mask, and now acts as it would on the program. */
IN_CHILD static void reset_signals(const struct plan *plan)
{
    static const unsigned long zeroes[8];
    const unsigned bits = 8 * sizeof(long);

    for (unsigned i = 0; i < NSIG - 1; i++)
        if (plan->altered.words[i / bits] >> (i % bits) & 1)
            RAW(SYS_rt_sigaction, i + 1, zeroes, 0, sizeof plan->altered);
    RAW(SYS_rt_sigprocmask, SIG_SETMASK, zeroes, 0, sizeof plan->altered);
}

IN_CHILD static void close_span(const struct plan *plan, int first, int last)
{
    if (first > last)
        return;
    if (plan->highest_fd < 0)
        RAW(SYS_close_range, first, last);
    for (int fd = first; fd <= last && fd <= plan->highest_fd; fd++)
        RAW(SYS_close, fd);
}

IN_CHILD static int move_above(const struct child *child, int fd, int top)
{
    if (fd > top)
        return fd;
    return (int)must(child, STEP_DESCRIPTORS, RAW(SYS_fcntl, fd, F_DUPFD_CLOEXEC, top + 1));
}

IN_CHILD static void arrange_descriptors(const struct child *child)
{
    struct plan *plan = child->plan;
    struct handover *end = plan->handovers + plan->handover_count;
    int top = end[-1].to;
    int next = 0;

    /* Nothing that is still needed may sit where another is about to land. */
    if (plan->report_fd >= 0)
        plan->report_fd = move_above(child, plan->report_fd, top);
    for (struct handover *each = plan->handovers; each < end; each++)
        if (each->from != each->to || each->to > STDERR_FILENO)
            each->from = move_above(child, each->from, top);

    for (const struct handover *each = plan->handovers; each < end; each++) {
        if (each->from != each->to)
            must(child, STEP_DESCRIPTORS, RAW(SYS_dup3, each->from, each->to));
        close_span(plan, next, each->to - 1);
        next = each->to + 1;
    }
    if (plan->report_fd >= 0) {
        close_span(plan, next, plan->report_fd - 1);
        next = plan->report_fd + 1;
    }
    close_span(plan, next, INT_MAX);
}

IN_CHILD static bool is_overridden(const struct limit *const *limit)
{
    for (const struct limit *const *later = limit + 1; *later; later++)
        if ((*later)->resource == (*limit)->resource)
            return true;
    return false;
}

IN_CHILD static uint64_t widen_limit(rlim_t value)
{
    return value == RLIM_INFINITY ? UINT64_MAX : value;
}

IN_CHILD static void set_limits(const struct child *child)
{
    const struct plan *plan = child->plan;
    const struct limit *const *limits = plan->spec->settings->rlimits;

    if (plan->nofile[1])
        RAW(SYS_prlimit64, 0, RLIMIT_NOFILE, plan->nofile);
    if (plan->mark[1])
        RAW(SYS_prlimit64, 0, MARK_RESOURCE, plan->mark);
    for (unsigned i = 0; limits && limits[i]; i++) {
        /* A hard limit cannot be raised again, so one that loses must not be set at all. */
        if (is_overridden(&limits[i]))
            continue;
        uint64_t value[2] = { widen_limit(limits[i]->value.rlim_cur),
                              widen_limit(limits[i]->value.rlim_max) };
        child->progress->item = i;
        must(child, STEP_RLIMIT, RAW(SYS_prlimit64, 0, limits[i]->resource, value));
    }
}

IN_CHILD static void change_identity(const struct child *child, const struct identity *identity)
{
    long result = RAW(SET_GROUPS, identity->group_count, identity->groups);

    /* An unprivileged daemon may name its own user. */
    if (child->plan->keeps_ids)
        return;
    must(child, STEP_GROUPS, result);
    must(child, STEP_GROUP, RAW(SET_GID, identity->gid, identity->gid, identity->gid));
    if (identity->uid == (uid_t)-1)
        return;
    must(child, STEP_USER, RAW(SET_UID, identity->uid, identity->uid, identity->uid));
    /* The kernel clears these by itself only on leaving root. */
    RAW(SYS_prctl, PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL);
}

IN_CHILD static void write_own_pid(volatile char *out)
{
    long pid = RAW(SYS_getpid);
    int length = 0;

    for (long rest = pid; rest > 0; rest /= 10)
        length++;
    out[length] = '\0';
    for (; length > 0; pid /= 10)
        out[--length] = (char)('0' + pid % 10);
}

[[noreturn]] IN_CHILD static void execute(const struct child *child)
{
    const struct plan *plan = child->plan;
    char *const *paths = plan->launch.paths;
    long verdict = -ENOENT;

    child->progress->item = 0;
    child->progress->step = STEP_EXEC;
    for (unsigned i = 0; paths[i]; i++) {
        long result = RAW(SYS_execve, paths[i], plan->launch.argv, plan->envp);

        if (result == -ENOEXEC && plan->script_argv) {
            plan->script_argv[1] = paths[i];
            RAW(SYS_execve, plan->script_argv[0], plan->script_argv, plan->envp);
        }
        if (result == -ENOENT || (result == -ENOTDIR && (i > 0 || paths[1])))
            continue;
        /* A folder of PATH that we may not search says nothing about the program. */
        if (result == -EACCES && (i > 0 || paths[1]) &&
            RAW(SYS_faccessat, AT_FDCWD, paths[i], F_OK) < 0)
            continue;
        child->progress->item = i;
        verdict = result;
        if (result != -EACCES)
            break;
    }
    for (unsigned i = 0; verdict == -ENOENT && paths[i]; i++) {
        if (RAW(SYS_faccessat, AT_FDCWD, paths[i], F_OK) == 0) {
            child->progress->item = i;
            fail(child, STEP_INTERPRETER, verdict);
        }
    }
    fail(child, STEP_EXEC, verdict);
}

IN_CHILD void plan_follow(struct plan *plan, volatile struct progress *progress)
{
    const struct child child = { plan, progress };
    const struct settings *settings = plan->spec->settings;

    leave_process_group(&child);
    reset_signals(plan);
    if (plan->handover_count)
        arrange_descriptors(&child);
    if (plan->cgroup && !plan->born_in_cgroup)
        must(&child, STEP_CGROUP, write_file(plan->cgroup_procs, "0", 1));
    if (plan->oom_score[0])
        must(&child, STEP_OOM_SCORE,
             write_file("/proc/self/oom_score_adj", plan->oom_score, sizeof plan->oom_score));
    if (settings->nice != UNSET)
        must(&child, STEP_NICE, RAW(SYS_setpriority, PRIO_PROCESS, 0, settings->nice));
    if (settings->umask != UNSET)
        RAW(SYS_umask, settings->umask);
    set_limits(&child);
    if (settings->identity)
        change_identity(&child, settings->identity);

    /* A change of user clears this, and the daemon may have died before it was set. */
    RAW(SYS_prctl, PR_SET_PDEATHSIG, plan->death_signal);
    if (RAW(SYS_getppid) != plan->daemon)
        fail(&child, STEP_SESSION, -ESRCH);

    if (settings->directory)
        must(&child, STEP_DIRECTORY, RAW(SYS_chdir, settings->directory));
    if (plan->own_pid)
        write_own_pid(plan->own_pid);
    execute(&child);
}
