#include "output/recent.h"

#include "spec/spec.h"

#include <string.h>
#include <sys/param.h>

/* Bytes that all may keep together, and the most and the least that one of them may. */
struct budget {
    size_t total;
    size_t most;
    size_t least;
};

static const struct budget authors_budget = { 8 << 20, 32 << 10, 2 << 10 };
static const struct budget followers_budget = { 32 << 20, 8 << 20, 64 << 10 };
static const struct budget viewers_budget = { 4 << 20, 1 << 20, 32 << 10 };

struct record {
    TAILQ_ENTRY(record) of_all;
    TAILQ_ENTRY(record) of_author;
    struct passage passage;
    uint32_t refs;
    uint32_t lines; /* 0 until somebody needs them counted */
    char text[];
};

struct entry {
    STAILQ_ENTRY(entry) link;
    struct record *record;
};

struct follower {
    struct recent *recent;
    LIST_ENTRY(follower) link;
    STAILQ_HEAD(, entry) queue;
    size_t queued;
    size_t offset;  /* how much of the first record has been taken, */
    uint32_t taken; /* and how many lines that is */
    uint64_t missed;
    bool missed_uncounted;
    bool viewer;
    void (*wake)(void *context);
    void *context;
    char name[]; /* empty for the root */
};

static size_t share(const struct budget *budget, size_t among)
{
    return MAX(MIN(budget->total / MAX(among, 1), budget->most), budget->least);
}

static uint32_t count_lines(const struct passage *passage)
{
    const char *last = passage->text + passage->size - 1;
    uint32_t lines = 1;

    for (const char *at = passage->text; (at = memchr(at, '\n', (size_t)(last - at))); at++)
        lines++;
    return lines;
}

static struct record *record_new(const struct recent *recent, const struct passage *passage,
                                 size_t skip)
{
    size_t size = passage->size - skip;
    struct record *record = malloc(sizeof *record + size);

    if (!record)
        return nullptr;
    *record = (struct record){ .passage = *passage, .refs = 1 };
    record->passage.text = memcpy(record->text, passage->text + skip, size);
    record->passage.size = size;
    record->passage.offset = recent->end + skip;
    author_ref(passage->author);
    return record;
}

static void record_unref(struct record *record)
{
    if (--record->refs)
        return;
    author_unref(record->passage.author);
    free(record);
}

static size_t weight(const struct record *record)
{
    return sizeof *record + record->passage.size;
}

static uint32_t lines_of(struct record *record)
{
    if (!record->lines)
        record->lines = count_lines(&record->passage);
    return record->lines;
}

static bool follows(const struct follower *follower, const struct author *author)
{
    return spec_name_is_within(author->name, follower->name);
}

static struct entry *entry_new(struct follower *follower, struct record *record)
{
    struct entry *entry = malloc(sizeof *entry);

    if (entry) {
        entry->record = record;
        record->refs++;
        follower->queued += weight(record);
    }
    return entry;
}

static struct record *first_record(const struct follower *follower)
{
    return STAILQ_EMPTY(&follower->queue) ? nullptr : STAILQ_FIRST(&follower->queue)->record;
}

static void pop(struct follower *follower)
{
    struct entry *entry = STAILQ_FIRST(&follower->queue);

    STAILQ_REMOVE_HEAD(&follower->queue, link);
    follower->queued -= weight(entry->record);
    follower->offset = 0;
    follower->taken = 0;
    record_unref(entry->record);
    free(entry);
}

static size_t room_of(const struct follower *follower)
{
    return share(follower->viewer ? &viewers_budget : &followers_budget,
                 follower->recent->followers[follower->viewer]);
}

/* Gives up the oldest records for as long as the rest is `room` or more. */
static void shed(struct follower *follower, size_t room)
{
    for (struct record *first; (first = first_record(follower));) {
        if (follower->queued - weight(first) < room)
            break;
        follower->missed += lines_of(first) - follower->taken;
        pop(follower);
    }
}

static void offer(struct follower *follower, struct record *record, const struct passage *passage)
{
    struct entry *entry = record ? entry_new(follower, record) : nullptr;

    if (entry) {
        STAILQ_INSERT_TAIL(&follower->queue, entry, link);
        shed(follower, room_of(follower));
    } else {
        shed(follower, 0);
        follower->missed += count_lines(passage);
    }
    follower->wake(follower->context);
}

/* The first `size` bytes of the passage, which is at `offset`, are not kept. */
static void note_forgotten(const struct passage *passage, uint64_t offset, size_t size)
{
    const char *newline = memrchr(passage->text, '\n', size - 1);
    size_t last_line = newline ? (size_t)(newline - passage->text) + 1 : 0;

    passage->author->forgotten = MAX(passage->author->forgotten, offset + last_line + 1);
}

static void drop_oldest(struct recent *recent, struct author *author)
{
    struct record *record = TAILQ_FIRST(&author->records);

    note_forgotten(&record->passage, record->passage.offset, record->passage.size);
    TAILQ_REMOVE(&author->records, record, of_author);
    TAILQ_REMOVE(&recent->records, record, of_all);
    author->recent_size -= weight(record);
    recent->authors -= author->recent_size == 0;
    record_unref(record);
}

