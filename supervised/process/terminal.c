/* The terminal, which the daemon lends to its own COMMAND. */
#include "process/runner.h"

#include <unistd.h>

/* Outside the foreground group, the call is allowed only with SIGTTOU blocked. */
static bool hand_to(pid_t group)
{
    sigset_t set, before;

    sigemptyset(&set);
    sigaddset(&set, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &set, &before);
    bool done = tcsetpgrp(STDIN_FILENO, group) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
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
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return sigismember(&pending, SIGCONT);
}

/* The shell that started us waits for us, not for the COMMAND, so we have to stop with it. */
void terminal_follow_stop(struct task *task, int signal)
{
    struct proc *proc = CONTAINER_OF(task, struct proc, task);
    bool wants_terminal = signal == SIGTTIN || signal == SIGTTOU;
    bool was_suspended = false;

    if (!proc->run_spec->foreground || (signal != SIGTSTP && !wants_terminal) ||
        tcgetpgrp(STDIN_FILENO) < 0)
        return;
    if (!wants_terminal || !terminal_is_ours()) {
        terminal_take_back(proc);
        was_suspended = suspend_own_group(signal);
    }
    proc->has_terminal = terminal_is_ours() && hand_to(task->pid);
    /* Otherwise it would only stop again, for ever. */
    if (proc->has_terminal || was_suspended || !wants_terminal)
        kill(-task->pid, SIGCONT);
}
