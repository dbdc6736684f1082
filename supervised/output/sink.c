#include "log.h"
#include "output/job.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    SMALL_WRITE = 16 << 10, /* is copied; a larger one takes its buffer along */
    BATCH = 256 << 10,
    ROOM = 1280 << 10,
    TIGHT_ROOM = 16 << 10, /* once all sinks together hold ALL_ROOM */
    ALL_ROOM = 32 << 20,
};

/* How long a start waits to learn whether its file can be opened: once at length, and hardly at all
 * while that open still hangs. */
constexpr nsec_t OPEN_PATIENCE = 40 * MSEC;
constexpr nsec_t OPEN_IMPATIENCE = MSEC / 2;

constexpr nsec_t LINGER = MSEC;

struct wish {
    SLIST_ENTRY(wish) link;
    struct file_rules rules;
    size_t writers;
};

static struct job *job_new(enum job_kind kind, size_t inside)
{
    struct job *job = malloc(sizeof *job + inside);

    if (job)
        *job = (struct job){ .task.weight = sizeof *job + inside, .kind = kind };
    return job;
}

static void post(struct sink *sink, struct job *job)
{
    if (STAILQ_EMPTY(&sink->unsent))
        STAILQ_INSERT_TAIL(&sink->output->unsent, sink, of_unsent);
    STAILQ_INSERT_TAIL(&sink->unsent, &job->task, link);
    job->sink = sink;
    sink->queued += job->task.weight;
    sink->output->queued += job->task.weight;
    sink->output->unsent_weight += job->task.weight;
}

void sinks_send(struct output *output)
{
    for (struct sink *sink; (sink = STAILQ_FIRST(&output->unsent));) {
        STAILQ_REMOVE_HEAD(&output->unsent, of_unsent);
        pool_submit(output->pool, &sink->lane, &sink->unsent);
    }
    output->unsent_weight = 0;
    output->sent_at = clock_monotonic();
    ev_timer_stop(output->loop, &output->linger);
}

void sinks_send_soon(struct output *output)
{
    if (output->unsent_weight == 0)
        return;
    if (output->unsent_weight >= BATCH || clock_monotonic() - output->sent_at >= LINGER)
        sinks_send(output);
    else if (!ev_is_active(&output->linger))
        ev_timer_again(output->loop, &output->linger);
}

static void on_lingered(struct ev_loop *, ev_timer *timer, int)
{
    sinks_send(CONTAINER_OF(timer, struct output, linger));
}

static struct sink *sink_new(struct output *output, const char *name)
{
    size_t size = strlen(name) + 1;
    struct sink *sink = calloc(1, sizeof *sink + size);

    if (!sink)
        return nullptr;
    sink->output = output;
    sink->file.fd = -1;
    STAILQ_INIT(&sink->unsent);
    TAILQ_INIT(&sink->waiting);
    memcpy(sink->name, name, size);
    LIST_INSERT_HEAD(&output->sinks, sink, of_all);
    return sink;
}

static void sink_free(struct sink *sink)
{
    LIST_REMOVE(sink, of_all);
    free(sink->closing);
    free(sink);
}

static struct sink *file_sink_new(struct output *output, const char *path)
{
    struct sink *sink = sink_new(output, path);

    if (!sink)
        return nullptr;
    sink->file.path = sink->name;
    sink->closing = job_new(JOB_CLOSE, 0);
    if (sink->closing)
        HASH_ADD_KEYPTR(by_path, output->files, sink->name, strlen(path), sink);
    if (sink->by_path.tbl)
        return sink;
    sink_free(sink);
    return nullptr;
}

struct sink *sink_join(struct sink *sink)
{
    sink->writers++;
    return sink;
}

/* Until all is written the sink stays in the table, so a writer that returns keeps its order. */
static void close_if_unused(struct sink *sink)
{
    if (sink->writers || sink->queued || !sink->closing)
        return;
    sink_report_loss(sink);
    HASH_DELETE(by_path, sink->output->files, sink);
    twins_forget(sink);
    post(sink, sink->closing);
    sink->closing = nullptr;
}

static struct file_rules rules_of(const struct settings *settings)
{
    return (struct file_rules){ settings->log_size, settings->log_keep, settings->log_mode };
}

static struct wish *find_wish(const struct sink *sink, const struct settings *settings)
{
    struct wish *wish;

    SLIST_FOREACH(wish, &sink->wishes, link)
        if (wish->rules.size == settings->log_size && wish->rules.keep == settings->log_keep &&
            wish->rules.mode == settings->log_mode)
            break;
    return wish;
}

