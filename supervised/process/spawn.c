#include "process/spawn.h"

#include "process/raw.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>

/* An exec takes a fraction of a millisecond. One that takes this long is waited for no more. */
constexpr nsec_t STUCK_AFTER = 15 * MSEC;
constexpr nsec_t LONGEST_NAP = MSEC;
constexpr nsec_t SLOWEST_POLL = 500 * MSEC;

enum { SURVEYED_FDS = 65536, BURST = 16 };

struct flight {
    struct spawner *spawner;
    struct task *task; /* nullptr once disowned */
    struct plan *plan;
    struct flights *list; /* nullptr if it never ran, and only waits to be reaped */
    TAILQ_ENTRY(flight) link;
    struct slot *slot; /* while in `in_slots` */
    ev_io report;      /* while in `forked` */
    nsec_t began;
    pid_t pid;
    struct progress progress;
};

static void move_to(struct flight *flight, struct flights *list)
{
    if (flight->list)
        TAILQ_REMOVE(flight->list, flight, link);
    flight->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, flight, link);
}

static void flight_free(struct flight *flight)
{
    move_to(flight, nullptr);
    if (flight->task)
        flight->task->flight = nullptr;
    plan_free(flight->plan);
    free(flight);
}

/* A forked child writes to its pipe only to tell of a failure. */
static struct progress read_report(struct flight *flight)
{
    struct progress progress;

    if (read(flight->report.fd, &progress, sizeof progress) != sizeof progress)
        progress = (struct progress){ .step = STEP_EXEC };
    ev_io_stop(flight->spawner->loop, &flight->report);
    close(flight->report.fd);
    return progress;
}

/* The child has exec'd or died. Calls no hook, as this may happen inside another spawn. */
static void land(struct flight *flight)
{
    struct spawner *spawner = flight->spawner;

    flight->progress =
        flight->slot ? slots_release(&spawner->slots, flight->slot) : read_report(flight);
    flight->slot = nullptr;
    if (flight->progress.step == STEP_EXEC && !flight->progress.error) {
        plan_free(flight->plan);
        flight->plan = nullptr;
        move_to(flight, &spawner->landed);
    } else {
        move_to(flight, flight->task ? nullptr : &spawner->landed);
    }
}

static bool is_airborne(const struct flight *flight)
{
    return flight->list && flight->list != &flight->spawner->landed;
}

static void land_vacated(struct spawner *spawner)
{
    struct flight *next;

    for (struct flight *flight = TAILQ_FIRST(&spawner->in_slots); flight; flight = next) {
        next = TAILQ_NEXT(flight, link);
        if (slot_is_vacated(flight->slot))
            land(flight);
    }
}

static void report_exec(struct flight *flight)
{
    struct task *task = flight->task;

    flight_free(flight);
    if (task && task->hooks->execed)
        task->hooks->execed(task);
}

/* Sleeps briefly on the oldest flight that is not stuck. Returns false if there is none. */
static bool nap(struct spawner *spawner)
{
    nsec_t now = clock_monotonic();
    struct flight *flight;

    TAILQ_FOREACH(flight, &spawner->in_slots, link) {
        if (now - flight->began < STUCK_AFTER) {
            slot_wait(flight->slot, LONGEST_NAP);
            return true;
        }
    }
    return false;
}

/* The kernel tells of an exec from a slot by a futex, which epoll cannot watch. So a busy loop
 * glances at the slots on each turn, an idle one naps on them, and only stuck ones are polled. */
static void attend(struct spawner *spawner)
{
    land_vacated(spawner);
    while (!TAILQ_EMPTY(&spawner->landed))
        report_exec(TAILQ_FIRST(&spawner->landed));
    if (TAILQ_EMPTY(&spawner->in_slots)) {
        ev_idle_stop(spawner->loop, &spawner->wait);
        ev_timer_stop(spawner->loop, &spawner->slow);
    }
}

static void poll_later(struct spawner *spawner)
{
    struct flight *youngest = TAILQ_LAST(&spawner->in_slots, flights);

    if (!youngest)
        return;
    nsec_t delay = (clock_monotonic() - youngest->began) / 4;
    spawner->slow.repeat = (double)(delay < SLOWEST_POLL ? delay + MSEC : SLOWEST_POLL) / SEC;
    ev_timer_again(spawner->loop, &spawner->slow);
}

