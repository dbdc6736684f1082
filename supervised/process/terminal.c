/* The terminal, which the daemon lends to its own COMMAND. */
#include "process/runner.h"

#include <fcntl.h>
#include <unistd.h>

/* The controlling terminal, which need not be stdin; or -1. */
static int open_terminal(void)
{
    if (tcgetpgrp(STDIN_FILENO) >= 0)
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* The group in its foreground, or -1 with no terminal. */
static pid_t foreground_group(void)
{
    int terminal = open_terminal();

    if (terminal < 0)
        return -1;
    pid_t group = tcgetpgrp(terminal);
    close(terminal);
    return group;
}

/* Outside the foreground group, the call is allowed only with SIGTTOU blocked. */
static bool hand_to(pid_t group)
{
    int terminal = open_terminal();
    sigset_t set, before;

    if (terminal < 0)
        return false;
    sigemptyset(&set);
    sigaddset(&set, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &set, &before);
    bool done = tcsetpgrp(terminal, group) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    close(terminal);
    return done;
}

bool terminal_is_ours(void)
{
    return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

void terminal_take_back(struct proc *proc)
{
    if (proc->has_terminal)
        hand_to(getpgrp());
    proc->has_terminal = false;
}

/* Returns whether we did stop, and were continued: an orphaned process group does not. */
static bool suspend_own_group(int signal)
{
    sigset_t mask, before, pending;

    if (getpid() == 1)
        return false;
    sigfillset(&mask);
    sigdelset(&mask, signal);
    pthread_sigmask(SIG_SETMASK, &mask, &before);
    kill(0, signal);
    sigpending(&pending);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return sigismember(&pending, SIGCONT);
}

/* The shell that started us waits for us, not for the COMMAND, so we have to stop with it. A
 * COMMAND with another stdin gets the terminal only once it asks, as the rest of a pipeline may
 * need it. */
void terminal_follow_stop(struct task *task, int signal)
{
    struct proc *proc = CONTAINER_OF(task, struct proc, task);
    bool wants_terminal = signal == SIGTTIN || signal == SIGTTOU;
    bool was_suspended = false;

    if (!proc->run_spec->foreground || (signal != SIGTSTP && !wants_terminal) ||
        foreground_group() < 0)
        return;
    if (!wants_terminal || foreground_group() != getpgrp()) {
        terminal_take_back(proc);
        was_suspended = suspend_own_group(signal);
    }
    bool lends = wants_terminal ? foreground_group() == getpgrp() : terminal_is_ours();
    proc->has_terminal = lends && hand_to(task->pid);
    /* Otherwise it would only stop again, for ever. */
    if (proc->has_terminal || was_suspended || !wants_terminal)
        kill(-task->pid, SIGCONT);
}
