#include "output/job.h"

#include <sys/param.h>

enum { MAX_PARTS = 128 };

/* Writes the jobs from `first` up to the next of another kind. Returns the first that is left. */
static struct task *write_jobs(struct file *file, struct task *first)
{
    struct iovec parts[MAX_PARTS];
    struct trouble loss = {};
    struct task *end = first;
    int count = 0;

    for (; end && job_of(end)->kind == JOB_WRITE && count < MAX_PARTS; end = STAILQ_NEXT(end, link))
        parts[count++] = (struct iovec){ job_of(end)->bytes.data, job_of(end)->bytes.len };

    size_t written = file_write(file, parts, count, &loss, &job_of(first)->upkeep);
    for (struct task *task = first; task != end; task = STAILQ_NEXT(task, link)) {
        struct job *job = job_of(task);
        size_t own = MIN(written, job->bytes.len);

        written -= own;
        job->lost = job->bytes.len - own;
        job->trouble = loss;
    }
    return end;
}

void jobs_run(struct lane *lane, struct tasks *tasks)
{
    struct file *file = &CONTAINER_OF(lane, struct sink, lane)->file;

    for (struct task *task = STAILQ_FIRST(tasks); task;) {
        struct job *job = job_of(task);

        switch (job->kind) {
        case JOB_WRITE:
            task = write_jobs(file, task);
            continue;
        case JOB_RULES:
            file->rules = job->rules;
            break;
        case JOB_OPEN:
            file_open(file, &job->trouble);
            break;
        case JOB_REOPEN:
            file_open(file, &job->upkeep);
            break;
        case JOB_CLOSE:
            file_close(file);
            break;
        }
        task = STAILQ_NEXT(task, link);
    }
}
