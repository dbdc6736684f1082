#include "process/reaper.h"

#include "process/raw.h"
#include "process/spawn.h"

#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

constexpr nsec_t SWEEP_SLICE = 5 * MSEC;
constexpr nsec_t LONGEST_REST_PER_TASK = MSEC / 100; /* as a walk may have been preempted */

enum {
    BATCH = 64,
    SWEEP_REST = 20, /* times as long as a fruitless walk took */
    CROWD = 2,       /* finds in one sweep that suggest many more */
};

static struct bucket *bucket_of(const struct reaper *reaper, pid_t pid)
{
    return &reaper->buckets[(size_t)pid & (reaper->bucket_count - 1)];
}

/* Without memory the chains just grow longer. */
static void resize(struct reaper *reaper, size_t count)
{
    struct bucket *old = reaper->buckets;
    size_t old_count = reaper->bucket_count;
    struct bucket *buckets = calloc(count, sizeof *buckets);

    if (!buckets)
        return;
    reaper->buckets = buckets;
    reaper->bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        struct task *task;

        while ((task = SLIST_FIRST(&old[i]))) {
            SLIST_REMOVE_HEAD(&old[i], in_bucket);
            SLIST_INSERT_HEAD(bucket_of(reaper, task->pid), task, in_bucket);
        }
    }
    free(old);
}

struct task *reaper_find(const struct reaper *reaper, pid_t pid)
{
    struct task *task;

    SLIST_FOREACH(task, bucket_of(reaper, pid), in_bucket)
        if (task->pid == pid)
            break;
    return task;
}

static void close_pidfd(struct reaper *reaper, struct task *task)
{
    if (task->pidfd < 0)
        return;
    close(task->pidfd);
    task->pidfd = -1;
    reaper->pidfd_count--;
}

static void open_pidfd(struct reaper *reaper, struct task *task)
{
    long fd = RAW(SYS_pidfd_open, task->pid);

    if (fd == -ENOSYS || fd == -EPERM || fd == -EINVAL)
        reaper->pidfd_budget = 0;
    if (fd < 0)
        return;
    task->pidfd = (int)fd;
    reaper->pidfd_count++;
    if (!ev_is_active(&reaper->pidfds)) {
        int set = epoll_create1(EPOLL_CLOEXEC);

        if (set < 0) {
            close_pidfd(reaper, task);
            return;
        }
        ev_io_set(&reaper->pidfds, set, EV_READ);
        ev_io_start(reaper->loop, &reaper->pidfds);
    }
    /* A forked child may keep the entry alive after we close it: so once only, and by pid. */
    struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT, .data.fd = task->pid };
    if (epoll_ctl(reaper->pidfds.fd, EPOLL_CTL_ADD, task->pidfd, &event) < 0)
        close_pidfd(reaper, task);
}

void reaper_add(struct reaper *reaper, struct task *task)
{
    if (++reaper->task_count > 2 * reaper->bucket_count)
        resize(reaper, 4 * reaper->bucket_count);
    SLIST_INSERT_HEAD(bucket_of(reaper, task->pid), task, in_bucket);
    task->pidfd = -1;
    if (reaper->task_count < reaper->pidfd_budget)
        open_pidfd(reaper, task);
}

void reaper_remove(struct reaper *reaper, struct task *task)
{
    SLIST_REMOVE(bucket_of(reaper, task->pid), task, task, in_bucket);
    reaper->task_count--;
    close_pidfd(reaper, task);
}

bool reaper_shed_pidfds(struct reaper *reaper)
{
    bool had_any = reaper->pidfd_count > 0;
    struct task *task;

    reaper->pidfd_budget = 0;
    for (size_t i = 0; reaper->pidfd_count > 0 && i < reaper->bucket_count; i++)
        SLIST_FOREACH(task, &reaper->buckets[i], in_bucket)
            close_pidfd(reaper, task);
    return had_any;
}

static void report_exit(struct task *task, int status)
{
    AUTO_BUF struct buf why = {};
    struct proc_exit exit = {
        .code = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
        .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
        .never_ran = !spawn_conclude(task, &why),
    };

    exit.detail = why.len ? buf_str(&why) : nullptr;
    task->hooks->exited(task, &exit);
}

/* Reaps that child, or with -1 any, if it has exited. Returns whether it had any news. */
static bool reap(struct reaper *reaper, pid_t which)
{
    int status;
    pid_t pid = waitpid(which, &status, WNOHANG | WUNTRACED | __WALL);

    if (pid <= 0)
        return false;
    struct task *task = reaper_find(reaper, pid);
    if (WIFSTOPPED(status)) {
        if (task && task->hooks->suspended)
            task->hooks->suspended(task, WSTOPSIG(status));
    } else if (task) {
        reaper_remove(reaper, task);
        report_exit(task, status);
    } else {
        reaper->saw_orphan = true;
    }
    return true;
}

