/* Reads the children's pipes, a fair and bounded share in each turn of the loop, as whole lines. */
#include "output/format.h"
#include "output/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    LONGEST_LINE = 64 << 10,
    LARGEST_READ = 64 << 10,
    SMALLEST_READ = 1 << 10,
    TURN_WORK = 128 << 10,   /* bytes that one turn of the loop may produce */
    PLUG_BEYOND = 256 << 10, /* see plug() */
    UTF8_CONTINUATIONS = 3,
};

constexpr double LINE_PATIENCE = 1.0;
constexpr double MEMORY_PATIENCE = 0.1;

/* The start of a line whose end has not come yet. */
struct held {
    ev_timer timer; /* inactive once the line is overdue */
    struct buf text;
};

struct pipe {
    ev_io io; /* its data is the source */
    TAILQ_ENTRY(pipe) link;
    struct pipes *queue; /* the watched, the backlog, or those that wait for a sink */
    struct pipe *older;
    struct held *held;
    uint64_t epoch;
    uint8_t channel;
    bool cut;   /* the last thing passed on was a piece of a line */
    bool ended; /* its run is over */
    bool plugged;
};

struct source *pipe_source(const struct pipe *pipe)
{
    return pipe->io.data;
}

static enum channel route(const struct pipe *pipe)
{
    return pipe_source(pipe)->merged ? CHANNEL_OUT : pipe->channel;
}

struct sink *pipe_sink(const struct pipe *pipe)
{
    return pipe_source(pipe)->sinks[route(pipe)];
}

static void move_to(struct pipe *pipe, struct pipes *queue)
{
    struct output *output = pipe_source(pipe)->output;

    if (pipe->queue == queue)
        return;
    if (pipe->queue)
        TAILQ_REMOVE(pipe->queue, pipe, link);
    pipe->queue = queue;
    if (queue)
        TAILQ_INSERT_TAIL(queue, pipe, link);
    if (queue == &output->watched)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a source always has its output */
        ev_io_start(output->loop, &pipe->io);
    else
        ev_io_stop(output->loop, &pipe->io);
    if (queue == &output->backlog && !ev_is_active(&output->next_turn)) {
        ev_timer_set(&output->next_turn, 0, 0);
        ev_timer_start(output->loop, &output->next_turn);
    }
}

/* Short lines swell when they are formatted, so fewer of them are read at a time. */
static void adapt_read_size(struct sink *sink, size_t read, size_t formatted)
{
    sink->read_size = MAX(SMALLEST_READ, read * TURN_WORK / MAX(formatted, 1));
}

/* Passes on the text, which it uses up. */
static void deliver(struct pipe *pipe, struct buf *text)
{
    struct source *source = pipe_source(pipe);
    struct output *output = source->output;
    struct sink *sink = pipe_sink(pipe);
    enum log_format format = source->formats[route(pipe)];
    /* A piece has been given its newline already, and the line's own would make an empty one. */
    size_t skip = pipe->cut && text->data[0] == '\n';
    struct passage passage = {
        .author = source->author,
        .epoch = pipe->epoch,
        .time = clock_wall(),
        .channel = pipe->channel,
        .text = text->data + skip,
        .size = text->len - skip,
    };

    pipe->cut = text->data[text->len - 1] != '\n';
    output->turn_work += text->len;
    if (passage.size)
        recent_add(&output->recent, &passage);
    if (!sink)
        return;
    if (format == LOG_RAW && sink->writers == 1) {
        sink_write(sink, source->author, text);
    } else if (passage.size && format == LOG_RAW) {
        buf_drop(text, skip);
        if (pipe->cut)
            buf_putc(text, '\n');
        sink_write(sink, source->author, text);
    } else if (passage.size) {
        format_lines(&output->formatted, format, &passage);
        output->turn_work += output->formatted.len;
        if (passage.size >= SMALLEST_READ / 2)
            adapt_read_size(sink, passage.size, output->formatted.len);
        if (output->formatted.failed)
            output->formatted.len = passage.size;
        sink_write(sink, source->author, &output->formatted);
    }
}

static void release_held(struct pipe *pipe)
{
    if (!pipe->held)
        return;
    ev_timer_stop(pipe_source(pipe)->output->loop, &pipe->held->timer);
    buf_free(&pipe->held->text);
    free(pipe->held);
    pipe->held = nullptr;
}

static void flush_held(struct pipe *pipe)
{
    if (pipe->held)
        deliver(pipe, &pipe->held->text);
    release_held(pipe);
}

static void request_turn(struct pipe *pipe);

/* The rest of the line may be in the pipe by now, so a read decides. */
static void on_overdue(struct ev_loop *, ev_timer *timer, int)
{
    struct pipe *pipe = timer->data;

    if (pipe->queue == &pipe_source(pipe)->output->watched)
        request_turn(pipe);
}

