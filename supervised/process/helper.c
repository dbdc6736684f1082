#include "process/helper.h"

#include "process/runner.h"

#include <errno.h>
#include <string.h>

struct helper {
    struct task task;
    struct runner *runner;
    helper_exit_fn *exited; /* nullptr once cancelled */
    void *context;
    int error;
    LIST_ENTRY(helper) link;
};

static void on_exited(struct task *task, const struct proc_exit *exit)
{
    struct helper *helper = CONTAINER_OF(task, struct helper, task);
    struct helper gone = *helper;

    kill(-task->pid, SIGKILL);
    LIST_REMOVE(helper, link);
    free(helper);
    if (gone.exited)
        gone.exited(gone.context, exit, gone.error);
}

int helper_start(struct proc *proc, const struct helper_request *request, struct helper **out,
                 struct buf *why)
{
    static const struct task_hooks hooks = { .exited = on_exited };
    struct helper *helper = malloc(sizeof *helper);
    struct plan *plan;

    if (!helper)
        return buf_fail(why, -ENOMEM, "cannot create a process: %s", strerror(ENOMEM));
    *helper = (struct helper){ .task.hooks = &hooks,
                               .runner = proc->runner,
                               .exited = request->exited,
                               .context = request->context };
    int result = world_plan_helper(proc, request->command, request->output_fd, &plan, why);
    if (result == 0) {
        plan->error = &helper->error;
        result = runner_spawn(proc->runner, &helper->task, plan, why);
    }
    if (result < 0) {
        free(helper);
        return result;
    }
    LIST_INSERT_HEAD(&proc->runner->helpers, helper, link);
    *out = helper;
    return 0;
}

void helper_kill(struct helper *helper)
{
    /* It may not have made its process group yet. */
    kill(helper->task.pid, SIGKILL);
    kill(-helper->task.pid, SIGKILL);
}

void helper_cancel(struct helper *helper)
{
    helper->exited = nullptr;
    helper_kill(helper);
}

void helper_free_all(struct runner *runner)
{
    struct helper *next;

    for (struct helper *helper = LIST_FIRST(&runner->helpers); helper; helper = next) {
        next = LIST_NEXT(helper, link);
        runner_disown(runner, &helper->task);
        free(helper);
    }
    LIST_INIT(&runner->helpers);
}