/* Returns whether there were any. */
static bool reap_by_pidfds(struct reaper *reaper)
{
    struct epoll_event exited[BATCH];
    int count = reaper->pidfd_count ? epoll_wait(reaper->pidfds.fd, exited, BATCH, 0) : 0;

    for (int i = 0; i < count; i++)
        if (reaper_find(reaper, exited[i].data.fd))
            reap(reaper, exited[i].data.fd);
    return count > 0;
}

static void tell_of_orphans(struct reaper *reaper)
{
    if (!reaper->saw_orphan)
        return;
    reaper->saw_orphan = false;
    reaper->orphans_reaped(reaper);
}

static void sweep_after(struct reaper *reaper, nsec_t delay)
{
    ev_timer_set(&reaper->sweep, (double)delay / SEC, 0);
    ev_timer_start(reaper->loop, &reaper->sweep);
}

static void reap_bucket(struct reaper *reaper, size_t index)
{
    struct task *task = SLIST_FIRST(&reaper->buckets[index]);

    /* A hook may change any chain, so each find starts this one again. */
    while (task) {
        if (task->pidfd < 0 && reap(reaper, task->pid))
            task = SLIST_FIRST(&reaper->buckets[index]);
        else
            task = SLIST_NEXT(task, in_bucket);
    }
}

/* The rest after a fruitless walk keeps sweeps to a small share of the daemon's time. */
static void rest_after(struct reaper *reaper, nsec_t asked)
{
    nsec_t now = clock_monotonic();
    nsec_t rest = SWEEP_REST * (now - asked);
    nsec_t longest = (nsec_t)reaper->task_count * LONGEST_REST_PER_TASK;

    reaper->next_sweep = now + (rest < longest ? rest : longest);
}

/* Returns whether it came to its end within one slice. When finds are many and each is slow, one
 * question about each task beats a walk of them all for each death. */
static bool sweep(struct reaper *reaper)
{
    nsec_t began = clock_monotonic();
    size_t found = 0;

    for (nsec_t now = began; now - began < SWEEP_SLICE; now = clock_monotonic()) {
        if (reaper->buckets_to_ask > 0) {
            reap_bucket(reaper, --reaper->buckets_to_ask);
        } else if (reap_by_pidfds(reaper)) {
            continue;
        } else if (!reap(reaper, -1)) {
            rest_after(reaper, now);
            return true;
        } else if (++found == CROWD && now - began > SWEEP_SLICE / 10) {
            reaper->buckets_to_ask = reaper->bucket_count;
        }
    }
    return false;
}

static void on_sweep(struct ev_loop *, ev_timer *watcher, int)
{
    struct reaper *reaper = CONTAINER_OF(watcher, struct reaper, sweep);

    if (!sweep(reaper))
        sweep_after(reaper, 0);
    tell_of_orphans(reaper);
}

static void on_signal(struct ev_loop *, ev_io *watcher, int)
{
    struct reaper *reaper = CONTAINER_OF(watcher, struct reaper, signals);
    struct signalfd_siginfo info;

    if (read(watcher->fd, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_pid > 0)
        reap(reaper, (pid_t)info.ssi_pid);
    if (!ev_is_active(&reaper->sweep) && !ev_is_pending(&reaper->sweep)) {
        nsec_t rest = reaper->next_sweep - clock_monotonic();
        sweep_after(reaper, rest > MSEC ? rest : MSEC);
    }
    tell_of_orphans(reaper);
}

static void on_pidfds(struct ev_loop *, ev_io *watcher, int)
{
    reap_by_pidfds(CONTAINER_OF(watcher, struct reaper, pidfds));
}

int reaper_init(struct reaper *reaper, struct ev_loop *loop, size_t expected_tasks)
{
    const struct sigaction action = { .sa_handler = SIG_DFL };
    size_t count = 8;
    sigset_t set;

    while (count < expected_tasks / 2)
        count *= 2;
    reaper->loop = loop;
    resize(reaper, count);
    if (!reaper->buckets)
        return -ENOMEM;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set, nullptr);
    sigaction(SIGCHLD, &action, nullptr);
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    ev_io_init(&reaper->signals, on_signal, fd, EV_READ);
    ev_io_start(loop, &reaper->signals);
    ev_init(&reaper->pidfds, on_pidfds);
    /* Whoever exec'd us may have left children that are dead already. */
    ev_init(&reaper->sweep, on_sweep);
    sweep_after(reaper, 0);
    return 0;
}

static void close_watched(struct ev_loop *loop, ev_io *watcher)
{
    if (!ev_is_active(watcher))
        return;
    ev_io_stop(loop, watcher);
    close(watcher->fd);
}

void reaper_close(struct reaper *reaper)
{
    ev_timer_stop(reaper->loop, &reaper->sweep);
    close_watched(reaper->loop, &reaper->signals);
    close_watched(reaper->loop, &reaper->pidfds);
    free(reaper->buckets);
}
