#include "host/sweep.h"

#include "daemon.h"
#include "log.h"
#include "unit.h"

#include <unistd.h>

/* Together well within the 10 s that a container runtime allows by default. */
constexpr nsec_t TERM_GRACE = 5 * SEC;
constexpr nsec_t KILL_GRACE = 2 * SEC;

/* Only the exit of a direct child wakes the loop. */
constexpr double LOOK_AGAIN_SECONDS = 0.01;

static bool is_pid_1(void)
{
    return getpid() == 1;
}

void sweep_init(struct sweep *sweep)
{
    const struct pids none = {};

    /* Children that came with the process belong to whoever ran us. The tee of a shell's
     * `> >(tee log)` is one, and must live to write our last output. */
    if (!is_pid_1())
        descendants_find(&none, &sweep->spared);
}

void sweep_free(struct sweep *sweep)
{
    pids_free(&sweep->spared);
}

/* An abandoned child has either survived SIGKILL, or has `kill = no` and must not get one. */
static void spare_abandoned(struct sweep *sweep, const struct tree *tree)
{
    const struct node *root = tree_root(tree);

    for (const struct node *node = root; node; node = tree_next(root, node)) {
        struct node_status status;

        node_status(node, &status);
        if (status.state == STATE_ABANDONED)
            proc_list(unit_of(node)->proc, &sweep->spared.bytes);
    }
}

/* Returns whether there was anybody to send it to. */
static bool signal_rest(const struct sweep *sweep, int number)
{
    struct pids rest = {};

    if (is_pid_1())
        return kill(-1, number) == 0;

    descendants_find(&sweep->spared, &rest);
    size_t count = pids_count(&rest);
    for (size_t i = 0; i < count; i++)
        kill(pids_at(&rest, i), number);
    pids_free(&rest);
    return count > 0;
}

static bool anything_left(const struct sweep *sweep, const struct daemon *daemon)
{
    /* In a container, what came in by `docker exec` is nobody's child. On a machine, kill(-1)
     * would count the kernel's threads. */
    bool children_tell = is_pid_1() ? daemon->options.machine : pids_count(&sweep->spared) == 0;

    return children_tell ? descendants_exist() : signal_rest(sweep, 0);
}

static void wake(struct ev_loop *, ev_timer *, int)
{
}

static void wait_a_moment(struct ev_loop *loop)
{
    ev_timer timer;

    ev_now_update(loop);
    ev_timer_init(&timer, wake, LOOK_AGAIN_SECONDS, 0);
    ev_timer_start(loop, &timer);
    ev_run(loop, EVRUN_ONCE);
    ev_timer_stop(loop, &timer);
}

void sweep_run(struct sweep *sweep, const struct daemon *daemon)
{
    if (!anything_left(sweep, daemon))
        return;
    spare_abandoned(sweep, daemon->tree);
    signal_rest(sweep, SIGTERM);
    signal_rest(sweep, SIGCONT);

    nsec_t deadline = clock_monotonic() + TERM_GRACE;
    while (!sweep->hurry && clock_monotonic() < deadline) {
        if (!anything_left(sweep, daemon))
            return;
        wait_a_moment(daemon->loop);
    }

    if (!sweep->hurry)
        log_message("killing stray processes that did not end on SIGTERM");
    deadline = clock_monotonic() + KILL_GRACE;
    while (anything_left(sweep, daemon)) {
        if (clock_monotonic() >= deadline) {
            log_message("leaving stray processes that SIGKILL did not end");
            return;
        }
        /* Each time, since a process may have forked as it was being killed. */
        signal_rest(sweep, SIGKILL);
        wait_a_moment(daemon->loop);
    }
}
