#include "process/checks/probe.h"

#include "common/value.h"
#include "process/checks/http_reply.h"
#include "process/endpoint.h"
#include "process/helper.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

/* A server that is cut off in mid-reply logs an error, so it gets this much to finish. */
constexpr nsec_t REPLY_GRACE = 50 * MSEC;
enum { REPLY_LIMIT = 1 << 20 };

struct probe {
    ev_io io; /* its descriptor is -1 between attempts */
    ev_timer deadline;
    struct ev_loop *loop;
    struct proc *proc;
    struct spec *child;
    const struct check *check;
    struct probe_target *target; /* nullptr for a command */
    struct helper *helper;
    probe_fn *done;
    void *context;
    nsec_t timeout;
    int ipv4_error; /* once `localhost` has moved on to ::1 */
    uint32_t sent;
    uint32_t received;
    struct http_reply reply;
    bool overdue;
};

static void dial(struct probe *probe);

bool check_is_probe(const struct check *check)
{
    return check && (check->kind == CHECK_CONNECT || check->kind == CHECK_HTTP ||
                     check->kind == CHECK_COMMAND);
}

void probe_set_timer(struct ev_loop *loop, ev_timer *timer, nsec_t delay)
{
    ev_timer_stop(loop, timer);
    if (delay == NEVER)
        return;
    ev_now_update(loop);
    ev_set_priority(timer, EV_MINPRI);
    ev_timer_set(timer, (double)delay / SEC, 0);
    ev_timer_start(loop, timer);
}

static void close_socket(struct probe *probe)
{
    ev_io_stop(probe->loop, &probe->io);
    close(probe->io.fd);
    probe->io.fd = -1;
}

/* Closes with a reset, which leaves neither side in TIME_WAIT. */
static void hang_up(struct probe *probe)
{
    static const struct linger reset = { .l_onoff = 1 };

    if (probe->io.fd < 0)
        return;
    setsockopt(probe->io.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
    close_socket(probe);
}

static void set_tcp_option(struct probe *probe, int name, int value)
{
    if (probe->target->address.family != AF_UNIX)
        setsockopt(probe->io.fd, IPPROTO_TCP, name, &value, sizeof(value));
}

static void end_attempt(struct probe *probe)
{
    hang_up(probe);
    ev_timer_stop(probe->loop, &probe->deadline);
    if (probe->helper)
        helper_cancel(probe->helper);
    probe->helper = nullptr;
}

static void pass(struct probe *probe)
{
    end_attempt(probe);
    probe->done(probe->context, VERDICT_PASSED, nullptr);
}

PRINTF_LIKE(3, 4)
static void fail(struct probe *probe, enum verdict verdict, const char *format, ...)
{
    AUTO_BUF struct buf cause = {};
    va_list args;

    va_start(args, format);
    buf_vprintf(&cause, format, args);
    va_end(args);
    end_attempt(probe);
    probe->done(probe->context, verdict, buf_str(&cause));
}

static enum verdict verdict_of(int error)
{
    bool scarce = error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS ||
                  error == EAGAIN;

    return scarce ? VERDICT_UNTRIED : VERDICT_FAILED;
}

static void fail_with_errno(struct probe *probe, int error)
{
    fail(probe, verdict_of(error), "%s", strerror(error));
}

static void start_deadline(struct probe *probe)
{
    if (!ev_is_active(&probe->deadline))
        probe_set_timer(probe->loop, &probe->deadline, probe->timeout);
}

static void wait_for(struct probe *probe, int events, void (*then)(struct ev_loop *, ev_io *, int))
{
    ev_io_stop(probe->loop, &probe->io);
    ev_io_init(&probe->io, then, probe->io.fd, events);
    ev_io_start(probe->loop, &probe->io);
    start_deadline(probe);
}

static void judge_reply(struct probe *probe)
{
    int code = probe->reply.result;

    if (code == 0)
        fail(probe, VERDICT_FAILED, "the reply ended before its status");
    else if (code < 0)
        fail(probe, VERDICT_FAILED, "the reply is not HTTP");
    else if (code >= 400)
        fail(probe, VERDICT_FAILED, "status %d", code);
    else
        pass(probe);
}

static void on_reply(struct ev_loop *loop, ev_io *io, int)
{
    struct probe *probe = CONTAINER_OF(io, struct probe, io);
    char bytes[4096];
    ssize_t size = recv(io->fd, bytes, sizeof(bytes), 0);

    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0) {
        judge_reply(probe);
        return;
    }

    bool known = probe->reply.result != 0;
    int code = http_reply_feed(&probe->reply, bytes, size);
    probe->received += size;
    if (code < 0 || probe->received > REPLY_LIMIT)
        judge_reply(probe);
    else if (code > 0 && !known)
        probe_set_timer(loop, &probe->deadline, REPLY_GRACE);
}

