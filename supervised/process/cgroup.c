#include "process/cgroup.h"

#include "process/delegation.h"
#include "process/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
    enum controller bit;
    const char *name;
    const char *file;
    const char *suffix;
    size_t field;
} controls[] = {
    { CONTROL_MEMORY, "memory", "memory.max", "", offsetof(struct quota, memory_max) },
    { CONTROL_CPU, "cpu", "cpu.max", " 100000", offsetof(struct quota, cpu_max) },
    { CONTROL_PIDS, "pids", "pids.max", "", offsetof(struct quota, pids_max) },
};

static uint64_t limit_of(const struct quota *quota, size_t control)
{
    return quota ? *(const uint64_t *)((const char *)quota + controls[control].field) : UNLIMITED;
}

unsigned cgroup_controllers(const struct quota *quota)
{
    unsigned controllers = 0;

    for (size_t i = 0; i < COUNT_OF(controls); i++)
        if (limit_of(quota, i) != UNLIMITED)
            controllers |= controls[i].bit;
    return controllers;
}

typedef void visit_fn(const char *folder, void *context);

/* Visits the cgroups below a folder, then the folder. */
static void walk(const char *folder, visit_fn *visit, void *context)
{
    DIR *entries = opendir(folder);
    const struct dirent *entry;

    while (entries && (entry = readdir(entries))) {
        AUTO_BUF struct buf below = {};

        if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        buf_printf(&below, "%s/%s", folder, entry->d_name);
        if (!below.failed)
            walk(buf_str(&below), visit, context);
    }
    if (entries)
        closedir(entries);
    visit(folder, context);
}

static void remove_folder(const char *folder, void *)
{
    rmdir(folder);
}

static int make_folder(const char *folder, struct buf *why)
{
    if (mkdir(folder, 0755) == 0)
        return 0;
    if (errno == EEXIST)
        return 1;
    return buf_fail(why, -errno, "cannot create the cgroup %s: %s", folder, strerror(errno));
}

/* The same for the next daemon on this socket, which so finds what we could not remove. */
static uint32_t subtree_number(const char *socket)
{
    uint32_t hash = 2166136261;

    if (!socket)
        return (uint32_t)getpid();
    for (; *socket; socket++)
        hash = (hash ^ (uint8_t)*socket) * 16777619;
    return hash;
}

int cgroups_open(struct cgroups *cgroups, struct buf *why)
{
    AUTO_BUF struct buf base = {};
    AUTO_BUF struct buf top = {};

    if (cgroups->top)
        return 0;
    cgroups->tried = true;
    int result = delegation_find(cgroups->use, &base, why);
    if (result < 0)
        return result;
    buf_printf(&top, "%s/supervised-%08" PRIx32, buf_str(&base), subtree_number(cgroups->socket));
    if (top.failed)
        return buf_fail(why, -ENOMEM, "%s", strerror(ENOMEM));
    result = make_folder(buf_str(&top), why);
    if (result < 0)
        return result;
    cgroups->base = buf_take(&base);
    cgroups->top = buf_take(&top);
    return 0;
}

bool cgroups_in_use(struct cgroups *cgroups)
{
    if (!cgroups->tried) {
        AUTO_BUF struct buf why = {};
        cgroups_open(cgroups, &why);
    }
    return cgroups->top != nullptr;
}

static int hand_down(const char *folder, char sign, unsigned controllers)
{
    char text[32] = "";
    size_t length = 0;

    for (size_t i = 0; i < COUNT_OF(controls); i++)
        if (controllers & controls[i].bit)
            length += (size_t)sprintf(text + length, "%c%s ", sign, controls[i].name);
    return length ? procfs_write(folder, "cgroup.subtree_control", text) : 0;
}

