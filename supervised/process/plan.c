#include "process/plan.h"

#include <errno.h>
#include <string.h>

struct plan *plan_new(struct spec *child, size_t handovers)
{
    struct plan *plan = calloc(1, sizeof *plan + handovers * sizeof plan->handovers[0]);

    if (!plan)
        return nullptr;
    plan->spec = spec_ref(child);
    plan->report_fd = -1;
    plan->highest_fd = -1;
    return plan;
}

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
    launch_free(&plan->launch);
    free(plan->envp);
    free(plan->script_argv);
    free(plan->cgroup);
    free(plan->cgroup_procs);
    spec_unref(plan->spec);
    free(plan);
}

void plan_hand_over(struct plan *plan, int from, int to)
{
    size_t at = 0;

    while (at < plan->handover_count && plan->handovers[at].to != to)
        at++;
    plan->handovers[at] = (struct handover){ .from = from, .to = to };
    if (at == plan->handover_count)
        plan->handover_count++;
}

/* Another user must have no process that maps our memory. The OOM score belongs to all who share
 * an address space, and so does death by the OOM killer. */
bool plan_needs_own_memory(const struct plan *plan)
{
    bool changes_ids = plan->spec->settings->identity && !plan->keeps_ids;

    return changes_ids || plan->oom_score[0] || plan->memory_limited;
}

static void add_exec_step(const struct plan *plan, const struct progress *progress, struct buf *out)
{
    const char *program = plan->launch.argv[0];
    bool not_found = progress->step == STEP_EXEC && progress->error == ENOENT;
    bool searched = not_found && !strchr(program, '/');

    buf_puts(out, "execute ");
    launch_add_program(&plan->launch, searched ? program : plan->launch.paths[progress->item], out);
    if (searched)
        buf_puts(out, " (looked for in PATH)");
}

static void add_step(const struct plan *plan, const struct progress *progress, struct buf *out)
{
    const struct settings *settings = plan->spec->settings;
    const struct identity *identity = settings->identity;

    switch (progress->step) {
    case STEP_BORN:
    case STEP_SESSION:
        buf_puts(out, "start a session");
        break;
    case STEP_CGROUP:
        buf_printf(out, "join the cgroup %s", plan->cgroup);
        break;
    case STEP_DESCRIPTORS:
        buf_puts(out, "pass descriptors");
        break;
    case STEP_OOM_SCORE:
        buf_printf(out, "set oom-score-adjust %s in /proc/self/oom_score_adj", plan->oom_score);
        break;
    case STEP_NICE:
        buf_printf(out, "set nice %d", settings->nice);
        break;
    case STEP_RLIMIT:
        buf_printf(out, "set rlimit %s",
                   spec_rlimit_names[settings->rlimits[progress->item]->resource]);
        break;
    case STEP_GROUPS:
    case STEP_GROUP:
    case STEP_USER:
        if (identity->uid == (uid_t)-1)
            buf_printf(out, "change to group %u", identity->gid);
        else if (identity->name)
            buf_printf(out, "change to user %s, group %u", identity->name, identity->gid);
        else
            buf_printf(out, "change to user %u, group %u", identity->uid, identity->gid);
        break;
    case STEP_DIRECTORY:
        buf_printf(out, "enter the directory %s", settings->directory);
        break;
    case STEP_EXEC:
    case STEP_INTERPRETER:
        add_exec_step(plan, progress, out);
        break;
    }
}

void plan_explain(const struct plan *plan, const struct progress *progress, struct buf *out)
{
    if (plan->error)
        *plan->error = progress->error;
    buf_puts(out, "cannot ");
    add_step(plan, progress, out);
    buf_printf(out, ": %s", strerror(progress->error));
    if (progress->step == STEP_INTERPRETER)
        buf_puts(out, " (the file exists, but not the interpreter or loader that it names; a #! "
                      "line must not end in CRLF)");
    else if (progress->error == ENOEXEC)
        buf_puts(out, " (a script needs a #! line)");
}
