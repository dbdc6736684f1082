/* A tree in a world of make-believe: a clock that moves when told, and processes that are flags. */
#pragma once

#include "tree/tree.h"

/* What the world knows of one node. */
struct fake_node {
    struct node *node;
    nsec_t deadline;
    struct spec *launched; /* a child's process exists while this is set */
    bool asked;            /* to stop */
    bool killed;
    bool lingers;
    bool stubborn; /* fake_settle() does not end it when it is asked or killed */
    void *notes;   /* the observer's */
};

/* Sees what the tree does. Any function may be nullptr. */
struct fake_observer {
    void (*attach)(struct fake_node *node, uint64_t *epoch);
    void (*detach)(struct fake_node *node);
    int (*spawn)(struct fake_node *node); /* 0, or -errno to refuse */
    void (*event)(struct fake_node *node, const struct tree_event *event);
};

struct fake {
    struct tree *tree;
    struct fake_observer observer;
    nsec_t now;
    nsec_t spawn_time; /* how far each spawn moves the clock */
    struct fake_node **nodes;
    size_t count;
    pid_t last_pid;
    int roots; /* that the tree has taken and not released */
    int finishes;
    struct outcome outcome;
};

/* The root spec of a file's text, or the test fails. `command` may be nullptr. */
struct spec *fake_load(const char *text, const char *const *command);

/* Takes over the caller's reference to `root`. `fake` is zeroes but for its observer. */
void fake_start(struct fake *fake, struct spec *root);
void fake_free(struct fake *fake);

/* As tree_reload(), and takes over the reference. */
enum fault fake_reload(struct fake *fake, struct spec *root, tree_change_fn *report, void *context,
                       struct tree_request *request);

static inline struct fake_node *fake_of(const struct node *node)
{
    return node_data(node);
}

/* Ends a child's process with a code, or with a signal if `status` is negative. */
void fake_exit(struct fake_node *child, int status);

/* The node with the earliest deadline, or nullptr. */
struct fake_node *fake_next_deadline(const struct fake *fake);

/* Moves the clock to that node's deadline, if that is ahead, and tells the tree. */
void fake_expire(struct fake *fake, struct fake_node *node);

/* Lets the tree work, programs load and willing children stop, until nothing more happens. */
void fake_settle(struct fake *fake);

/* Lets time pass, settling at each deadline. */
void fake_advance(struct fake *fake, nsec_t duration);

enum state fake_state(const struct node *node);

/* Unlike Check's own assertions, costs nothing while it holds. */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : fake_fail(#condition, __VA_ARGS__))
[[noreturn]] void fake_fail(const char *condition, const char *format, ...) PRINTF_LIKE(2, 3);

/* Put before the message of a failure, such as the seed that leads to it. */
extern char fake_context[64];