/* Unless more spawns are likely to follow, the next request should find these ones running. */
static void on_glance(struct ev_loop *, ev_prepare *watcher, int)
{
    struct spawner *spawner = CONTAINER_OF(watcher, struct spawner, glance);

    if (spawner->fresh > 0 && spawner->fresh < BURST) {
        nsec_t until = clock_monotonic() + LONGEST_NAP;

        while (nap(spawner) && clock_monotonic() < until)
            land_vacated(spawner);
    }
    spawner->fresh = 0;
    attend(spawner);
}

static void on_idle(struct ev_loop *loop, ev_idle *watcher, int)
{
    struct spawner *spawner = CONTAINER_OF(watcher, struct spawner, wait);

    if (!nap(spawner)) {
        ev_idle_stop(loop, watcher);
        poll_later(spawner);
    }
    attend(spawner);
}

static void on_slow(struct ev_loop *, ev_timer *watcher, int)
{
    struct spawner *spawner = CONTAINER_OF(watcher, struct spawner, slow);

    attend(spawner);
    poll_later(spawner);
}

static void on_report(struct ev_loop *, ev_io *watcher, int)
{
    struct flight *flight = CONTAINER_OF(watcher, struct flight, report);
    struct spawner *spawner = flight->spawner;

    land(flight);
    attend(spawner);
}

void spawner_init(struct spawner *spawner, struct ev_loop *loop)
{
    *spawner = (struct spawner){ .loop = loop, .null_fd = -1, .highest_fd = -1 };
    TAILQ_INIT(&spawner->in_slots);
    TAILQ_INIT(&spawner->forked);
    TAILQ_INIT(&spawner->landed);
    ev_prepare_init(&spawner->glance, on_glance);
    ev_set_priority(&spawner->glance, EV_MINPRI + 1);
    ev_prepare_start(loop, &spawner->glance);
    ev_idle_init(&spawner->wait, on_idle);
    ev_set_priority(&spawner->wait, EV_MINPRI);
    ev_init(&spawner->slow, on_slow);
}

void spawner_close(struct spawner *spawner)
{
    struct flight *flight;

    land_vacated(spawner);
    while ((flight = TAILQ_FIRST(&spawner->in_slots))) {
        /* It must not wake up to find its stack gone. */
        if (waitid(P_PID, (id_t)flight->pid, &(siginfo_t){}, WEXITED | WNOHANG | WNOWAIT) == 0)
            kill(flight->pid, SIGKILL);
        land(flight);
    }
    while ((flight = TAILQ_FIRST(&spawner->forked)))
        land(flight);
    attend(spawner);
    ev_prepare_stop(spawner->loop, &spawner->glance);
    slots_close(&spawner->slots);
    if (spawner->null_fd >= 0)
        close(spawner->null_fd);
}

int spawner_null_fd(struct spawner *spawner, struct buf *why)
{
    if (spawner->null_fd < 0)
        spawner->null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (spawner->null_fd < 0)
        return buf_fail(why, -errno, "cannot open /dev/null: %s", strerror(errno));
    return spawner->null_fd;
}

/* Asks the kernel, since libc hides the signals that it keeps for itself. */
static struct signal_bits altered_signals(void)
{
    static const unsigned long untouched[8];
    const unsigned bits = 8 * sizeof(long);
    struct signal_bits altered = {};

    for (unsigned i = 0; i < NSIG - 1; i++) {
        unsigned long action[COUNT_OF(untouched)] = {};

        RAW(SYS_rt_sigaction, i + 1, 0, action, sizeof altered);
        if (memcmp(action, untouched, sizeof action) != 0)
            altered.words[i / bits] |= 1UL << (i % bits);
    }
    return altered;
}

static int highest_open_fd(void)
{
    long limit = sysconf(_SC_OPEN_MAX);
    int fd = limit > 0 && limit < SURVEYED_FDS ? (int)limit : SURVEYED_FDS;

    while (fd > STDERR_FILENO && fcntl(fd, F_GETFD) < 0)
        fd--;
    return fd;
}

static void survey(struct spawner *spawner)
{
    spawner->surveyed = true;
    spawner->altered = altered_signals();
    if (RAW(SYS_close_range, ~0U, ~0U) < 0)
        spawner->slots.refused = spawner->no_close_range = true;
}

static pid_t start_in_slot(struct flight *flight)
{
    struct spawner *spawner = flight->spawner;

    pid_t pid = slots_launch(&spawner->slots, flight->plan, &flight->slot);
    if (pid > 0) {
        flight->began = clock_monotonic();
        move_to(flight, &spawner->in_slots);
    }
    return pid;
}

