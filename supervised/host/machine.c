#include "host/machine.h"

#include "config/launch.h"
#include "host/host.h"
#include "host/mounts.h"
#include "log.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CONSOLE "/dev/console"
#define RESCUE_SHELL "/bin/sh"

/* The kernel gives the first PID namespace this fixed inode. */
#define FIRST_PID_NAMESPACE 0xEFFFFFFCU

enum { PAUSE_SECONDS = 3 };

struct machine {
    struct host host;
    ev_timer pause;
};

bool machine_is_ours(void)
{
    struct stat namespace;

    if (getpid() != 1)
        return false;
    /* Spares a container the call below, which its seccomp filter might punish. */
    if (stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != FIRST_PID_NAMESPACE)
        return false;
    /* In any other PID namespace the kernel refuses this, whatever our privileges. */
    return reboot(RB_DISABLE_CAD) == 0;
}

/* The kernel hands init every word of its command line that it does not know. */
static void pick_arguments(int argc, char **argv, struct daemon_options *options)
{
    for (int i = 1; i + 1 < argc; i++) {
        if (strcmp(argv[i], "-c") == 0 || strcmp(argv[i], "--config") == 0)
            options->source.file = argv[++i];
        else if (strcmp(argv[i], "-s") == 0 || strcmp(argv[i], "--socket") == 0)
            options->socket = argv[++i];
    }
}

/* The kernel leaves stdio closed if it finds no console before /dev is mounted. */
static void open_console(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open(CONSOLE, O_RDWR | O_NOCTTY);
    }
}

/* INT is Ctrl-Alt-Del. TERM and USR2 are what BusyBox's reboot and poweroff send. */
static enum power_action action_of(int number)
{
    if (number == SIGINT || number == SIGTERM)
        return POWER_REBOOT;
    return number == SIGUSR2 || number == SIGPWR ? POWER_OFF : POWER_NONE;
}

static bool take_signal(struct host *host, int number)
{
    enum power_action action = action_of(number);

    if (action == POWER_NONE)
        return number == SIGQUIT;
    if (!host->daemon.closing)
        host->action = action;
    host_stop(host, number);
    return true;
}

static void on_pause_over(struct ev_loop *, ev_timer *timer, int)
{
    const struct daemon *daemon = &CONTAINER_OF(timer, struct machine, pause)->host.daemon;

    if (!daemon->closing)
        tree_boot(daemon->tree);
}

static bool take_root_end(struct host *host)
{
    struct machine *machine = CONTAINER_OF(host, struct machine, host);
    struct ev_loop *loop = host->daemon.loop;

    ev_timer_stop(loop, &machine->pause);
    if (host->daemon.closing)
        return false;
    log_message("the tree has ended; starting it again in %d s", PAUSE_SECONDS);
    ev_now_update(loop);
    ev_timer_init(&machine->pause, on_pause_over, PAUSE_SECONDS, 0);
    ev_timer_start(loop, &machine->pause);
    return true;
}

[[noreturn]] static void exec_rescue_shell(void)
{
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    setsid();
    ioctl(STDIN_FILENO, TIOCSCTTY, 1);
    execl(RESCUE_SHELL, "sh", "-i", nullptr);
    log_message("cannot run " RESCUE_SHELL ": %m");
    _exit(EXIT_FAILURE);
}

/* Runs a shell on the console. Returns when it ends, or with the action that a signal asks for. */
static enum power_action rescue(void)
{
    sigset_t all;

    log_message("the tree cannot start, so here is a rescue shell; leave it to try again");
    pid_t shell = fork();
    if (shell == 0)
        exec_rescue_shell();

    sigfillset(&all);
    while (shell > 0) {
        enum power_action action = action_of(sigwaitinfo(&all, nullptr));

        if (action != POWER_NONE)
            return action;
        for (pid_t pid; (pid = waitpid(-1, nullptr, WNOHANG)) > 0;) {
            if (pid == shell)
                shell = 0;
        }
    }
    return POWER_NONE;
}

/* What a rescue shell started is in no tree, and would keep its file system busy. */
static void end_rescue(void)
{
    kill(-1, SIGHUP);
    kill(-1, SIGTERM);
    sleep(1);
    kill(-1, SIGKILL);
    sleep(1);
}

[[noreturn]] static void power(enum power_action action)
{
    static const struct {
        int command;
        const char *words;
    } actions[] = {
        [POWER_NONE] = { RB_POWER_OFF, "powering off" },
        [POWER_OFF] = { RB_POWER_OFF, "powering off" },
        [POWER_REBOOT] = { RB_AUTOBOOT, "rebooting" },
        [POWER_HALT] = { (int)RB_HALT_SYSTEM, "halting" },
    };

    sync();
    mounts_release();
    sync();
    log_message("%s", actions[action].words);
    reboot(actions[action].command);
    log_message("the kernel refused: %m");
    for (;;)
        pause();
}

void machine_run(int argc, char **argv)
{
    struct daemon_options options = { .source.file = HOST_DEFAULT_FILE, .machine = true };

    signals_block(false);
    pick_arguments(argc, argv, &options);
    mounts_prepare();
    open_console();
    setsid();
    setenv("PATH", DEFAULT_PATH, 0);

    for (;;) {
        struct machine machine = {
            .host = { .take_signal = take_signal, .take_root_end = take_root_end },
        };

        host_run(&machine.host, &options);
        if (machine.host.finished)
            power(machine.host.action);

        nsec_t began = clock_monotonic();
        enum power_action action = rescue();
        if (action != POWER_NONE) {
            end_rescue();
            power(action);
        }
        /* With no shell or no console, this would spin. */
        if (clock_monotonic() - began < SEC)
            sleep(PAUSE_SECONDS);
    }
}