/* Adds to the unfinished line. False without memory. */
static bool hold(struct pipe *pipe, const char *text, size_t size)
{
    if (!pipe->held) {
        pipe->held = calloc(1, sizeof *pipe->held);
        if (!pipe->held)
            return false;
        ev_timer_init(&pipe->held->timer, on_overdue, LINE_PATIENCE, 0);
        pipe->held->timer.data = pipe;
        ev_timer_start(pipe_source(pipe)->output->loop, &pipe->held->timer);
    }
    buf_add(&pipe->held->text, text, size);
    return !pipe->held->text.failed;
}

/* Passes on the front of a first line that is too long, and cuts no character in two. */
static void cut_long_line(struct pipe *pipe, struct buf *text)
{
    while (text->len > LONGEST_LINE && !memchr(text->data, '\n', LONGEST_LINE + 1)) {
        AUTO_BUF struct buf piece = {};
        size_t size = LONGEST_LINE;

        while (size > LONGEST_LINE - UTF8_CONTINUATIONS && (text->data[size] & 0xc0) == 0x80)
            size--;
        buf_add(&piece, text->data, size);
        if (piece.failed)
            return;
        deliver(pipe, &piece);
        buf_drop(text, size);
    }
}

/* Passes on the whole lines, and holds the rest. The text has room for what is held. */
static void split(struct pipe *pipe, struct buf *text, size_t held)
{
    const char *fresh = text->data + held;
    size_t fresh_size = text->len - held;

    if (text->len <= LONGEST_LINE && !memchr(fresh, '\n', fresh_size) &&
        hold(pipe, fresh, fresh_size))
        return;
    if (held)
        memcpy(text->data, pipe->held->text.data, held);
    release_held(pipe);
    cut_long_line(pipe, text);

    const char *last = memrchr(text->data, '\n', text->len);
    size_t whole = last ? (size_t)(last - text->data) + 1 : 0;
    if (whole < text->len && hold(pipe, text->data + whole, text->len - whole))
        text->len = whole;
    else
        release_held(pipe);
    if (text->len)
        deliver(pipe, text);
}

/* Fills a new pipe, so that its child waits at its first write. The last words of each run are
 * taken in without regard to room; but for this, a crash loop would pile them up without end before
 * a destination that is stuck. */
static void plug(struct pipe *pipe, int fd)
{
    static const char filler[PIPE_BUF];

    pipe->plugged = fcntl(fd, F_SETPIPE_SZ, sizeof filler) >= 0 &&
                    write(fd, filler, sizeof filler) == sizeof filler;
}

static void unplug(struct pipe *pipe)
{
    char filler[PIPE_BUF];

    if (pipe->plugged && read(pipe->io.fd, filler, sizeof filler) > 0)
        fcntl(pipe->io.fd, F_SETPIPE_SZ, LARGEST_READ);
    pipe->plugged = false;
}

/* Reads once. Returns the count, 0 at the end, or -errno. */
static ssize_t take_in(struct pipe *pipe, size_t most)
{
    struct source *source = pipe_source(pipe);
    struct buf *input = &source->output->input;
    size_t held = pipe->held ? pipe->held->text.len : 0;
    bool silent = !source->author;

    unplug(pipe);
    buf_clear(input);
    /* One size serves lines of any usual length, so that spare buffers need not grow. */
    if (!buf_reserve(input, MAX(held, PIPE_BUF) + LARGEST_READ) ||
        (silent && !(source->author = author_new(source->name))))
        return -ENOMEM;

    ssize_t size = read(pipe->io.fd, input->data + held, MIN(most, LARGEST_READ));
    if (size > 0) {
        input->len = held + (size_t)size;
        split(pipe, input, held);
        return size;
    }
    size = size < 0 ? -errno : 0;
    if (silent) {
        author_unref(source->author);
        source->author = nullptr;
    }
    return size;
}

static void pipe_close(struct pipe *pipe)
{
    struct source *source = pipe_source(pipe);
    struct pipe **link = &source->pipes;

    flush_held(pipe);
    move_to(pipe, nullptr);
    close(pipe->io.fd);
    while (*link != pipe)
        link = &(*link)->older;
    *link = pipe->older;
    free(pipe);
    source_collect(source);
}

