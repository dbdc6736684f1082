#include "process/predecessor.h"

#include "log.h"
#include "process/procfs.h"
#include "process/raw.h"

#include <dirent.h>
#include <signal.h>
#include <string.h>
#include <uthash.h>

constexpr nsec_t FIRST_NOTICE = 5 * SEC;
constexpr nsec_t AFTER_KILL = 5 * SEC;
constexpr nsec_t SLOWEST_POLL = 250 * MSEC;

/* As in any stop, a session's leader is signalled first, and the others once it is gone. Each is
 * signalled once, so that the commands which a program runs to shut down are left in peace. */
struct told {
    pid_t session;
    bool leader;
    unsigned others; /* the round in which they were, or 0 */
    unsigned spared; /* the last round that found the leader still there */
    UT_hash_handle hh;
};

struct survivor {
    pid_t pid;
    struct procfs_stat stat;
    struct mark_terms terms;
};

static bool identify(const struct mark *mark, pid_t pid, struct survivor *survivor)
{
    survivor->pid = pid;
    return mark_read(mark, pid, &survivor->terms) && procfs_stat(pid, &survivor->stat) == 0 &&
           !survivor->stat.dead;
}

/* This daemon may have been started from a shell that the last one's child had started. */
static bool is_our_lineage(const struct survivor *survivor)
{
    struct procfs_stat stat;

    for (pid_t pid = getpid(); pid > 1 && procfs_stat(pid, &stat) == 0; pid = stat.parent)
        if (pid == survivor->pid)
            return true;
    return survivor->stat.group == getpgrp();
}

/* The pidfd is taken before a last look at the mark, so the pid cannot change hands in between. */
static void send(const struct mark *mark, pid_t pid, int signal)
{
    long pidfd = RAW(SYS_pidfd_open, pid);
    const int signals[] = { signal, SIGCONT };
    struct mark_terms terms;
    bool is_theirs = mark_read(mark, pid, &terms);

    for (size_t i = 0; is_theirs && i < COUNT_OF(signals); i++) {
        long result = pidfd < 0 ? -ENOSYS : RAW(SYS_pidfd_send_signal, pidfd, signals[i]);

        if (result == -ENOSYS || result == -EPERM)
            kill(pid, signals[i]);
    }
    if (pidfd >= 0)
        close((int)pidfd);
}

static struct told *told_of(struct predecessor *predecessor, pid_t session)
{
    struct told *told;

    HASH_FIND_INT(predecessor->told, &session, told);
    if (told || !(told = calloc(1, sizeof *told)))
        return told;
    told->session = session;
    HASH_ADD_INT(predecessor->told, session, told);
    if (told->hh.tbl)
        return told;
    free(told);
    return nullptr;
}

static bool is_due(struct predecessor *predecessor, const struct survivor *survivor)
{
    struct told *told = told_of(predecessor, survivor->stat.session);
    struct survivor leader;

    if (!told)
        return false;
    if (survivor->pid == told->session) {
        bool first_time = !told->leader;
        told->leader = true;
        return first_time;
    }
    /* Once a round, or a leader that ends in the middle of one would leave some untold. */
    if (!told->others && told->spared != predecessor->round) {
        bool due = survivor->terms.scope == STOP_ALL ||
                   !identify(predecessor->mark, told->session, &leader) || is_our_lineage(&leader);

        *(due ? &told->others : &told->spared) = predecessor->round;
    }
    return told->others == predecessor->round;
}

/* Returns whether it is still worth waiting for. */
static bool urge(struct predecessor *predecessor, const struct survivor *survivor, nsec_t waited)
{
    nsec_t overdue = waited - survivor->terms.grace;

    if (overdue > 0)
        send(predecessor->mark, survivor->pid, SIGKILL);
    else if (is_due(predecessor, survivor))
        send(predecessor->mark, survivor->pid, survivor->terms.signal);
    return overdue <= AFTER_KILL;
}

struct census {
    size_t awaited;
    size_t undying;
    struct survivor example;
};