static void on_room_for_request(struct ev_loop *, ev_io *io, int)
{
    struct probe *probe = CONTAINER_OF(io, struct probe, io);
    AUTO_BUF struct buf request = {};

    buf_printf(&request,
               "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: supervised/" VERSION "\r\n"
               "Accept: */*\r\nConnection: close\r\n\r\n",
               probe->target->path, probe->target->host);
    if (request.failed) {
        fail_with_errno(probe, ENOMEM);
        return;
    }

    ssize_t size =
        send(io->fd, request.data + probe->sent, request.len - probe->sent, MSG_NOSIGNAL);
    if (size < 0 && errno != EAGAIN) {
        fail_with_errno(probe, errno);
        return;
    }
    if (size > 0)
        probe->sent += size;
    if (probe->sent < request.len)
        wait_for(probe, EV_WRITE, on_room_for_request);
    else
        wait_for(probe, EV_READ, on_reply);
}

/* When nobody listens on a local port, the kernel may pick that same port for our end, and the
 * socket then connects to itself. */
static bool is_own_peer(const struct probe *probe)
{
    struct endpoint own = { .size = sizeof(own.ipv6) };

    /* Both IP families keep the port in the same place. */
    return probe->target->address.family != AF_UNIX &&
           getsockname(probe->io.fd, &own.any, &own.size) == 0 &&
           ntohs(own.ipv4.sin_port) == probe->target->address.port;
}

static void connect_failed(struct probe *probe, int error)
{
    const struct address *address = &probe->target->address;

    if (probe->ipv4_error) {
        fail_with_errno(probe, verdict_of(error) == VERDICT_UNTRIED ? error : probe->ipv4_error);
    } else if (error == EADDRNOTAVAIL && address->family == AF_INET) {
        fail(probe, VERDICT_UNTRIED, "no local port is free");
    } else if (error == EAGAIN && address->family == AF_UNIX) {
        fail(probe, VERDICT_FAILED, "its queue of connections is full");
    } else if (error == ECONNREFUSED && address->localhost) {
        probe->ipv4_error = error;
        hang_up(probe);
        dial(probe);
    } else {
        fail_with_errno(probe, error);
    }
}

static void connect_ended(struct probe *probe, int error)
{
    if (!error && is_own_peer(probe))
        error = ECONNREFUSED;

    if (error) {
        connect_failed(probe, error);
    } else if (probe->check->kind == CHECK_HTTP) {
        on_room_for_request(probe->loop, &probe->io, EV_WRITE);
    } else {
        /* Servers log a reset as an error, so this one reads an end of file. Our side is forgotten
         * as soon as that has arrived, which avoids TIME_WAIT too. */
        set_tcp_option(probe, TCP_LINGER2, -1);
        close_socket(probe);
        pass(probe);
    }
}

static void on_connected(struct ev_loop *, ev_io *io, int)
{
    int error = 0;
    socklen_t size = sizeof(error);

    if (getsockopt(io->fd, SOL_SOCKET, SO_ERROR, &error, &size) < 0)
        error = errno;
    connect_ended(CONTAINER_OF(io, struct probe, io), error);
}

