#include "supervisectl/link.h"

#include "common/clock.h"
#include "common/fault.h"
#include "common/frame.h"
#include "common/socket_path.h"
#include "supervisectl/ssh.h"
#include "supervisectl/view.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

/* A link that has been quiet is asked a question, and is lost if it stays quiet. */
constexpr nsec_t QUIET = 5 * SEC;
constexpr nsec_t PATIENCE = 10 * SEC;
constexpr nsec_t PROMPT_PATIENCE = 115 * SEC; /* as long as sshd waits for a password */

enum { PING_ID = 0 };

struct link {
    int fd;
    bool remote;
    bool heard; /* a message has come */
    bool pinged;
    bool garbled;
    nsec_t deadline; /* for the ping, or for its answer */
    json_int_t last_id;
    struct frame_reader in;
    struct buf out;
    struct ssh ssh;
};

int link_connect(const char *socket, struct buf *why)
{
    AUTO_BUF struct buf tried = {};
    const char *inherited = getenv("SUPERVISED_SOCKET");
    int fd = socket_path_connect(socket ?: inherited && *inherited ? inherited : nullptr, &tried);

    if (fd < 0)
        buf_printf(why, "%s %s", fd == -EACCES ? "cannot use" : "no daemon at", buf_str(&tried));
    return fd;
}

struct link *link_open(const char *host, const char *socket, struct buf *why)
{
    struct link *link = calloc(1, sizeof *link);

    if (!link) {
        errno = buf_fail(why, ENOMEM, "out of memory");
        return nullptr;
    }
    int fd = host ? ssh_start(&link->ssh, host, socket, why) : link_connect(socket, why);
    if (fd < 0) {
        free(link);
        errno = -fd;
        return nullptr;
    }
    fcntl(fd, F_SETFL, O_NONBLOCK);
    link->fd = fd;
    link->remote = host != nullptr;
    link->deadline = clock_monotonic() + QUIET;
    return link;
}

void link_close(struct link *link)
{
    if (!link)
        return;
    close(link->fd);
    if (link->remote)
        ssh_stop(&link->ssh);
    frame_free(&link->in);
    buf_free(&link->out);
    free(link);
}

/* An error is left for reading to find, after whatever the other end said before it closed. */
static void flush(struct link *link)
{
    if (!link->out.len || link->out.failed)
        return;
    ssize_t sent = send(link->fd, link->out.data, link->out.len, MSG_NOSIGNAL);
    if (sent >= 0 || errno != EAGAIN)
        buf_drop(&link->out, sent < 0 ? link->out.len : (size_t)sent);
}

static void send_as(struct link *link, json_int_t id, const char *method, json_t *params)
{
    json_t *request =
        json_pack("{ss sI ss so*}", "jsonrpc", "2.0", "id", id, "method", method, "params", params);

    json_append(&link->out, request);
    json_decref(request);
    buf_putc(&link->out, '\n');
    flush(link);
}

json_int_t link_send(struct link *link, const char *method, json_t *params)
{
    send_as(link, ++link->last_id, method, params);
    return link->last_id;
}

struct pollfd link_pollfd(const struct link *link)
{
    return (struct pollfd){ .fd = link->fd, .events = link->out.len ? POLLIN | POLLOUT : POLLIN };
}

int link_timeout(const struct link *link)
{
    if (link->garbled || link->out.failed)
        return 0;
    if (link->deadline == NEVER)
        return -1;
    return (int)(MAX(link->deadline - clock_monotonic() + MSEC, 0) / MSEC);
}

static int check_silence(struct link *link, struct buf *why)
{
    nsec_t now = clock_monotonic();

    if (now < link->deadline)
        return 0;
    if (link->pinged)
        return buf_fail(why, -ETIMEDOUT, "the %s does not answer",
                        link->remote ? "host" : "daemon");

    bool may_prompt = link->remote && !link->heard && tcgetpgrp(STDIN_FILENO) == getpgrp();
    link->deadline = now + (may_prompt ? PROMPT_PATIENCE : PATIENCE);
    link->pinged = true;
    send_as(link, PING_ID, "query", json_pack("{ss}", "name", "/"));
    return 0;
}

int link_pump(struct link *link, struct buf *why)
{
    if (link->out.failed)
        return buf_fail(why, -ENOMEM, "out of memory");
    if (link->garbled)
        return buf_fail(why, -EPROTO, "what came back is not JSON-RPC");
    flush(link);

    ssize_t got = frame_read(&link->in, link->fd);
    if (got == -EAGAIN)
        return check_silence(link, why);
    if (got > 0) {
        /* A local socket reports its own end, and an idle daemon is left to sleep. */
        link->deadline = link->remote ? clock_monotonic() + QUIET : NEVER;
        link->pinged = false;
        return 0;
    }
    if (got == -ENOMEM)
        return buf_fail(why, -ENOMEM, "out of memory");
    if (link->remote)
        ssh_explain(&link->ssh, why);
    else
        buf_puts(why, "the daemon closed the connection");
    return -ECONNRESET;
}

json_t *link_next(struct link *link)
{
    const char *line;
    size_t size;

    while (!link->garbled && frame_next(&link->in, &line, &size) == FRAME_LINE) {
        /* The remote user's shell may print things before it runs the proxy. */
        bool noisy = link->remote && !link->heard;
        const char *start = (noisy ? memchr(line, '{', size) : nullptr) ?: line;
        json_t *message = json_loadb(start, size - (size_t)(start - line), 0, nullptr);
        const json_t *id = json_object_get(message, "id");

        if (json_object_get(message, "jsonrpc")) {
            link->heard = true;
            if (!json_is_integer(id) || json_integer_value(id) != PING_ID)
                return message;
        } else {
            link->garbled = !noisy;
        }
        json_decref(message);
    }
    return nullptr;
}

enum exit_code link_error_code(const json_t *error)
{
    switch (view_integer(error, "code")) {
    case FAULT_TIMEOUT:
        return EXIT_TIMED_OUT;
    case FAULT_EPOCH_SUPERSEDED:
        return EXIT_ANSWER_IS_NO;
    default:
        return EXIT_REFUSED;
    }
}

enum exit_code link_loss_code(const char *host, int error)
{
    if (error == -ETIMEDOUT && !host)
        return EXIT_TIMED_OUT;
    return error == -EACCES || error == -ENOMEM ? EXIT_REFUSED : EXIT_NO_DAEMON;
}
