#include "process/delegation.h"

#include "process/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { CGROUP2_MAGIC = 0x63677270 };

static const char *find_mount(void)
{
    static const char *const places[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };
    struct statfs filesystem;

    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (statfs(places[i], &filesystem) == 0 && filesystem.f_type == CGROUP2_MAGIC)
            return places[i];
    return nullptr;
}

/* A process of another pid namespace is listed as 0. */
static bool lists(const char *folder, pid_t wanted)
{
    AUTO_BUF struct buf text = {};
    pid_t pid;

    procfs_read(&text, "%s/cgroup.procs", folder);
    for (const char *list = buf_str(&text); procfs_next_pid(&list, &pid);)
        if (pid == wanted)
            return true;
    return false;
}

static int find_own(struct buf *folder, struct buf *why)
{
    AUTO_BUF struct buf text = {};
    const char *mount = find_mount();

    if (!mount)
        return buf_fail(why, -ENOTSUP, "cgroup v2 is not mounted at /sys/fs/cgroup");
    int result = procfs_read(&text, "/proc/self/cgroup");
    if (result < 0)
        return buf_fail(why, result, "cannot read /proc/self/cgroup: %s", strerror(-result));

    const char *line = strncmp(buf_str(&text), "0::", 3) ? strstr(text.data, "\n0::") : text.data;
    const char *path = line ? strchr(line, '/') : nullptr;
    if (!path || strncmp(path, "/..", 3) == 0)
        return buf_fail(why, -ENOTSUP, "the daemon's cgroup is not below %s", mount);
    size_t length = strcspn(path, "\n");
    buf_printf(folder, "%s%.*s", mount, length > 1 ? (int)length : 0, path);

    /* A container with no cgroup namespace has its own cgroup mounted as the top. */
    if (access(buf_str(folder), F_OK) < 0 && lists(mount, getpid())) {
        buf_clear(folder);
        buf_puts(folder, mount);
    }
    return folder->failed ? buf_fail(why, -ENOMEM, "%s", strerror(ENOMEM)) : 0;
}

static bool has_flag(const char *folder, const char *attribute)
{
    char value;

    return getxattr(folder, attribute, &value, 1) == 1 && value == '1';
}

/* systemd flags what it delegates. Others hand a cgroup to a user by its ownership; but below that
 * one, as in a desktop session, the user owns them all and their manager is somebody else. */
static bool is_delegated(const char *folder)
{
    AUTO_BUF struct buf above = {};
    struct stat own, parent;
    uid_t uid = geteuid();

    if (has_flag(folder, "trusted.delegate") || has_flag(folder, "user.delegate"))
        return true;
    buf_printf(&above, "%s/..", folder);
    return uid != 0 && stat(folder, &own) == 0 && own.st_uid == uid &&
           stat(buf_str(&above), &parent) == 0 && parent.st_uid != uid;
}

int delegation_find(enum cgroup_use use, struct buf *folder, struct buf *why)
{
    AUTO_BUF struct buf procs = {};

    if (use == CGROUP_NO)
        return buf_fail(why, -ENOTSUP, "the file says cgroup = no");
    int result = find_own(folder, why);
    if (result < 0)
        return result;

    const char *own = buf_str(folder);
    buf_printf(&procs, "%s/cgroup.procs", own);
    if (access(own, W_OK) < 0 || access(buf_str(&procs), W_OK) < 0)
        return buf_fail(why, -errno, "cannot write to the cgroup %s: %s", own, strerror(errno));
    if (use == CGROUP_YES || is_delegated(own) || (getpid() == 1 && !lists(own, 0)))
        return 0;
    return buf_fail(why, -EPERM,
                    "the cgroup %s is not delegated to the daemon (use Delegate=yes under systemd, "
                    "or cgroup = yes)",
                    own);
}
