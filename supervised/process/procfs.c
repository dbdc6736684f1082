#include "process/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK = 1500, LARGEST_FILE = 4 << 20 };

int procfs_read(struct buf *text, const char *format, ...)
{
    va_list args;

    buf_clear(text);
    va_start(args, format);
    buf_vprintf(text, format, args);
    va_end(args);
    if (text->failed)
        return -ENOMEM;
    int fd = open(buf_str(text), O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? -errno : 0;

    buf_clear(text);
    while (result == 0 && text->len < LARGEST_FILE) {
        size_t size = CHUNK + text->len;
        char *room = buf_reserve(text, size);
        ssize_t got = room ? read(fd, room, size) : -1;

        if (got == 0)
            break;
        if (got < 0)
            result = room ? -errno : -ENOMEM;
        else
            text->len += (size_t)got;
    }
    if (fd >= 0)
        close(fd);
    return result;
}

int procfs_write(const char *folder, const char *name, const char *text)
{
    AUTO_BUF struct buf path = {};

    buf_printf(&path, "%s/%s", folder, name);
    if (path.failed)
        return -ENOMEM;
    int fd = open(buf_str(&path), O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int result = write(fd, text, strlen(text)) < 0 ? -errno : 0;
    close(fd);
    return result;
}

uint64_t procfs_field(struct buf *text, const char *key)
{
    const char *all = buf_str(text);

    for (const char *at = strstr(all, key); at; at = strstr(at + 1, key))
        if (at == all || at[-1] == '\n')
            return strtoull(at + strlen(key), nullptr, 10);
    return 0;
}

bool procfs_next_pid(const char **list, pid_t *pid)
{
    char *end;
    long number = strtol(*list, &end, 10);

    if (end == *list)
        return false;
    *list = end;
    *pid = (pid_t)number;
    return true;
}

int procfs_stat(pid_t pid, struct procfs_stat *stat)
{
    /* Numbered as in proc(5). */
    enum { PARENT = 4, GROUP, SESSION, TIMES = 14, THREADS = 20, RESIDENT = 24 };
    AUTO_BUF struct buf text = {};
    long long field[RESIDENT + 1];

    int result = procfs_read(&text, "/proc/%d/stat", pid);
    if (result < 0)
        return result;
    const char *name = strchr(buf_str(&text), '(');
    const char *name_end = strrchr(buf_str(&text), ')');
    if (!name || !name_end || strlen(name_end) < sizeof ") S")
        return -ESRCH;

    char *at = strchr(name_end, ' ') + 2;
    for (int i = PARENT; i <= RESIDENT; i++)
        field[i] = strtoll(at, &at, 10);
    long long ticks = field[TIMES] + field[TIMES + 1] + field[TIMES + 2] + field[TIMES + 3];
    *stat = (struct procfs_stat){
        .dead = strchr("ZX", name_end[2]) && field[THREADS] <= 1,
        .parent = (pid_t)field[PARENT],
        .group = (pid_t)field[GROUP],
        .session = (pid_t)field[SESSION],
        .cpu = ticks * (SEC / sysconf(_SC_CLK_TCK)),
        .memory = (uint64_t)field[RESIDENT] * (uint64_t)sysconf(_SC_PAGESIZE),
    };
    snprintf(stat->name, sizeof stat->name, "%.*s", (int)(name_end - name - 1), name + 1);
    return 0;
}

bool procfs_is_ours(void)
{
    char link[16] = "";

    return readlink("/proc/self", link, sizeof link - 1) > 0 &&
           strtol(link, nullptr, 10) == getpid();
}