/* Where writers differ, the file keeps the most and shows the least. False without memory. */
static bool agree_on_rules(struct sink *sink)
{
    struct job *job = job_new(JOB_RULES, 0);
    const struct wish *wish;

    if (!job)
        return false;
    job->rules.mode = ALLPERMS;
    SLIST_FOREACH(wish, &sink->wishes, link) {
        job->rules.size = MAX(job->rules.size, wish->rules.size);
        job->rules.keep = MAX(job->rules.keep, wish->rules.keep);
        job->rules.mode &= wish->rules.mode;
    }
    post(sink, job);
    return true;
}

static void remove_wish(struct sink *sink, const struct settings *settings)
{
    struct wish *wish = find_wish(sink, settings);

    if (!wish || --wish->writers)
        return;
    SLIST_REMOVE(&sink->wishes, wish, wish, link);
    free(wish);
    if (!SLIST_EMPTY(&sink->wishes))
        agree_on_rules(sink);
}

/* False without memory. */
static bool add_wish(struct sink *sink, const struct settings *settings)
{
    struct wish *wish = find_wish(sink, settings);

    if (wish)
        wish->writers++;
    if (wish || !sink->file.path)
        return true;
    if (!(wish = malloc(sizeof *wish)))
        return false;
    *wish = (struct wish){ .rules = rules_of(settings), .writers = 1 };
    SLIST_INSERT_HEAD(&sink->wishes, wish, link);
    if (agree_on_rules(sink))
        return true;
    remove_wish(sink, settings);
    return false;
}

void sink_leave(struct sink *sink, const struct settings *settings)
{
    sink->writers--;
    remove_wish(sink, settings);
    pipes_resume(sink);
    close_if_unused(sink);
}

static const char *explain(struct buf *out, const struct sink *sink, const struct trouble *trouble)
{
    buf_printf(out, "%s%s: %s", sink->file.path ? "log file " : "", sink->name, trouble->step);
    if (trouble->error)
        buf_printf(out, ": %s", strerror(trouble->error));
    return buf_str(out);
}

static int no_memory(struct buf *why, const char *path)
{
    return buf_fail(why, -ENOMEM, "log file %s: out of memory", path);
}

static int open_sink(struct sink *sink, struct buf *why)
{
    struct output *output = sink->output;
    struct job *job = job_new(JOB_OPEN, 0);

    if (!job)
        return no_memory(why, sink->name);
    post(sink, job);
    sinks_send(output);
    if (!pool_wait(output->pool, &sink->lane,
                   output->overdue_opens ? OPEN_IMPATIENCE : OPEN_PATIENCE)) {
        sink->state = SINK_OPENING;
        job->overdue = true;
        output->overdue_opens++;
        return 0;
    }
    if (job->trouble.step) {
        explain(why, sink, &job->trouble);
        return job->trouble.error ? -job->trouble.error : -EPERM;
    }
    sink->state = SINK_OPEN;
    return 0;
}

int sink_join_path(struct output *output, const struct settings *settings, const char *path,
                   struct sink **joined, struct buf *why)
{
    int inherited = place_inherited(path);
    struct sink *sink;

    if (inherited >= 0) {
        *joined = sink_join(output->inherited[inherited == STDERR_FILENO]);
        return 0;
    }
    HASH_FIND(by_path, output->files, path, strlen(path), sink);
    if (!sink && !(sink = file_sink_new(output, path)))
        return no_memory(why, path);
    if (!add_wish(sink, settings)) {
        close_if_unused(sink);
        return no_memory(why, path);
    }
    sink_join(sink);

    int result = sink->state == SINK_UNOPENED ? open_sink(sink, why) : 0;
    struct sink *twin = result == 0 && sink->writers == 1 ? twins_find(sink) : nullptr;
    if (twin && !add_wish(twin, settings))
        result = no_memory(why, path);
    if (result == 0)
        *joined = twin ? sink_join(twin) : sink;
    if (result < 0 || twin)
        sink_leave(sink, settings);
    return result;
}

void sink_reopen(struct sink *sink)
{
    struct job *job = job_new(JOB_REOPEN, 0);

    sink->last_upkeep = nullptr;
    if (job)
        post(sink, job);
    else
        log_message("log file %s: cannot open it again: out of memory", sink->name);
}

static size_t room(const struct sink *sink)
{
    return sink->output->queued < ALL_ROOM ? ROOM : TIGHT_ROOM;
}

bool sink_full(const struct sink *sink)
{
    return sink->queued >= room(sink);
}

static void note_loss(struct sink *sink, struct author *author, size_t size,
                      const struct trouble *trouble)
{
    bool first = sink->lost == 0;

    sink->lost += size;
    author->lost += size;
    /* Saying so where it happened would only add to the loss. */
    if (first && sink != sink->output->inherited[CHANNEL_ERR]) {
        AUTO_BUF struct buf text = {};

        log_message("%s; output is dropped until it can", explain(&text, sink, trouble));
    }
}

