#include "registry/history.h"

#include <string.h>
#include <sys/param.h>

enum { SMALLEST_RING = 16 };

struct history {
    struct history_entry **ring; /* event N is at N % size; nullptr if there was no memory for it */
    size_t size;
    uint64_t first; /* the oldest in the ring */
    uint64_t end;
    uint32_t capacity;
    LIST_HEAD(, history_reader) readers;
};

/* Live events pass through the ring, so it has room even if none is to be retained. */
static size_t largest_size(const struct history *history)
{
    return MAX(history->capacity, (size_t)SMALLEST_RING);
}

static void keep_last(struct history *history, size_t count)
{
    while (history->end - history->first > count)
        free(history->ring[history->first++ % history->size]);
}

/* Without memory the ring stays as it is. */
static void set_size(struct history *history, size_t size)
{
    struct history_entry **ring = calloc(size, sizeof(struct history_entry *));

    if (!ring)
        return;
    keep_last(history, size);
    for (uint64_t seq = history->first; seq < history->end; seq++)
        ring[seq % size] = history->ring[seq % history->size];
    free(history->ring);
    history->ring = ring;
    history->size = size;
}

struct history *history_new(uint32_t capacity)
{
    struct history *history = malloc(sizeof *history);
    struct history_entry **ring = calloc(SMALLEST_RING, sizeof(struct history_entry *));

    if (!history || !ring) {
        free(history);
        free(ring);
        return nullptr;
    }
    *history = (struct history){
        .ring = ring, .size = SMALLEST_RING, .first = 1, .end = 1, .capacity = capacity
    };
    return history;
}

void history_free(struct history *history)
{
    if (!history)
        return;
    keep_last(history, 0);
    free(history->ring);
    free(history);
}

static void wake_readers(struct history *history)
{
    struct history_reader *reader;

    LIST_FOREACH(reader, &history->readers, link)
        reader->wake(reader, reader->next + largest_size(history) / 2 <= history->end);
}

void history_resize(struct history *history, uint32_t capacity)
{
    history->capacity = capacity;
    if (history->size > largest_size(history)) {
        wake_readers(history);
        set_size(history, largest_size(history));
    }
}

static bool is_public(const char *name, const struct tree_event *event)
{
    if (strcmp(name, "/") == 0)
        return event->type == TREE_GAVE_UP;

    switch (event->type) {
    case TREE_STARTED:
    case TREE_RESTARTED:
    case TREE_EXITED:
    case TREE_ABANDONED:
    case TREE_GAVE_UP:
        return true;
    case TREE_READY:
        return event->gated;
    default:
        return false;
    }
}

static struct history_entry *entry_new(const char *name, enum kind kind, uint64_t epoch,
                                       nsec_t time, const struct tree_event *event)
{
    const char *detail = event->detail ? event->detail : "";
    size_t name_size = strlen(name) + 1;
    size_t detail_size = strlen(detail) + 1;
    struct history_entry *entry = malloc(sizeof *entry + name_size + detail_size);

    if (!entry)
        return nullptr;
    *entry = (struct history_entry){
        .time = time,
        .epoch = epoch,
        .duration = event->duration,
        .count = event->type == TREE_GAVE_UP ? event->restarts : event->attempt,
        .pid = event->pid,
        .outcome = event->outcome,
        .type = event->type,
        .kind = kind,
    };
    memcpy(entry->name, name, name_size);
    memcpy(entry->name + name_size, detail, detail_size);
    return entry;
}

void history_append(struct history *history, const char *name, enum kind kind, uint64_t epoch,
                    nsec_t time, const struct tree_event *event)
{
    if (!is_public(name, event))
        return;
    if (history->end - history->first == history->size && history->size < largest_size(history))
        set_size(history, MIN(2 * history->size, largest_size(history)));
    keep_last(history, history->size - 1);
    history->ring[history->end++ % history->size] = entry_new(name, kind, epoch, time, event);
    wake_readers(history);
}

const char *history_detail(const struct history_entry *entry)
{
    return entry->name + strlen(entry->name) + 1;
}

uint64_t history_first(const struct history *history)
{
    return history->end - MIN(history->end - history->first, (uint64_t)history->capacity);
}

uint64_t history_end(const struct history *history)
{
    return history->end;
}

const struct history_entry *history_get(const struct history *history, uint64_t seq)
{
    return seq >= history->first && seq < history->end ? history->ring[seq % history->size]
                                                       : nullptr;
}

uint64_t history_skip(const struct history *history, uint64_t seq)
{
    seq = MAX(seq, history->first);
    while (seq < history->end && !history_get(history, seq))
        seq++;
    return seq;
}

void history_follow(struct history *history, struct history_reader *reader)
{
    LIST_INSERT_HEAD(&history->readers, reader, link);
}

void history_unfollow(struct history_reader *reader)
{
    LIST_REMOVE(reader, link);
}
