/* The last lines of each child, and those who read or follow them. No system calls.
 *
 * Each child has a share of its own, and each follower a queue of its own, so nobody's lines are
 * pushed out by another's and nobody waits. */
#pragma once

#include "output/author.h"

struct follower;

struct recent {
    struct records records; /* of all authors, oldest first */
    size_t authors;
    uint64_t end; /* the offset of the next line to come */
    LIST_HEAD(, follower) live;
    size_t followers[2]; /* the others, and the viewers */
};

void recent_init(struct recent *recent);

/* Keeps the end of a passage, and gives all of it to those who follow its author. */
void recent_add(struct recent *recent, const struct passage *passage);

/* Drops an author's lines, and keeps no later ones. */
void recent_forget(struct recent *recent, struct author *author);

struct selection {
    const char *name;      /* this node and all below it, now or later; "/" for all */
    bool single;           /* it is a child, so only `author` has lines to look through */
    struct author *author; /* or nullptr */
    uint64_t lines;        /* how many of the lines so far */
    bool resumes;          /* only those at `from` or later, after a gap if some are gone */
    uint64_t from;
    bool viewer; /* viewers share room of their own, so they take none from the others */
    /* Called when there is more after FOLLOW_WAIT; it must not free a follower. nullptr to end
     * after the lines so far. */
    void (*wake)(void *context);
    void *context;
};

/* nullptr without memory. */
struct follower *follower_new(struct recent *recent, const struct selection *selection);
void follower_free(struct follower *follower);

enum follow_step { FOLLOW_LINE, FOLLOW_GAP, FOLLOW_WAIT, FOLLOW_END };

/* Takes the next line, without its newline and valid until the next call of any function here; or
 * the count of lines that this follower was too slow for, which is 0 where it is not known. */
enum follow_step follower_next(struct follower *follower, struct passage *line, uint64_t *missed);
