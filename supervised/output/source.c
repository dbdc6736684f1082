/* Joins a child to the sinks that its spec names, and gives each of its runs their pipes. */
#include "log.h"
#include "output/internal.h"

#include <string.h>
#include <unistd.h>

static const struct destination *destination_of(const struct spec *spec, enum channel channel)
{
    static const struct destination inherit = { .kind = DESTINATION_INHERIT };

    if (spec->foreground)
        return &inherit;
    return channel == CHANNEL_OUT ? &spec->settings->out : &spec->settings->err;
}

static enum log_format format_of(const struct spec *spec, const struct destination *destination)
{
    if (destination->kind == DESTINATION_INHERIT)
        return LOG_RAW;
    if (spec->settings->log_format != LOG_DEFAULT)
        return spec->settings->log_format;
    return destination->kind == DESTINATION_CONSOLE ? LOG_NAMED : LOG_RAW;
}

/* `inherit` counts as a writer too, and takes what a pipe from before a reload brings. */
static int join(const struct source *source, enum channel channel, struct sink **sink,
                struct buf *why)
{
    const struct destination *destination = destination_of(source->spec, channel);
    struct output *output = source->output;

    if (destination->kind == DESTINATION_FILE)
        return sink_join_path(output, source->spec->settings, destination->path, sink, why);
    if (destination->kind == DESTINATION_CONSOLE)
        *sink = sink_join(output->inherited[CHANNEL_OUT]);
    if (destination->kind == DESTINATION_INHERIT)
        *sink = sink_join(output->inherited[channel]);
    return 0;
}

static void leave(struct sink *sinks[CHANNELS], const struct spec *spec)
{
    for (enum channel channel = CHANNEL_OUT; channel < CHANNELS; channel++) {
        if (sinks[channel])
            sink_leave(sinks[channel], spec->settings);
        sinks[channel] = nullptr;
    }
}

static void detach(struct source *source)
{
    if (source->attached) {
        leave(source->sinks, source->attached);
        spec_unref(source->attached);
    }
    source->attached = nullptr;
}

/* Changes nothing on a failure. */
static int attach(struct source *source, struct buf *why)
{
    struct sink *sinks[CHANNELS] = { nullptr };

    for (enum channel channel = CHANNEL_OUT; channel < CHANNELS; channel++) {
        int result = join(source, channel, &sinks[channel], why);

        if (result < 0) {
            leave(sinks, source->spec);
            return result;
        }
    }
    detach(source);
    for (enum channel channel = CHANNEL_OUT; channel < CHANNELS; channel++) {
        source->sinks[channel] = sinks[channel];
        source->formats[channel] = format_of(source->spec, destination_of(source->spec, channel));
    }
    source->merged = destination_of(source->spec, CHANNEL_ERR)->kind == DESTINATION_STDOUT;
    source->attached = spec_ref(source->spec);
    return 0;
}

struct source *source_new(struct output *output, const char *name, struct spec *spec)
{
    struct source *source = malloc(sizeof *source);

    if (source)
        *source = (struct source){ .output = output, .name = name, .spec = spec_ref(spec) };
    return source;
}

void source_collect(struct source *source)
{
    if (source->name || source->pipes)
        return;
    detach(source);
    spec_unref(source->spec);
    author_unref(source->author);
    free(source);
}

void source_free(struct source *source)
{
    pipes_end_run(source);
    /* A pipe that goes on needs the name, which an author keeps a copy of. */
    if (source->pipes && !source->author)
        source->author = author_new(source->name);
    while (source->pipes && !source->author)
        pipe_finish(source->pipes);
    if (source->author)
        recent_forget(&source->output->recent, source->author);
    source->name = nullptr;
    source_collect(source);
}

void source_configure(struct source *source, struct spec *spec)
{
    AUTO_BUF struct buf why = {};

    spec_replace(&source->spec, spec);
    if (!source->pipes)
        detach(source);
    else if (attach(source, &why) < 0)
        log_message("%s: %s; this run's output goes on as before", source->name, buf_str(&why));
}

static bool is_attached(const struct source *source)
{
    for (enum channel channel = CHANNEL_OUT; channel < CHANNELS; channel++)
        if (source->sinks[channel] && source->sinks[channel]->state == SINK_UNOPENED)
            return false;
    return source->attached == source->spec;
}

static int open_channel(struct source *source, enum channel channel, uint64_t epoch, int fds[2])
{
    enum destination_kind kind = destination_of(source->spec, channel)->kind;

    if (kind == DESTINATION_INHERIT) {
        fds[channel] = STDOUT_FILENO + (int)channel;
    } else if (kind == DESTINATION_STDOUT) {
        fds[channel] = fds[CHANNEL_OUT];
    } else if (kind != DESTINATION_NULL) {
        int fd = pipe_open(source, channel, epoch);

        if (fd < 0)
            return fd;
        fds[channel] = fd;
    }
    return 0;
}

int source_open(struct source *source, uint64_t epoch, int fds[2], struct buf *why)
{
    int opened[2] = { -1, -1 };

    pipes_end_run(source);
    int result = is_attached(source) ? 0 : attach(source, why);
    if (result < 0)
        return result;
    for (enum channel channel = CHANNEL_OUT; channel < CHANNELS && result == 0; channel++)
        result = open_channel(source, channel, epoch, opened);
    if (result < 0) {
        source_spawned(source, opened);
        return buf_fail(why, result, "cannot make a pipe for its output: %s", strerror(-result));
    }
    memcpy(fds, opened, sizeof opened);
    return 0;
}

void source_open_aside(struct source *source, uint64_t epoch, int fds[2])
{
    if (source->attached == source->spec)
        open_channel(source, source->merged ? CHANNEL_OUT : CHANNEL_ERR, epoch, fds);
}

void source_spawned(struct source *, const int fds[2])
{
    if (fds[0] > STDERR_FILENO)
        close(fds[0]);
    if (fds[1] > STDERR_FILENO && fds[1] != fds[0])
        close(fds[1]);
}

void source_ended(struct source *source)
{
    pipes_end_run(source);
}

uint64_t source_lost_bytes(const struct source *source)
{
    return source->author ? source->author->lost : 0;
}

struct author *source_author(const struct source *source)
{
    return source->author;
}

struct failure {
    struct sink *sink;
    const char *why;
};

static void fail_if_affected(struct pipe *pipe, void *context)
{
    const struct failure *failure = context;
    const struct source *source = pipe_source(pipe);
    const struct output *output = source->output;

    if (pipe_sink(pipe) == failure->sink && !pipe_outlived_run(pipe) && output->failed)
        output->failed(output->failed_context, source->name, failure->why);
}

void sources_fail(struct sink *sink, const char *why)
{
    pipes_visit(sink->output, fail_if_affected, &(struct failure){ sink, why });
}
