/* What the files of this folder share. All of it belongs to the loop's thread, but for a sink's
 * `file` and the tasks that the pool holds.
 *
 *     source -> pipe -> format -> sink -> pool -> file
 *                    -> recent -> followers                                                      */
#pragma once

#include "output/file.h"
#include "output/output.h"
#include "output/pool.h"
#include "output/recent.h"
#include "output/spares.h"

#include <uthash.h>

TAILQ_HEAD(pipes, pipe);

/* A destination, with all that is on its way there. */
struct sink {
    struct output *output;
    UT_hash_handle by_path;
    UT_hash_handle by_identity;
    struct file_identity {
        uint64_t device, inode;
    } identity; /* as it is listed by; no inode if it is not */
    LIST_ENTRY(sink) of_all;
    STAILQ_ENTRY(sink) of_unsent;
    struct tasks unsent; /* not yet with the pool */
    struct lane lane;
    struct file file;
    struct job *closing; /* made in advance, so that closing cannot fail */

    struct pipes waiting; /* for room */
    size_t writers;
    SLIST_HEAD(, wish) wishes; /* the different rules that they ask for */
    size_t queued;             /* memory that its tasks hold */
    size_t bytes;              /* the output among that */
    size_t read_size;
    const struct author *unfinished; /* who wrote last, if that was no whole line */

    uint64_t lost; /* since the last write that worked */
    const char *last_upkeep;
    enum { SINK_UNOPENED, SINK_OPENING, SINK_OPEN } state;

    /* For the last flush. */
    uint64_t seen_written;
    nsec_t seen_at;
    bool given_up;

    char name[];
};

struct source {
    struct output *output;
    const char *name; /* nullptr once freed, while its pipes last */
    struct spec *spec;
    struct spec *attached; /* the spec that the sinks were joined by, or nullptr */
    struct author *author; /* nullptr until it writes */
    struct pipe *pipes;    /* newest first */
    struct sink *sinks[CHANNELS];
    enum log_format formats[CHANNELS];
    bool merged; /* stderr goes where stdout goes, as one writer with it */
};

struct output {
    struct ev_loop *loop;
    struct pool *pool;
    struct recent recent;
    struct spares spares;
    ev_prepare flush;

    struct sink *inherited[CHANNELS]; /* one and the same if they lead to one place */
    struct sink *files;               /* by path */
    struct sink *identities; /* the sinks that can be joined, by the file that each has open */
    LIST_HEAD(, sink) sinks;
    STAILQ_HEAD(, sink) unsent;
    size_t unsent_weight;
    nsec_t sent_at;
    ev_timer linger;
    size_t queued;
    size_t overdue_opens;

    struct pipes watched;
    struct pipes backlog; /* readable, and put off to a later turn of the loop */
    ev_timer next_turn;
    size_t turn_work;
    struct buf input;
    struct buf formatted;

    struct author *daemon; /* of its own messages */
    uint64_t dropped_messages;

    output_failure_fn *failed;
    void *failed_context;

    ev_timer draining;
    bool losses_reported;
    void (*drained)(void *context);
    void *drained_context;
};

/* ---- sink.c ---- */

/* Makes the pool and the sinks of stdout and stderr. False without memory. */
bool sinks_init(struct output *output);

/* Hands what has been gathered to the threads. */
void sinks_send(struct output *output);

/* Likewise, but right after the last time it gathers for a moment more: waking a thread costs
 * more than a small write. */
void sinks_send_soon(struct output *output);

/* Frees the sinks. False if a thread is stuck in one, which then stays, as must the output. */
bool sinks_free(struct output *output);

/* Joins the writers of a path, and opens it if need be. An open that takes long goes on in the
 * background. Returns 0, or -errno with the cause in `why`. */
int sink_join_path(struct output *output, const struct settings *settings, const char *path,
                   struct sink **joined, struct buf *why);
struct sink *sink_join(struct sink *sink);

/* Takes the settings that the writer joined with. */
void sink_leave(struct sink *sink, const struct settings *settings);

/* Whether its writers should wait. It takes more nonetheless. */
bool sink_full(const struct sink *sink);

/* Queues the bytes, and leaves the buffer empty and perhaps with other memory. */
void sink_write(struct sink *sink, struct author *author, struct buf *bytes);

void sink_reopen(struct sink *sink);

/* Says how much has been lost since the last write that worked, if anything. */
void sink_report_loss(struct sink *sink);

/* ---- twins.c ---- */

/* Another sink that leads to the same file; or nullptr, and then this one is noted. */
struct sink *twins_find(struct sink *sink);

/* Lists the sink by the file that it has open now, which a rotation changes. */
void twins_note(struct sink *sink);
void twins_forget(struct sink *sink);

/* ---- pipe.c ---- */

void pipes_init(struct output *output);

/* Lets the pipes that wait for this sink go on. */
void pipes_resume(struct sink *sink);

/* Calls `visit`, which may close that pipe, for each pipe. */
void pipes_visit(struct output *output, void (*visit)(struct pipe *pipe, void *context),
                 void *context);

/* Gives the source a new pipe. Returns its end for writing, or -errno. */
int pipe_open(struct source *source, enum channel channel, uint64_t epoch);

struct source *pipe_source(const struct pipe *pipe);
struct sink *pipe_sink(const struct pipe *pipe); /* or nullptr */
bool pipe_outlived_run(const struct pipe *pipe);

/* Takes in all that the pipe holds now, whether or not there is room for it, and closes it. */
void pipe_finish(struct pipe *pipe);

/* Takes in all that the pipes of the last run hold now. Those that a descendant has go on. */
void pipes_end_run(struct source *source);

/* ---- source.c ---- */

/* Frees a source that has been given up, once its last pipe is closed. */
void source_collect(struct source *source);

/* An open that was too slow to wait for has failed: tells the owners of the runs that need it. */
void sources_fail(struct sink *sink, const char *why);