void cgroups_close(struct cgroups *cgroups)
{
    if (cgroups->top)
        walk(cgroups->top, remove_folder, nullptr);
    /* While `base` hands controllers down, the next daemon could not be started in it. */
    if (cgroups->leaf && hand_down(cgroups->base, '-', cgroups->enabled) == 0 &&
        procfs_write(cgroups->base, "cgroup.procs", "0") == 0)
        rmdir(cgroups->leaf);
    free(cgroups->base);
    free(cgroups->top);
    free(cgroups->leaf);
}

/* A cgroup that hands controllers down may hold no process. As PID 1, all in it are ours. */
static void vacate_base(struct cgroups *cgroups)
{
    AUTO_BUF struct buf text = {};
    char number[16];
    pid_t pid;

    buf_printf(&text, "%s.daemon", cgroups->top);
    if (!cgroups->leaf && !(cgroups->leaf = buf_take(&text)))
        return;
    mkdir(cgroups->leaf, 0755);
    procfs_read(&text, "%s/cgroup.procs", cgroups->base);
    for (const char *list = buf_str(&text); procfs_next_pid(&list, &pid);) {
        struct procfs_stat stat;

        snprintf(number, sizeof number, "%d", pid);
        if (pid == getpid() || getpid() == 1 ||
            (procfs_stat(pid, &stat) == 0 && stat.parent == getpid()))
            procfs_write(cgroups->leaf, "cgroup.procs", number);
    }
}

static bool is_offered(const char *folder, const char *controller)
{
    AUTO_BUF struct buf text = {};

    procfs_read(&text, "%s/cgroup.controllers", folder);
    char *rest = text.len ? (char *)buf_str(&text) : nullptr;
    for (const char *word; (word = strsep(&rest, " \n"));)
        if (strcmp(word, controller) == 0)
            return true;
    return false;
}

static int enable(struct cgroups *cgroups, size_t control, struct buf *why)
{
    const char *name = controls[control].name;
    AUTO_BUF struct buf text = {};

    if (!is_offered(cgroups->base, name))
        return buf_fail(why, -ENOTSUP, "the cgroup %s has no %s controller", cgroups->base, name);
    /* The kernel would take `cpu` and `pids` with us still inside, and turn the tree threaded. Only
     * the root of all cgroups, which has no type, is exempt. */
    if (procfs_read(&text, "%s/cgroup.type", cgroups->base) == 0) {
        vacate_base(cgroups);
        if (procfs_read(&text, "%s/cgroup.procs", cgroups->base) == 0 && text.len > 0)
            return buf_fail(why, -EBUSY, "the cgroup %s holds other processes than the daemon",
                            cgroups->base);
    }
    int result = hand_down(cgroups->base, '+', controls[control].bit);
    if (result < 0)
        return buf_fail(why, result, "cannot enable the %s controller in %s: %s", name,
                        cgroups->base, strerror(-result));
    cgroups->enabled |= controls[control].bit;
    return 0;
}

int cgroups_provide(struct cgroups *cgroups, const struct quota *quota, struct buf *why)
{
    unsigned missing = cgroup_controllers(quota) & ~cgroups->enabled;

    for (size_t i = 0; i < COUNT_OF(controls); i++) {
        AUTO_BUF struct buf cause = {};

        if (!(missing & controls[i].bit))
            continue;
        int result = cgroups_open(cgroups, &cause);
        if (result == 0)
            result = enable(cgroups, i, &cause);
        if (result < 0)
            return buf_fail(why, result, "%s-max cannot be enforced: %s", controls[i].name,
                            buf_str(&cause));
    }
    return 0;
}

/* Every control file has a dot in its name, and none begins with an underscore. */
char *cgroup_path(const struct cgroups *cgroups, const char *name)
{
    AUTO_BUF struct buf path = {};

    buf_puts(&path, cgroups->top);
    while (*(name += strspn(name, "/"))) {
        size_t length = strcspn(name, "/");

        buf_puts(&path, *name == '_' || memchr(name, '.', length) ? "/_" : "/");
        buf_add(&path, name, length);
        name += length;
    }
    return buf_take(&path);
}

