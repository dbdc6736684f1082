/* The child in every benchmark: reports (id, pid, CLOCK_MONOTONIC ns) in one datagram, then pauses.
 *
 *   beacon SOCKET ID              just that
 *   beacon SOCKET ID flood LINES  writes 100-byte lines in large blocks, and reports again
 *   beacon SOCKET ID drip LINES   the same, one line in each write
 *   beacon SOCKET ID accept PORT  accepts and closes connections on loopback
 *   beacon                        as a linked ./run: $BEACON_SOCK, and the id from ".../s<ID>"
 *
 * It also says that it is ready: on descriptor 3 with $BEACON_READY, or to $NOTIFY_SOCKET. */
#include <arpa/inet.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { LINE = 100, BLOCK = 655 }; /* one block fits a pipe of 64 KiB */

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void send_to(const char *path, const void *message, size_t size)
{
    struct sockaddr_un to = { .sun_family = AF_UNIX };
    size_t length = strnlen(path, sizeof to.sun_path - 1);
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);

    memcpy(to.sun_path, path, length);
    if (path[0] == '@')
        to.sun_path[0] = '\0';
    length += offsetof(struct sockaddr_un, sun_path);
    if (fd < 0 || sendto(fd, message, size, 0, (struct sockaddr *)&to, (socklen_t)length) < 0)
        _exit(1);
    close(fd);
}

static void report(const char *path, const char *id, int64_t time)
{
    const struct {
        int32_t id, pid;
        int64_t time;
    } message = { (int32_t)strtol(id, nullptr, 10), getpid(), time };

    send_to(path, &message, sizeof message);
}

static void write_lines(long lines, long at_a_time)
{
    static char block[LINE * BLOCK];

    for (long i = 0; i < LINE * at_a_time; i++)
        block[i] = i % LINE == LINE - 1 ? '\n' : 'x';
    for (; lines > 0; lines -= at_a_time) {
        ssize_t size = LINE * (lines < at_a_time ? lines : at_a_time);

        for (ssize_t done = 0, step; done < size; done += step)
            if ((step = write(STDOUT_FILENO, block + done, (size_t)(size - done))) < 0)
                _exit(1);
    }
}

static int listen_on(long port)
{
    struct sockaddr_in address = { AF_INET, htons((uint16_t)port), { htonl(INADDR_LOOPBACK) }, "" };
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 128) < 0)
        _exit(1);
    return fd;
}

int main(int argc, char **argv)
{
    int64_t started = now_ns();
    char folder[256];
    const char *path = argc > 2 ? argv[1] : getenv("BEACON_SOCK");
    const char *id = argc > 2 ? argv[2] : nullptr;
    const char *task = argc > 4 ? argv[3] : "";
    long number = argc > 4 ? strtol(argv[4], nullptr, 10) : 0;
    const char *notify = getenv("NOTIFY_SOCKET");

    if (!id && getcwd(folder, sizeof folder))
        id = strrchr(folder, '/') + 2;
    if (!path || !id)
        return 2;
    int listener = strcmp(task, "accept") == 0 ? listen_on(number) : -1;
    if (getenv("BEACON_READY") && write(3, "\n", 1) == 1)
        close(3);
    report(path, id, started);
    if (notify)
        send_to(notify, "READY=1", strlen("READY=1"));

    for (int client; listener >= 0 && (client = accept(listener, nullptr, nullptr)) >= 0;)
        close(client);
    if (*task) {
        write_lines(number, strcmp(task, "flood") == 0 ? BLOCK : 1);
        report(path, id, now_ns());
    }
    for (;;)
        pause();
}