static pid_t start_by_fork(struct flight *flight)
{
    struct spawner *spawner = flight->spawner;
    struct plan *plan = flight->plan;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    if (spawner->no_close_range && !plan->foreground) {
        /* New descriptors are the lowest free, and close on exec in any case. */
        if (spawner->highest_fd < 0)
            spawner->highest_fd = highest_open_fd();
        if (spawner->highest_fd < ends[1])
            spawner->highest_fd = ends[1];
        plan->highest_fd = spawner->highest_fd;
    }
    plan->report_fd = ends[1];

    pid_t pid = fork();
    if (pid == 0)
        plan_follow(plan, &flight->progress);
    if (pid < 0) {
        pid = -errno;
        close(ends[0]);
    } else {
        ev_io_init(&flight->report, on_report, ends[0], EV_READ);
        ev_io_start(spawner->loop, &flight->report);
        move_to(flight, &spawner->forked);
    }
    close(ends[1]);
    return pid;
}

static bool make_room(struct spawner *spawner, struct plan *plan)
{
    if (!slots_suit(&spawner->slots, plan, spawner->null_fd))
        return false;
    do {
        land_vacated(spawner);
        if (slots_have_room(&spawner->slots, plan))
            return true;
    } while (nap(spawner));
    return false;
}

static pid_t take_off(struct flight *flight)
{
    struct spawner *spawner = flight->spawner;
    bool has_slot = make_room(spawner, flight->plan);
    struct signal_bits all, before;

    /* No handler of ours may run in the child. */
    memset(&all, 0xff, sizeof all);
    RAW(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    pid_t pid = has_slot ? start_in_slot(flight) : -ENOSYS;
    if (pid == -ENOSYS)
        pid = start_by_fork(flight);
    RAW(SYS_rt_sigprocmask, SIG_SETMASK, &before, 0, sizeof before);

    spawner->fresh++;
    ev_idle_start(spawner->loop, &spawner->wait);
    return pid;
}

int spawn_start(struct spawner *spawner, struct task *task, struct plan *plan, struct buf *why)
{
    struct flight *flight = calloc(1, sizeof *flight);

    if (!flight) {
        plan_free(plan);
        return buf_fail(why, -ENOMEM, "cannot create a process: %s", strerror(ENOMEM));
    }
    if (!spawner->surveyed)
        survey(spawner);
    plan->altered = spawner->altered;
    flight->spawner = spawner;
    flight->plan = plan;

    pid_t pid = take_off(flight);
    if (pid < 0) {
        buf_puts(why, "cannot create a process for ");
        launch_add_program(&plan->launch, plan->launch.argv[0], why);
        buf_printf(why, ": %s%s", strerror(-pid),
                   pid == -EAGAIN ? " (a limit on processes is reached)" : "");
        flight_free(flight);
        return pid;
    }
    flight->pid = task->pid = pid;
    flight->task = task;
    task->flight = flight;
    return 0;
}

bool spawn_conclude(struct task *task, struct buf *why)
{
    struct flight *flight = task->flight;

    if (!flight)
        return true;
    if (is_airborne(flight))
        land(flight);
    if (flight->list) {
        report_exec(flight);
        return true;
    }
    if (flight->progress.error)
        plan_explain(flight->plan, &flight->progress, why);
    flight_free(flight);
    return false;
}

void spawn_disown(struct task *task)
{
    struct flight *flight = task->flight;

    if (!flight)
        return;
    flight->task = nullptr;
    task->flight = nullptr;
    if (!is_airborne(flight))
        flight_free(flight);
}

bool spawn_is_pending(const struct task *task)
{
    const struct flight *flight = task->flight;

    if (!flight || !is_airborne(flight))
        return false;
    if (flight->slot)
        return !slot_is_vacated(flight->slot);
    return poll(&(struct pollfd){ .fd = flight->report.fd, .events = POLLIN }, 1, 0) == 0;
}

/* A core dump of a child that shares our memory would hold that memory, and before Linux 5.16 it
 * would kill us too. The child has no handler yet, so it dies either way. */
int spawn_safe_signal(const struct task *task, int signal)
{
    static const int dumps_core[] = { SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
                                      SIGFPE,  SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS };

    for (size_t i = 0; task->flight && i < COUNT_OF(dumps_core); i++)
        if (signal == dumps_core[i] && spawn_is_pending(task))
            return SIGKILL;
    return signal;
}