void sink_report_loss(struct sink *sink)
{
    uint64_t lost = sink->lost;

    sink->lost = 0;
    if (lost)
        log_message("%s%s: lost %" PRIu64 " bytes of output", sink->file.path ? "log file " : "",
                    sink->name, lost);
}

/* A job that holds the bytes, after a newline if `apart`. nullptr without memory. */
static struct job *write_job_new(struct output *output, struct buf *bytes, bool apart)
{
    bool copied = apart || bytes->len <= SMALL_WRITE;
    struct job *job = bytes->failed ? nullptr : job_new(JOB_WRITE, copied ? apart + bytes->len : 0);

    if (job && copied) {
        job->inside[0] = '\n';
        memcpy(job->inside + apart, bytes->data, bytes->len);
        job->bytes = (struct buf){ .data = job->inside, .len = apart + bytes->len };
    } else if (job) {
        job->bytes = *bytes;
        job->task.weight += bytes->cap;
        *bytes = spares_take(&output->spares);
    }
    return job;
}

void sink_write(struct sink *sink, struct author *author, struct buf *bytes)
{
    bool apart = sink->unfinished && sink->unfinished != author;
    struct job *job = write_job_new(sink->output, bytes, apart);

    if (job) {
        job->author = author_ref(author);
        author->queued += job->task.weight;
        sink->bytes += job->bytes.len;
        sink->unfinished = job->bytes.data[job->bytes.len - 1] == '\n' ? nullptr : author;
        post(sink, job);
    } else {
        note_loss(sink, author, bytes->len, &(struct trouble){ "cannot write", ENOMEM });
    }
    buf_clear(bytes);
}

static void finish_write(struct sink *sink, struct job *job)
{
    job->author->queued -= job->task.weight;
    sink->bytes -= job->bytes.len;
    if (job->lost)
        note_loss(sink, job->author, job->lost, &job->trouble);
    else
        sink_report_loss(sink);
    if (job->bytes.cap)
        spares_give(&sink->output->spares, &job->bytes);
    author_unref(job->author);
}

static void finish_overdue_open(struct sink *sink, const struct job *job)
{
    AUTO_BUF struct buf why = {};

    sink->output->overdue_opens--;
    sink->state = job->trouble.step ? SINK_UNOPENED : SINK_OPEN;
    if (job->trouble.step)
        sources_fail(sink, explain(&why, sink, &job->trouble));
}

static void on_done(struct task *task)
{
    AUTO_FREE struct job *job = job_of(task);
    struct sink *sink = job->sink;

    if (job->upkeep.step && job->upkeep.step != sink->last_upkeep) {
        AUTO_BUF struct buf text = {};

        sink->last_upkeep = job->upkeep.step;
        log_message("%s; output goes on to the old file", explain(&text, sink, &job->upkeep));
    }
    if (job->kind == JOB_WRITE)
        finish_write(sink, job);
    if (job->overdue)
        finish_overdue_open(sink, job);
    sink->queued -= task->weight;
    sink->output->queued -= task->weight;
    if (job->kind == JOB_CLOSE) {
        sink_free(sink);
        return;
    }
    if (sink->closing && sink->writers)
        twins_note(sink);
    if (sink->queued <= room(sink) / 2)
        pipes_resume(sink);
    close_if_unused(sink);
}

bool sinks_init(struct output *output)
{
    STAILQ_INIT(&output->unsent);
    ev_timer_init(&output->linger, on_lingered, 0, (double)LINGER / SEC);
    output->pool = pool_new(output->loop, jobs_run, on_done);
    for (enum channel channel = CHANNEL_OUT; channel < CHANNELS; channel++) {
        struct sink *sink = sink_new(output, channel_name(channel));

        if (!sink)
            return false;
        file_adopt(&sink->file, STDOUT_FILENO + (int)channel);
        sink->state = SINK_OPEN;

        struct sink *twin = twins_find(sink);
        if (twin)
            sink_free(sink);
        output->inherited[channel] = twin ? twin : sink;
    }
    return output->pool;
}

bool sinks_free(struct output *output)
{
    bool stuck = output->pool && !pool_free(output->pool);

    ev_timer_stop(output->loop, &output->linger);
    HASH_CLEAR(by_path, output->files);
    HASH_CLEAR(by_identity, output->identities);
    for (struct sink *sink = LIST_FIRST(&output->sinks), *next; sink; sink = next) {
        next = LIST_NEXT(sink, of_all);
        if (stuck && sink->queued)
            continue;
        if (sink->file.path)
            file_close(&sink->file);
        sink_free(sink);
    }
    return !stuck;
}
