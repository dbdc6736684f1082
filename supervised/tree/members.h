/* A group's members in order, and which of them bear each mark.
 *
 * A mark is a bit in the node and a bit in its group's map, so the first member with a mark is
 * found without visiting the others, however large the group. */
#pragma once

#include <stdint.h>

struct node;

enum mark {
    /* On its way to a start. A node bears at most one of these four. */
    PAUSED = 1 << 0,  /* in a set that waits for its siblings to stop and for its backoff */
    BACKOFF = 1 << 1, /* waits for a backoff of its own */
    DUE = 1 << 2,     /* joins the queue when the pass in progress is over */
    QUEUED = 1 << 3,  /* starts when its turn comes */

    GATE = 1 << 4,    /* later members wait for it */
    PENDING = 1 << 5, /* its group is not ready without it */
    DOOMED = 1 << 6,  /* its group stops it in its turn; cleared once it is gone */
    ENDING = 1 << 7,  /* stopping or abandoned */
    LEAVING = 1 << 8, /* freed once it is gone */
    STALE = 1 << 9,   /* a roll has yet to replace it */
    VICTIM = 1 << 10, /* must be down, and stay so, until a reload is applied */

    /* These are also on every group above the node concerned. */
    RETIRING = 1 << 11,  /* a victim that is still there */
    DEFERRED = 1 << 12,  /* a reload starts it, once the gates before its groups are open */
    DUE_BELOW = 1 << 13, /* only on the groups above */
    DIRTY = 1 << 14,     /* there may be work to do */
};

enum { MARK_COUNT = 15, PLANNED = PAUSED | BACKOFF | DUE | QUEUED };

struct members {
    struct node **nodes; /* nullptr where one was removed */
    uint64_t (*map)[MARK_COUNT];
    uint32_t used;
    uint32_t holes;
    uint32_t capacity;
    uint32_t marked[MARK_COUNT];
};

/* Appends a node that bears no mark. Returns 0 or -ENOMEM. May renumber the members. */
int members_add(struct members *members, struct node *node);

/* Takes a node out. The others keep their numbers, so a loop over them may go on. */
void members_remove(struct members *members, struct node *node);

/* Orders the members by `rank`, those without one last, and clears the ranks. */
void members_arrange(struct members *members);

void members_free(struct members *members);

void mark(struct node *node, unsigned marks);
void unmark(struct node *node, unsigned marks);

/* Marks a node and every group above it. */
void mark_upward(struct node *node, enum mark one);

/* Whether any member of `group` bears one of the marks. */
bool any_marked(const struct node *group, unsigned marks);

/* The first member numbered `from` or higher, or nullptr. */
struct node *member_from(const struct node *group, uint32_t from);

/* The first such member that bears one of `any` and none of `none`. */
struct node *marked_from(const struct node *group, uint32_t from, unsigned any, unsigned none);

/* The last member that does. */
struct node *last_marked(const struct node *group, unsigned any, unsigned none);

/* In these loops the body may change marks and free the member that it is given. */
#define FOR_EACH_FOUND(member, find)                                                               \
    for (uint32_t from_ = 0; ((member) = (find)) && (from_ = (member)->index + 1);)
#define FOR_EACH_MEMBER(member, group) FOR_EACH_FOUND(member, member_from(group, from_))
#define FOR_EACH_MARKED(member, group, any, none)                                                  \
    FOR_EACH_FOUND(member, marked_from(group, from_, any, none))
