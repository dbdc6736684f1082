#include "host/mounts.h"

#include "common/buf.h"
#include "log.h"

#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

static const struct kernel_mount {
    const char *path;
    const char *parent;
    const char *type;
    unsigned long flags;
    const char *options;
} kernel_mounts[] = {
    { "/proc", "/", "proc", INERT, nullptr },
    { "/sys", "/", "sysfs", INERT, nullptr },
    { "/dev", "/", "devtmpfs", MS_NOSUID, "mode=0755" },
    { "/dev/pts", "/dev", "devpts", MS_NOSUID | MS_NOEXEC, "mode=0620,gid=5,ptmxmode=0666" },
    { "/dev/shm", "/dev", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777" },
    { "/run", "/", "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755" },
    { "/sys/fs/cgroup", "/sys/fs", "cgroup2", INERT, "nsdelegate" },
};

static bool is_mounted(const struct kernel_mount *entry)
{
    struct stat path;
    struct stat parent;

    return stat(entry->path, &path) == 0 && stat(entry->parent, &parent) == 0 &&
           path.st_dev != parent.st_dev;
}

/* Shells and many daemons expect these, and devtmpfs does not make them. */
static void link_descriptors(void)
{
    static const char *const links[][2] = {
        { "/proc/self/fd", "/dev/fd" },
        { "/proc/self/fd/0", "/dev/stdin" },
        { "/proc/self/fd/1", "/dev/stdout" },
        { "/proc/self/fd/2", "/dev/stderr" },
    };
    struct stat existing;

    for (size_t i = 0; i < COUNT_OF(links); i++) {
        if (lstat(links[i][1], &existing) < 0 && symlink(links[i][0], links[i][1]) < 0)
            log_message("cannot make %s: %m", links[i][1]);
    }
}

void mounts_prepare(void)
{
    if (getpid() != 1)
        return;
    for (size_t i = 0; i < COUNT_OF(kernel_mounts); i++) {
        const struct kernel_mount *entry = &kernel_mounts[i];

        if (is_mounted(entry))
            continue;
        mkdir(entry->path, 0755);
        if (mount(entry->type, entry->path, entry->type, entry->flags, entry->options) < 0)
            log_message("cannot mount %s on %s: %m", entry->type, entry->path);
    }
    link_descriptors();
}

static bool is_kernel_mount(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(kernel_mounts); i++) {
        if (strcmp(path, kernel_mounts[i].path) == 0)
            return true;
    }
    return false;
}

/* Adds each mount point with a NUL before it, oldest first. */
static void list_mounts(struct buf *paths)
{
    FILE *table = setmntent("/proc/self/mounts", "re");

    if (!table)
        return;
    for (const struct mntent *entry; (entry = getmntent(table));) {
        if (strcmp(entry->mnt_dir, "/") == 0 || is_kernel_mount(entry->mnt_dir))
            continue;
        buf_putc(paths, '\0');
        buf_puts(paths, entry->mnt_dir);
    }
    endmntent(table);
}

static void make_read_only(const char *path)
{
    if (mount(nullptr, path, nullptr, MS_REMOUNT | MS_RDONLY, nullptr) < 0)
        log_message("cannot unmount %s or make it read-only: %m", path);
}

/* Newest first. Returns whether any went, which may have set another free. */
static bool unmount_all(bool last_try)
{
    AUTO_BUF struct buf paths = {};
    bool progress = false;

    list_mounts(&paths);
    while (paths.len > 0 && !paths.failed) {
        const char *text = buf_str(&paths);
        const char *path = (const char *)memrchr(text, '\0', paths.len) + 1;

        if (umount2(path, UMOUNT_NOFOLLOW) == 0)
            progress = true;
        else if (last_try)
            make_read_only(path);
        paths.len = (size_t)(path - 1 - text);
    }
    return progress;
}

void mounts_release(void)
{
    if (getpid() != 1)
        return;
    while (unmount_all(false))
        continue;
    unmount_all(true);
    make_read_only("/");
}
