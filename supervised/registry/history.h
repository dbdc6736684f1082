/* The latest events, numbered from 1, which subscribers read at their own pace. */
#pragma once

#include "tree/tree.h"

struct history;

/* Keeps the last `capacity` events, and grows only as they come. nullptr without memory. */
struct history *history_new(uint32_t capacity);
void history_free(struct history *history);
void history_resize(struct history *history, uint32_t capacity);

/* Adds the event, if it is one that clients are told. Without memory it still takes a number, so
 * that readers see a gap. `time` is by the wall clock. */
void history_append(struct history *history, const char *name, enum kind kind, uint64_t epoch,
                    nsec_t time, const struct tree_event *event);

struct history_entry {
    nsec_t time;
    uint64_t epoch;
    nsec_t duration;
    uint32_t count; /* the attempt; for GAVE_UP, the restarts */
    pid_t pid;
    struct outcome outcome;
    enum tree_event_type type;
    enum kind kind;
    char name[]; /* and after its NUL the detail */
};

/* Empty when there is none. */
const char *history_detail(const struct history_entry *entry);

/* The number of the oldest event that is retained, and the one that the next event will get. */
uint64_t history_first(const struct history *history);
uint64_t history_end(const struct history *history);

/* nullptr if that event is gone. The entry is valid until the next change. */
const struct history_entry *history_get(const struct history *history, uint64_t seq);

/* The first number from `seq` on that is not gone. */
uint64_t history_skip(const struct history *history, uint64_t seq);

struct history_reader {
    uint64_t next; /* the event that it will read next */
    /* An event was added. With `urgent`, what it has not read is about to be overwritten. */
    void (*wake)(struct history_reader *reader, bool urgent);
    LIST_ENTRY(history_reader) link;
};

void history_follow(struct history *history, struct history_reader *reader);
void history_unfollow(struct history_reader *reader);
