/* What a sink asks of its file, on a thread of the pool, and how that went. */
#pragma once

#include "output/internal.h"

enum job_kind { JOB_WRITE, JOB_RULES, JOB_OPEN, JOB_REOPEN, JOB_CLOSE };

struct job {
    struct task task;
    struct sink *sink;
    enum job_kind kind;
    bool overdue;            /* OPEN: nobody waits for it any more */
    struct file_rules rules; /* RULES */
    struct author *author;   /* WRITE */
    struct buf bytes;        /* WRITE: with no capacity if they are `inside` */

    size_t lost;
    struct trouble trouble;
    struct trouble upkeep;
    char inside[];
};

static inline struct job *job_of(struct task *task)
{
    return CONTAINER_OF(task, struct job, task);
}

/* Carries out a sink's jobs, with as few writes as will do. */
pool_run_fn jobs_run;
