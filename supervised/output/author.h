/* What is known of a child once it has written something. Its output may outlast the child, so
 * this is counted, and a silent child has none. */
#pragma once

#include "common/clock.h"

#include <sys/queue.h>

enum channel { CHANNEL_OUT, CHANNEL_ERR, CHANNELS };

TAILQ_HEAD(records, record);

struct author {
    size_t refs;
    size_t queued; /* bytes on their way to a destination */
    uint64_t lost;
    struct records records; /* its recent output, oldest first */
    size_t recent_size;
    uint64_t forgotten; /* all of its lines from this offset on are among those */
    bool gone;          /* the child has been removed, so nobody can ask for its recent output */
    char name[];
};

/* Lines that one read brought. The last has no newline if it is only a piece of a line. */
struct passage {
    struct author *author;
    uint64_t epoch;
    nsec_t time;
    enum channel channel;
    const char *text;
    size_t size;
    uint64_t offset; /* among all output so far; set by output/recent.h */
};

/* nullptr without memory. */
struct author *author_new(const char *name);
struct author *author_ref(struct author *author);
void author_unref(struct author *author);

const char *channel_name(enum channel channel);
