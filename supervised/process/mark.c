#include "process/mark.h"

#include "process/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* From the lowest bit: the signal, the scope, the grace in seconds, then the token. */
enum { SIGNAL_MASK = 0x7f, SCOPE_ALL = 0x80, GRACE_SHIFT = 8, NO_KILL = 0xffff, TOKEN_SHIFT = 24 };

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

/* By the file's identity, not its contents: a copy of the folder must not claim our children. */
static uint64_t token_of(const struct stat *file)
{
    uint64_t hash = mix(mix(0, file->st_dev), file->st_ino);

    hash = mix(mix(hash, (uint64_t)file->st_mtim.tv_sec), (uint64_t)file->st_mtim.tv_nsec);
    return (hash >> 2 | 1ULL << 62) >> TOKEN_SHIFT;
}

/* Returns 1 if the file was there already, 0 if it is new, or -errno. */
static int claim(const char *path, struct stat *file)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0 && errno != EEXIST)
        return -errno;
    if (fd >= 0)
        close(fd);
    if (lstat(path, file) < 0)
        return -errno;
    /* Another user could have linked another daemon's file here. */
    if (fd < 0 && (file->st_uid != geteuid() || file->st_nlink != 1))
        return -EPERM;
    return fd < 0;
}

int mark_open(struct mark *mark, const char *socket)
{
    struct stat file = {};
    char *path;

    if (asprintf(&path, "%s.mark", socket) < 0)
        return -ENOMEM;
    int existed = claim(path, &file);
    if (existed < 0) {
        free(path);
        return existed;
    }
    *mark = (struct mark){ .path = path, .token = token_of(&file), .inherited = existed };
    return 0;
}

void mark_close(struct mark *mark, bool all_gone)
{
    if (mark->path && all_gone)
        unlink(mark->path);
    free(mark->path);
}

uint64_t mark_value(const struct mark *mark, const struct settings *settings)
{
    uint64_t grace = NO_KILL;

    if (!mark->path)
        return 0;
    if (settings->kill && settings->shutdown < (NO_KILL - 1) * SEC)
        grace = (uint64_t)((settings->shutdown + SEC - 1) / SEC);
    return mark->token << TOKEN_SHIFT | grace << GRACE_SHIFT |
           (settings->stop_scope == STOP_ALL ? SCOPE_ALL : 0) | (uint64_t)settings->stop_signal;
}

bool mark_read(const struct mark *mark, pid_t pid, struct mark_terms *terms)
{
    AUTO_BUF struct buf text = {};

    /* Unlike prlimit(), the file needs no privilege over the process. */
    if (procfs_read(&text, "/proc/%d/limits", pid) < 0)
        return false;
    uint64_t value = procfs_field(&text, "Max file locks");
    if (value >> TOKEN_SHIFT != mark->token)
        return false;

    nsec_t grace = (nsec_t)(value >> GRACE_SHIFT & NO_KILL);
    *terms = (struct mark_terms){
        .signal = (int)(value & SIGNAL_MASK),
        .scope = value & SCOPE_ALL ? STOP_ALL : STOP_MAIN,
        .grace = grace == NO_KILL ? NEVER : grace * SEC,
    };
    return true;
}