static void dial(struct probe *probe)
{
    struct address address = probe->target->address;
    struct endpoint peer;

    if (probe->ipv4_error) {
        address.family = AF_INET6;
        memcpy(address.ip, &in6addr_loopback, sizeof(address.ip));
    }

    int error = -endpoint_of(&address, &peer);
    if (error) {
        connect_failed(probe, error);
        return;
    }
    probe->io.fd = socket(address.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe->io.fd < 0) {
        connect_failed(probe, errno);
        return;
    }
    /* The handshake's last packet then travels with our request or our close: the server wakes
     * once, and is never the first to close an empty connection. */
    set_tcp_option(probe, TCP_QUICKACK, 0);

    int result = connect(probe->io.fd, &peer.any, peer.size);
    /* On loopback the outcome is known by now, and asking again saves a turn of the loop. */
    if (result < 0 && errno == EINPROGRESS)
        result = connect(probe->io.fd, &peer.any, peer.size);

    if (result < 0 && errno == EALREADY)
        wait_for(probe, EV_WRITE, on_connected);
    else
        connect_ended(probe, result == 0 || errno == EISCONN ? 0 : errno);
}

static void on_command_exit(void *context, const struct proc_exit *exit, int error)
{
    struct probe *probe = context;
    char name[SIGNAL_NAME_SIZE];

    probe->helper = nullptr;
    if (exit->never_ran && exit->detail)
        fail(probe, verdict_of(error), "%s", exit->detail);
    else if (exit->signal)
        fail(probe, VERDICT_FAILED, "killed by %s", value_signal_name(exit->signal, name));
    else if (exit->code)
        fail(probe, VERDICT_FAILED, "exit code %d", exit->code);
    else
        pass(probe);
}

static void run_command(struct probe *probe)
{
    AUTO_BUF struct buf why = {};
    struct helper_request request = {
        .command = probe->check->command,
        .output_fd = -1,
        .exited = on_command_exit,
        .context = probe,
    };
    int error = helper_start(probe->proc, &request, &probe->helper, &why);

    if (error)
        fail(probe, verdict_of(-error), "%s", buf_str(&why));
    else
        start_deadline(probe);
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int)
{
    struct probe *probe = CONTAINER_OF(timer, struct probe, deadline);
    AUTO_BUF struct buf timeout = {};

    if (probe->reply.result) {
        judge_reply(probe);
    } else if (!probe->overdue) {
        /* A daemon that was suspended sees its timers before its input: take one more look. */
        probe->overdue = true;
        probe_set_timer(loop, timer, 0);
    } else {
        clock_add_duration(&timeout, probe->timeout);
        fail(probe, VERDICT_TIMED_OUT, "no answer in %s", buf_str(&timeout));
    }
}

int probe_new(const struct probe_options *options, struct probe **probe, struct buf *why)
{
    struct probe_target *target = nullptr;

    if (options->check->kind != CHECK_COMMAND) {
        int error = launch_probe(options->check, options->envp, &target, why);
        if (error)
            return error;
    }

    struct probe *made = malloc(sizeof(*made));
    if (!made) {
        free(target);
        return buf_fail(why, -ENOMEM, "%s: %s", options->check->text, strerror(ENOMEM));
    }
    *made = (struct probe){
        .io.fd = -1,
        .loop = options->loop,
        .proc = options->proc,
        .child = spec_ref(options->child),
        .check = options->check,
        .target = target,
        .done = options->done,
        .context = options->context,
    };
    ev_init(&made->deadline, on_deadline);
    *probe = made;
    return 0;
}

void probe_try(struct probe *probe, nsec_t timeout)
{
    probe->timeout = timeout;
    probe->ipv4_error = 0;
    probe->overdue = false;
    probe->sent = 0;
    probe->received = 0;
    probe->reply = (struct http_reply){};
    if (probe->target)
        dial(probe);
    else
        run_command(probe);
}

void probe_free(struct probe *probe)
{
    if (!probe)
        return;
    end_attempt(probe);
    spec_unref(probe->child);
    free(probe->target);
    free(probe);
}
