/* The far end of -H: stdin to the socket, and the socket to stdout. */
#include "supervisectl/commands.h"
#include "supervisectl/link.h"
#include "supervisectl/view.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CHUNK = 64 * 1024 };

struct proxy {
    int daemon;
    struct buf requests; /* read, and not yet taken by the daemon */
    struct buf answers;
    bool input_ended;
    bool ended;
    bool failed;
};

/* Never waits for the daemon, which may itself be waiting for its answers to be taken. */
static void pass_requests(struct proxy *proxy, bool readable)
{
    if (readable) {
        char *room = buf_reserve(&proxy->requests, CHUNK);
        ssize_t got = room ? read(STDIN_FILENO, room, CHUNK) : 0;

        if (got > 0) {
            proxy->requests.len += (size_t)got;
        } else if (got == 0 || errno != EAGAIN) {
            proxy->input_ended = true;
            shutdown(proxy->daemon, SHUT_WR);
        }
    }
    if (!proxy->requests.len)
        return;

    ssize_t sent =
        send(proxy->daemon, proxy->requests.data, proxy->requests.len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
        buf_drop(&proxy->requests, (size_t)sent);
    } else if (errno != EAGAIN) {
        buf_clear(&proxy->requests);
        proxy->input_ended = true;
    }
}

static void pass_answers(struct proxy *proxy)
{
    char *room = buf_reserve(&proxy->answers, CHUNK);
    ssize_t got = room ? recv(proxy->daemon, room, CHUNK, 0) : 0;

    proxy->answers.len = got > 0 ? (size_t)got : 0;
    proxy->failed = !view_print(&proxy->answers);
    proxy->ended = got <= 0 || proxy->failed;
}

int proxy_run(const struct request *request)
{
    AUTO_BUF struct buf why = {};
    struct proxy proxy = { .daemon = link_connect(request->options.socket, &why) };

    if (proxy.daemon < 0) {
        view_complain(nullptr, "%s", buf_str(&why));
        return link_loss_code(nullptr, proxy.daemon);
    }
    while (!proxy.ended) {
        bool holding = proxy.requests.len > 0;
        struct pollfd fds[] = {
            { .fd = holding || proxy.input_ended ? -1 : STDIN_FILENO, .events = POLLIN },
            { .fd = proxy.daemon, .events = holding ? POLLIN | POLLOUT : POLLIN },
            { .fd = STDOUT_FILENO }, /* tells when the reader is gone, however quiet the stream */
        };

        if (poll(fds, COUNT_OF(fds), -1) < 0 || fds[2].revents)
            break;
        pass_requests(&proxy, fds[0].revents);
        if (fds[1].revents & ~POLLOUT)
            pass_answers(&proxy);
    }
    buf_free(&proxy.requests);
    buf_free(&proxy.answers);
    close(proxy.daemon);
    return proxy.failed ? EXIT_REFUSED : EXIT_OK;
}