static void keep(struct recent *recent, struct record *record, size_t room)
{
    struct author *author = record->passage.author;

    recent->authors += author->recent_size == 0;
    author->recent_size += weight(record);
    TAILQ_INSERT_TAIL(&author->records, record, of_author);
    TAILQ_INSERT_TAIL(&recent->records, record, of_all);
    while (author->recent_size - weight(TAILQ_FIRST(&author->records)) >= room)
        drop_oldest(recent, author);
}

/* Where the shortest tail of whole lines starts that has `size` bytes or more. */
static size_t tail_start(const struct passage *passage, size_t size)
{
    const char *newline =
        passage->size > size ? memrchr(passage->text, '\n', passage->size - size) : nullptr;

    return newline ? (size_t)(newline - passage->text) + 1 : 0;
}

void recent_init(struct recent *recent)
{
    *recent = (struct recent){};
    TAILQ_INIT(&recent->records);
}

void recent_add(struct recent *recent, const struct passage *passage)
{
    size_t room = share(&authors_budget, recent->authors);
    size_t skip = tail_start(passage, room);
    struct record *record = nullptr;
    struct follower *follower;

    LIST_FOREACH(follower, &recent->live, link) {
        if (!follows(follower, passage->author))
            continue;
        if (!record)
            record = record_new(recent, passage, 0);
        offer(follower, record, passage);
    }
    if (record && (skip || passage->author->gone)) {
        record_unref(record);
        record = nullptr;
    }
    if (!record && !passage->author->gone)
        record = record_new(recent, passage, skip);
    if (record)
        keep(recent, record, room);
    if (skip || !record)
        note_forgotten(passage, recent->end, record ? skip : passage->size);
    recent->end += passage->size;
}

void recent_forget(struct recent *recent, struct author *author)
{
    author->gone = true;
    while (author->recent_size)
        drop_oldest(recent, author);
}

static void take_line(struct follower *follower, struct passage *line)
{
    *line = first_record(follower)->passage;
    line->text += follower->offset;
    line->size -= follower->offset;
    line->offset += follower->offset;

    const char *newline = memchr(line->text, '\n', line->size);
    if (newline)
        line->size = (size_t)(newline - line->text);
    follower->offset += line->size + 1;
    follower->taken++;
}

/* Queues the last lines of the selection. False without memory. */
static bool recall(struct follower *follower, const struct selection *selection)
{
    struct record *record = TAILQ_LAST(&follower->recent->records, records);
    struct passage skipped;
    uint64_t lines = 0;

    if (selection->single)
        record = selection->author ? TAILQ_LAST(&selection->author->records, records) : nullptr;
    while (record && lines < selection->lines &&
           record->passage.offset + record->passage.size > selection->from) {
        if (follows(follower, record->passage.author)) {
            struct entry *entry = entry_new(follower, record);

            if (!entry)
                return false;
            STAILQ_INSERT_HEAD(&follower->queue, entry, link);
            lines += lines_of(record);
            follower->missed_uncounted |=
                selection->resumes && record->passage.author->forgotten > selection->from;
        }
        record = selection->single ? TAILQ_PREV(record, records, of_author)
                                   : TAILQ_PREV(record, records, of_all);
    }
    for (; lines > selection->lines; lines--)
        take_line(follower, &skipped);
    record = first_record(follower);
    while (record && follower->offset < record->passage.size &&
           record->passage.offset + follower->offset < selection->from)
        take_line(follower, &skipped);
    shed(follower, room_of(follower));
    return true;
}

struct follower *follower_new(struct recent *recent, const struct selection *selection)
{
    size_t name_size = strcmp(selection->name, "/") == 0 ? 0 : strlen(selection->name);
    struct follower *follower = calloc(1, sizeof *follower + name_size + 1);

    if (!follower)
        return nullptr;
    follower->recent = recent;
    follower->wake = selection->wake;
    follower->context = selection->context;
    memcpy(follower->name, selection->name, name_size);
    STAILQ_INIT(&follower->queue);
    follower->viewer = selection->viewer;
    recent->followers[follower->viewer]++;
    if (follower->wake)
        LIST_INSERT_HEAD(&recent->live, follower, link);
    if (recall(follower, selection))
        return follower;
    follower_free(follower);
    return nullptr;
}

void follower_free(struct follower *follower)
{
    while (first_record(follower))
        pop(follower);
    if (follower->wake)
        LIST_REMOVE(follower, link);
    follower->recent->followers[follower->viewer]--;
    free(follower);
}

enum follow_step follower_next(struct follower *follower, struct passage *line, uint64_t *missed)
{
    const struct record *first = first_record(follower);

    if (follower->missed || follower->missed_uncounted) {
        *missed = follower->missed_uncounted ? 0 : follower->missed;
        follower->missed_uncounted = false;
        follower->missed = 0;
        return FOLLOW_GAP;
    }
    if (first && follower->offset >= first->passage.size)
        pop(follower);
    if (!first_record(follower))
        return follower->wake ? FOLLOW_WAIT : FOLLOW_END;
    take_line(follower, line);
    return FOLLOW_LINE;
}