static int list_survivors(const struct mark *mark, struct buf *list)
{
    DIR *folder = opendir("/proc");
    const struct dirent *entry;

    if (!folder)
        return -errno;
    while ((entry = readdir(folder))) {
        const char *name = entry->d_name;
        struct survivor survivor;
        pid_t pid;

        if (procfs_next_pid(&name, &pid) && identify(mark, pid, &survivor) &&
            !is_our_lineage(&survivor))
            buf_add(list, &survivor, sizeof survivor);
    }
    closedir(folder);
    return list->failed ? -ENOMEM : 0;
}

bool predecessor_left_any(const struct mark *mark)
{
    AUTO_BUF struct buf list = {};

    return mark->inherited && procfs_is_ours() && (list_survivors(mark, &list) < 0 || list.len > 0);
}

/* All are listed before any is signalled, or the list would take in what their handlers start. */
static int take_round(struct predecessor *predecessor, nsec_t waited, struct census *census)
{
    AUTO_BUF struct buf list = {};
    int result = list_survivors(predecessor->mark, &list);
    const struct survivor *survivors = (const struct survivor *)list.data;

    predecessor->round++;
    for (size_t i = 0; result == 0 && i < list.len / sizeof *survivors; i++) {
        bool awaited = urge(predecessor, &survivors[i], waited);

        if (awaited || census->awaited == 0)
            census->example = survivors[i];
        census->awaited += awaited;
        census->undying += !awaited;
    }
    return result;
}

static void tell(const char *verb, size_t count, const struct survivor *example)
{
    log_message("%s %zu process%s left by the last daemon on this socket: %s (pid %d)%s", verb,
                count, count == 1 ? "" : "es", example->stat.name, example->pid,
                count == 1 ? "" : ", ...");
}

static void look(struct predecessor *predecessor)
{
    nsec_t now = clock_monotonic();
    nsec_t waited = now - predecessor->began;
    struct census census = {};
    int result = take_round(predecessor, waited, &census);

    if (result == 0 && census.awaited == 0) {
        if (census.undying)
            tell("cannot end", census.undying, &census.example);
        predecessor_cancel(predecessor);
        predecessor->done(predecessor->context);
        return;
    }
    if (waited >= predecessor->next_notice) {
        if (result < 0)
            log_message("cannot read /proc: %s", strerror(-result));
        else
            tell(predecessor->next_notice ? "still waiting for" : "stopping", census.awaited,
                 &census.example);
        predecessor->next_notice = FIRST_NOTICE + 2 * predecessor->next_notice;
    }
    nsec_t pause = waited / 4 < SLOWEST_POLL ? waited / 4 + 5 * MSEC : SLOWEST_POLL;
    ev_now_update(predecessor->loop);
    predecessor->timer.repeat = (double)(pause + clock_monotonic() - now) / SEC;
    ev_timer_again(predecessor->loop, &predecessor->timer);
}

static void on_timer(struct ev_loop *, ev_timer *watcher, int)
{
    look(CONTAINER_OF(watcher, struct predecessor, timer));
}

void predecessor_clear(struct predecessor *predecessor, struct ev_loop *loop,
                       const struct mark *mark, void (*done)(void *context), void *context)
{
    if (!mark->inherited) {
        done(context);
        return;
    }
    if (!procfs_is_ours()) {
        log_message("without /proc, cannot look for processes left by the last daemon");
        done(context);
        return;
    }
    *predecessor = (struct predecessor){
        .loop = loop, .mark = mark, .done = done, .context = context, .began = clock_monotonic()
    };
    ev_init(&predecessor->timer, on_timer);
    look(predecessor);
}

bool predecessor_cancel(struct predecessor *predecessor)
{
    bool at_work = ev_is_active(&predecessor->timer);
    struct told *told = predecessor->told;

    if (at_work)
        ev_timer_stop(predecessor->loop, &predecessor->timer);
    HASH_CLEAR(hh, predecessor->told);
    while (told) {
        struct told *next = told->hh.next;
        free(told);
        told = next;
    }
    return at_work;
}