/* Returns false if the pipe must be tried again later, for lack of memory. */
static bool take_turn(struct pipe *pipe)
{
    struct sink *sink = pipe_sink(pipe);

    if (sink && sink_full(sink)) {
        move_to(pipe, &sink->waiting);
        return true;
    }
    ssize_t size = take_in(pipe, sink && sink->read_size ? sink->read_size : LARGEST_READ);
    if (size == -ENOMEM)
        return false;
    if (size <= 0 && size != -EAGAIN) {
        pipe_close(pipe);
        return true;
    }
    if (size == -EAGAIN && pipe->held && !ev_is_active(&pipe->held->timer))
        flush_held(pipe);
    /* After a read that brought something, the next one must still be made to decide. */
    bool overdue = pipe->held && !ev_is_active(&pipe->held->timer);
    struct output *output = pipe_source(pipe)->output;
    move_to(pipe, &output->watched);
    if (overdue)
        move_to(pipe, &output->backlog);
    return true;
}

static void request_turn(struct pipe *pipe)
{
    struct output *output = pipe_source(pipe)->output;

    if (output->turn_work >= TURN_WORK || !TAILQ_EMPTY(&output->backlog) || !take_turn(pipe))
        move_to(pipe, &output->backlog);
}

static void on_readable(struct ev_loop *, ev_io *io, int)
{
    request_turn(CONTAINER_OF(io, struct pipe, io));
}

static void on_next_turn(struct ev_loop *loop, ev_timer *timer, int)
{
    struct output *output = CONTAINER_OF(timer, struct output, next_turn);
    bool able = true;

    while (able && output->turn_work < TURN_WORK && !TAILQ_EMPTY(&output->backlog))
        able = take_turn(TAILQ_FIRST(&output->backlog));
    ev_timer_stop(loop, timer);
    ev_timer_set(timer, able ? 0 : MEMORY_PATIENCE, 0);
    if (!TAILQ_EMPTY(&output->backlog))
        ev_timer_start(loop, timer);
}

void pipes_init(struct output *output)
{
    TAILQ_INIT(&output->watched);
    TAILQ_INIT(&output->backlog);
    ev_timer_init(&output->next_turn, on_next_turn, 0, 0);
}

void pipes_resume(struct sink *sink)
{
    while (!TAILQ_EMPTY(&sink->waiting))
        move_to(TAILQ_FIRST(&sink->waiting), &sink->output->backlog);
}

static void visit_queue(struct pipes *queue, void (*visit)(struct pipe *, void *), void *context)
{
    for (struct pipe *pipe = TAILQ_FIRST(queue), *next; pipe; pipe = next) {
        next = TAILQ_NEXT(pipe, link);
        visit(pipe, context);
    }
}

void pipes_visit(struct output *output, void (*visit)(struct pipe *pipe, void *context),
                 void *context)
{
    struct sink *sink;

    LIST_FOREACH(sink, &output->sinks, of_all)
        pipes_resume(sink);
    visit_queue(&output->backlog, visit, context);
    visit_queue(&output->watched, visit, context);
}

int pipe_open(struct source *source, enum channel channel, uint64_t epoch)
{
    const struct identity *user = source->spec->settings->identity;
    struct pipe *pipe = malloc(sizeof *pipe);
    int ends[2];

    if (!pipe || pipe2(ends, O_CLOEXEC) < 0) {
        int error = errno;

        free(pipe);
        return -error;
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    /* Lets the child open /dev/stdout. If we may not, the change of user fails and says why. */
    if (user)
        (void)!fchown(ends[1], user->uid, user->gid);

    *pipe = (struct pipe){ .older = source->pipes, .epoch = epoch, .channel = (uint8_t)channel };
    ev_io_init(&pipe->io, on_readable, ends[0], EV_READ);
    pipe->io.data = source;
    source->pipes = pipe;
    move_to(pipe, &source->output->watched);

    const struct sink *sink = pipe_sink(pipe);
    if (sink && sink_full(sink) && source->author && source->author->queued > PLUG_BEYOND)
        plug(pipe, ends[1]);
    return ends[1];
}

/* Returns false if the pipe has come to its end. A writer that goes on cannot keep us here. */
static bool take_in_all(struct pipe *pipe)
{
    ssize_t size = take_in(pipe, LARGEST_READ);
    int left = 0;

    if (size > 0)
        ioctl(pipe->io.fd, FIONREAD, &left);
    for (ssize_t due = left; size > 0 && due >= 0; due -= size)
        size = take_in(pipe, LARGEST_READ);
    flush_held(pipe);
    return size != 0;
}

void pipe_finish(struct pipe *pipe)
{
    take_in_all(pipe);
    pipe_close(pipe);
}

void pipes_end_run(struct source *source)
{
    for (struct pipe *pipe = source->pipes, *older; pipe && !pipe->ended; pipe = older) {
        older = pipe->older;
        pipe->ended = true;
        if (!take_in_all(pipe))
            pipe_close(pipe);
    }
}

bool pipe_outlived_run(const struct pipe *pipe)
{
    return pipe->ended;
}
