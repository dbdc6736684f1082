#include "supervisectl/ssh.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_WAIT_MS = 200, EXPLAINED_LINES = 2 };

/* ssh joins its arguments into a line for the remote user's shell, and no quoting holds in every
 * shell. So the command is made of fixed words, and a socket's path travels as hex digits. */
[[noreturn]] static void run_ssh(const char *host, const char *socket)
{
    const char *program = getenv("SUPERVISED_SSH");
    struct buf script = {};
    struct buf path = {};

    if (!program || !*program)
        program = "ssh";
    buf_printf(&script, "exec %s \"$@\"", program);
    buf_puts(&path, "--socket-hex=");
    for (const char *at = socket; at && *at; at++)
        buf_printf(&path, "%02x", (unsigned char)*at);

    const char *argv[] = {
        "/bin/sh", "-c",           buf_str(&script), program,
        host,      "supervisectl", "proxy",          socket ? buf_str(&path) : nullptr,
        nullptr
    };
    /* The local shell is only there to split a SUPERVISED_SSH that has options. */
    bool has_options = strpbrk(program, " \t") && access(program, X_OK) < 0;
    const char **words = has_options ? argv : argv + 3;

    if (!script.failed && !path.failed)
        /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the user's own choice of ssh */
        execvp(words[0], (char *const *)words);
    dprintf(STDERR_FILENO, "cannot run %s: %m\n", words[0]);
    _exit(127);
}

int ssh_start(struct ssh *ssh, const char *host, const char *socket, struct buf *why)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return buf_fail(why, -errno, "cannot run ssh: %m");

    pid_t parent = getpid();
    int errors = memfd_create("ssh-errors", MFD_CLOEXEC);
    pid_t pid = errors < 0 ? -1 : fork();
    if (pid == 0) {
        /* On a quiet stream, ssh would not notice for a long time that we were killed. */
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent ||
            dup2(ends[1], STDIN_FILENO) < 0 || dup2(ends[1], STDOUT_FILENO) < 0 ||
            dup2(errors, STDERR_FILENO) < 0)
            _exit(127);
        run_ssh(host, socket);
    }
    int error = pid < 0 ? buf_fail(why, -errno, "cannot run ssh: %m") : 0;
    close(ends[1]);
    if (error) {
        close(ends[0]);
        if (errors >= 0)
            close(errors);
        return error;
    }
    *ssh = (struct ssh){ pid, errors };
    return ends[0];
}

/* Gives the process a moment to end. Returns its wait status, or -1. */
static int reap(struct ssh *ssh)
{
    for (int waited = 0; ssh->pid && waited < EXIT_WAIT_MS; waited++) {
        int status = -1;

        if (waitpid(ssh->pid, &status, WNOHANG) != 0) {
            ssh->pid = 0;
            return status;
        }
        poll(nullptr, 0, 1);
    }
    return -1;
}

static void add_last_lines(struct buf *why, char *text)
{
    static const char own_prefix[] = "supervisectl: ";
    const char *lines[EXPLAINED_LINES] = {};
    size_t count = 0;
    char *rest;

    for (char *line = strtok_r(text, "\r\n", &rest); line;
         line = strtok_r(nullptr, "\r\n", &rest)) {
        bool own = strncmp(line, own_prefix, strlen(own_prefix)) == 0;

        lines[count++ % EXPLAINED_LINES] = own ? line + strlen(own_prefix) : line;
    }
    for (size_t i = count - MIN(count, (size_t)EXPLAINED_LINES); i < count; i++)
        buf_printf(why, "%s%s", lines[i % EXPLAINED_LINES], i + 1 < count ? "; " : "");
}

void ssh_explain(struct ssh *ssh, struct buf *why)
{
    int status = reap(ssh);
    char said[1024] = "";
    off_t size = lseek(ssh->errors, 0, SEEK_END);
    size_t start = why->len;

    if (pread(ssh->errors, said, sizeof said - 1, MAX(size - (off_t)sizeof said + 1, 0)) > 0)
        add_last_lines(why, said);
    if (why->len > start)
        return;
    if (status > 0 && WIFEXITED(status))
        buf_printf(why, "ssh exited with code %d", WEXITSTATUS(status));
    else
        buf_puts(why, "the connection was closed");
}

void ssh_stop(struct ssh *ssh)
{
    if (ssh->pid) {
        kill(ssh->pid, SIGTERM);
        reap(ssh);
    }
    if (ssh->pid) {
        kill(ssh->pid, SIGKILL);
        waitpid(ssh->pid, nullptr, 0);
    }
    close(ssh->errors);
}
