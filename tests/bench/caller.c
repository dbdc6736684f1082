/* Loads and yardsticks that Python is too slow to be. Each prints the nanoseconds that it took.
 *
 *   caller pipeline SOCKET FILE  sends the lines of FILE, and reads as many answers meanwhile
 *   caller turns SOCKET FILE     sends each line once the last one is answered
 *   caller echo FILE             the same against a bare echo on a Unix socket
 *   caller jansson FILE ANSWER   parses each line, and builds and dumps an answer with that result
 *   caller chain COUNT PROGRAM ARG...  starts programs, each once the last has notified */
#include <err.h>
#include <fcntl.h>
#include <jansson.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

struct text {
    const char *at;
    const char *end;
};

static char room[1 << 16];
static struct timespec began;

static void begin(void)
{
    clock_gettime(CLOCK_MONOTONIC, &began);
}

static struct text load(const char *path)
{
    int fd = open(path, O_RDONLY);
    struct stat info;

    if (fd < 0 || fstat(fd, &info) < 0)
        err(1, "%s", path);
    const char *data =
        mmap(nullptr, (size_t)info.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
    return (struct text){ data, data + info.st_size };
}

static size_t line_size(struct text text)
{
    return (size_t)((const char *)memchr(text.at, '\n', (size_t)(text.end - text.at)) - text.at) +
           1;
}

static size_t count_lines(const char *at, const char *end)
{
    size_t count = 0;

    for (; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        count++;
    return count;
}

static size_t read_answers(int fd)
{
    ssize_t size = read(fd, room, sizeof room);

    if (size <= 0 || memmem(room, (size_t)size, "\"error\"", strlen("\"error\"")))
        errx(1, "no answer, or an error: %.200s", room);
    return count_lines(room, room + size);
}

static int unix_socket(int type, const char *path, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    snprintf(address->sun_path, sizeof address->sun_path, "%s", path);
    return socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
}

static int dial(const char *path)
{
    struct sockaddr_un address;
    int fd = unix_socket(SOCK_STREAM, path, &address);

    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        err(1, "%s", path);
    return fd;
}

static void pipeline(int fd, struct text text)
{
    size_t open_calls = count_lines(text.at, text.end);

    for (begin(); open_calls > 0;) {
        struct pollfd wait = { .fd = fd, .events = text.at < text.end ? POLLIN | POLLOUT : POLLIN };

        poll(&wait, 1, -1);
        if (wait.revents & POLLOUT) {
            ssize_t sent = send(fd, text.at, (size_t)(text.end - text.at), MSG_DONTWAIT);

            text.at += sent > 0 ? sent : 0;
        }
        if (wait.revents & ~POLLOUT)
            open_calls -= read_answers(fd);
    }
}

static void take_turns(int fd, struct text text)
{
    for (begin(); text.at < text.end; text.at += line_size(text)) {
        if (write(fd, text.at, line_size(text)) < 0)
            err(1, "write");
        while (read_answers(fd) == 0)
            continue;
    }
}

static int start_echo(void)
{
    int ends[2];

    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (fork() != 0)
        return ends[0];
    close(ends[0]);
    for (ssize_t size; (size = read(ends[1], room, sizeof room)) > 0;)
        if (write(ends[1], room, (size_t)size) < 0)
            break;
    _exit(0);
}

static void only_jansson(struct text text, const char *result)
{
    for (begin(); text.at < text.end; text.at += line_size(text)) {
        json_auto_t *request =
            json_loadb(text.at, line_size(text), JSON_REJECT_DUPLICATES, nullptr);
        json_auto_t *answer = json_pack("{sssOss}", "jsonrpc", "2.0", "id",
                                        json_object_get(request, "id"), "result", result);

        if (json_dumpb(answer, room, sizeof room, JSON_COMPACT) == 0)
            errx(1, "not a request");
    }
}

static void chain(long count, char **argv)
{
    static char variable[] = "NOTIFY_SOCKET=/run/bench/chain.sock";
    struct sockaddr_un address;
    int fd = unix_socket(SOCK_DGRAM, strchr(variable, '/'), &address);
    pid_t pid;

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        err(1, "bind");
    for (begin(); count > 0; count--)
        if (posix_spawn(&pid, argv[0], nullptr, nullptr, argv, (char *[]){ variable, nullptr }) !=
                0 ||
            read(fd, room, sizeof room) < 0)
            errx(1, "cannot run %s", argv[0]);
}

int main(int argc, char **argv)
{
    const char *task = argc > 2 ? argv[1] : "";
    struct timespec now;

    if (strcmp(task, "echo") == 0)
        take_turns(start_echo(), load(argv[2]));
    else if (argc > 3 && strcmp(task, "pipeline") == 0)
        pipeline(dial(argv[2]), load(argv[3]));
    else if (argc > 3 && strcmp(task, "turns") == 0)
        take_turns(dial(argv[2]), load(argv[3]));
    else if (argc > 3 && strcmp(task, "jansson") == 0)
        only_jansson(load(argv[2]), argv[3]);
    else if (argc > 3 && strcmp(task, "chain") == 0)
        chain(strtol(argv[2], nullptr, 10), argv + 3);
    else
        errx(2, "see the top of caller.c for the usage");
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%lld\n", (now.tv_sec - began.tv_sec) * 1000000000LL + now.tv_nsec - began.tv_nsec);
    return 0;
}