static int hand_down_to(const struct cgroups *cgroups, char *folder, unsigned controllers)
{
    int result = 0;

    for (char *slash = folder + strlen(cgroups->top);
         result == 0 && (slash = strchr(slash, '/'));) {
        *slash = '\0';
        result = hand_down(folder, '+', controllers);
        *slash++ = '/';
    }
    return result;
}

int cgroup_set_up(const struct cgroups *cgroups, const char *name, unsigned controllers,
                  const struct quota *quota, struct buf *why)
{
    AUTO_FREE char *folder = cgroup_path(cgroups, name);

    if (!folder)
        return buf_fail(why, -ENOMEM, "cannot create a cgroup: %s", strerror(ENOMEM));
    int existed = make_folder(folder, why);
    if (existed < 0)
        return existed;
    int result = hand_down_to(cgroups, folder, controllers);
    if (result < 0)
        return buf_fail(why, result, "cannot enable controllers for the cgroup %s: %s", folder,
                        strerror(-result));

    for (size_t i = 0; i < COUNT_OF(controls); i++) {
        uint64_t limit = limit_of(quota, i);
        char text[32];

        if (limit == UNLIMITED) {
            if (existed)
                procfs_write(folder, controls[i].file, "max");
            continue;
        }
        snprintf(text, sizeof text, "%" PRIu64 "%s", limit, controls[i].suffix);
        result = procfs_write(folder, controls[i].file, text);
        if (result < 0)
            return buf_fail(why, result, "cannot write %s to %s/%s: %s", text, folder,
                            controls[i].file, strerror(-result));
    }
    return 0;
}

int cgroup_read(const struct cgroups *cgroups, const char *name, const char *file, const char *key,
                uint64_t *value)
{
    AUTO_FREE char *folder = cgroup_path(cgroups, name);
    AUTO_BUF struct buf text = {};
    int result = folder ? procfs_read(&text, "%s/%s", folder, file) : -ENOMEM;

    if (result == 0)
        *value = procfs_field(&text, key);
    return result;
}

bool cgroup_remove(const struct cgroups *cgroups, const char *name)
{
    AUTO_FREE char *folder = cgroup_path(cgroups, name);
    uint64_t populated = 1;

    if (!folder)
        return false;
    if (rmdir(folder) == 0 || errno == ENOENT)
        return true;
    cgroup_read(cgroups, name, "cgroup.events", "populated ", &populated);
    if (!populated)
        walk(folder, remove_folder, nullptr);
    return !populated;
}

typedef void member_fn(pid_t pid, void *context);

struct roll_call {
    member_fn *each;
    void *context;
};

static void call_members(const char *folder, void *context)
{
    const struct roll_call *call = context;
    AUTO_BUF struct buf text = {};
    pid_t pid;

    if (procfs_read(&text, "%s/cgroup.procs", folder) < 0)
        return;
    for (const char *list = buf_str(&text); procfs_next_pid(&list, &pid);)
        if (pid > 0)
            call->each(pid, call->context);
}

static void add_member(pid_t pid, void *pids)
{
    buf_add(pids, &pid, sizeof pid);
}

void cgroup_list(const struct cgroups *cgroups, const char *name, struct buf *pids)
{
    AUTO_FREE char *folder = cgroup_path(cgroups, name);

    if (folder)
        walk(folder, call_members, &(struct roll_call){ add_member, pids });
}

struct delivery {
    int signal;
    pid_t spared;
};

static void signal_member(pid_t pid, void *context)
{
    const struct delivery *delivery = context;

    if (pid != delivery->spared)
        kill(pid, delivery->signal);
}

void cgroup_signal(const struct cgroups *cgroups, const char *name, int signal, pid_t spared)
{
    AUTO_FREE char *folder = cgroup_path(cgroups, name);
    struct delivery delivery = { signal, spared };

    if (folder && (signal != SIGKILL || procfs_write(folder, "cgroup.kill", "1") < 0))
        walk(folder, call_members, &(struct roll_call){ signal_member, &delivery });
}
