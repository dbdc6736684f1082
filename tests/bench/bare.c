/* A supervisor with no features, to show what the kernel alone costs.
 *
 *   bare COUNT PROGRAM SOCKET  keeps `PROGRAM SOCKET ID` running for each ID, until SIGTERM */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST = 10000 };

static pid_t pids[MOST];
static long count;
static char id[24];
static char *command[4] = { [2] = id };

static void start(long number)
{
    static const sigset_t none;

    snprintf(id, sizeof id, "%ld", number);
    // NOLINTBEGIN(*.vfork,*.Vfork,bugprone-unsafe-functions,cert-msc*)
    pid_t pid = vfork();
    if (pid == 0) {
        setsid();
        sigprocmask(SIG_SETMASK, &none, nullptr);
        execv(command[0], command);
        _exit(1);
    }
    // NOLINTEND(*.vfork,*.Vfork,bugprone-unsafe-functions,cert-msc*)
    if (pid < 0)
        err(1, "vfork");
    pids[number] = pid;
}

/* Returns whether that child, or with -1 any, had exited. */
static int replace(pid_t which)
{
    pid_t pid = waitpid(which, nullptr, WNOHANG);

    for (long i = 0; pid > 0 && i < count; i++) {
        if (pids[i] == pid) {
            start(i);
            break;
        }
    }
    return pid > 0;
}

int main(int argc, char **argv)
{
    sigset_t set;
    siginfo_t info;

    if (argc != 4 || (count = strtol(argv[1], nullptr, 10)) > MOST)
        errx(2, "see the top of bare.c for the usage");
    command[0] = argv[2];
    command[1] = argv[3];
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, nullptr);

    for (long i = 0; i < count; i++)
        start(i);
    while (sigwaitinfo(&set, &info) == SIGCHLD) {
        replace(info.si_pid);
        while (replace(-1))
            continue;
    }
    for (long i = 0; i < count; i++)
        kill(pids[i], SIGTERM);
    for (long i = 0; i < count; i++)
        waitpid(pids[i], nullptr, 0);
    return 0;
}
