#include "host/descendants.h"

#include "process/procfs.h"

#include <dirent.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PID_LIMIT = 4 * 1024 * 1024 };

struct process {
    pid_t pid;
    pid_t parent;
};

static void pids_add(struct pids *pids, pid_t pid)
{
    buf_add(&pids->bytes, &pid, sizeof pid);
}

void pids_free(struct pids *pids)
{
    buf_free(&pids->bytes);
}

pid_t pids_at(const struct pids *pids, size_t index)
{
    return ((const pid_t *)pids->bytes.data)[index];
}

static bool has_child(idtype_t type, pid_t pid)
{
    siginfo_t info;

    return waitid(type, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

bool descendants_exist(void)
{
    return has_child(P_ALL, 0);
}

static bool is_spared(const struct pids *spared, pid_t pid)
{
    pid_t session = getsid(pid);
    pid_t group = getpgid(pid);

    for (size_t i = 0; i < pids_count(spared); i++) {
        pid_t each = pids_at(spared, i);

        if (each == pid || each == session || each == group)
            return true;
    }
    return false;
}

static bool list_processes(struct buf *table)
{
    DIR *proc = procfs_is_ours() ? opendir("/proc") : nullptr;

    if (!proc)
        return false;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, nullptr, 10);
        struct procfs_stat stat;

        if (pid > 0 && procfs_stat(pid, &stat) == 0)
            buf_add(table, &(struct process){ pid, stat.parent }, sizeof(struct process));
    }
    closedir(proc);
    return !table->failed;
}

static void add_children(struct buf *table, pid_t parent, const struct pids *spared,
                         struct pids *found)
{
    struct process *processes = (struct process *)table->data;

    for (size_t i = 0; i < table->len / sizeof *processes; i++) {
        if (processes[i].parent != parent || is_spared(spared, processes[i].pid))
            continue;
        pids_add(found, processes[i].pid);
        /* The table is no snapshot: a reused pid could close a cycle. */
        processes[i].parent = 0;
    }
}

void descendants_find(const struct pids *spared, struct pids *found)
{
    AUTO_BUF struct buf table = {};

    if (!descendants_exist())
        return;
    if (list_processes(&table)) {
        add_children(&table, getpid(), spared, found);
        for (size_t i = 0; i < pids_count(found); i++)
            add_children(&table, pids_at(found, i), spared, found);
        return;
    }
    for (pid_t pid = 2; pid < PID_LIMIT; pid++) {
        if (has_child(P_PID, pid) && !is_spared(spared, pid))
            pids_add(found, pid);
    }
}
