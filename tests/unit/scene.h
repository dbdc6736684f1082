/* Short words for telling a story about one fake tree.
 *
 * In a file's text, `{name}` stands for a child section with a command. Every action lets the tree
 * settle. What the tree does is noted as "start a, stop b", for expect() to compare. */
#pragma once

#include "tests/unit/fake.h"
#include "tests/unit/unit.h"

extern struct fake scene;

/* Refuses the spawns of this child while it is set. */
extern const char *scene_unspawnable;

struct answer {
    struct tree_request request;
    int count;
    enum fault fault;
    char message[256];
};

typedef enum fault verb_fn(struct node *node, struct tree_request *request, struct buf *why);

/* Makes the test case clean up after each story. */
void scene_prepare(TCase *tests);

struct spec *load(const char *text);
void boot(const char *text);
void boot_spec(struct spec *root);

/* Boots, and forgets what that did. */
void given(const char *text);

struct node *node(const char *name);
struct node_status status(const char *name);
const char *detail(const char *name);

void crash(const char *name);
void exits(const char *name, int code);
void ready(const char *name);
void wait_for(nsec_t duration);

/* The child stays when it is asked to stop or killed, until exits() or crash(). */
void stubborn(const char *name);

/* A refusal counts as an answer. */
struct answer *ask(verb_fn *verb, const char *name);
struct answer *add(const char *name, const char *keys_json);
struct answer *scale(const char *name, uint32_t instances);

/* Notes each reported change too, as "removed a", before what the tree then does. */
struct answer *reload(const char *text);
void dry_run(const char *text);

/* What has been noted since the last call. */
const char *noted(void);

#define expect(text) ck_assert_str_eq(noted(), text)
#define expect_state(name, text) ck_assert_str_eq(tree_state_name(status(name).state), text)
#define expect_detail(name, text) ck_assert_str_eq(detail(name), text)
#define expect_waiting(answer) ck_assert_int_eq((answer)->count, 0)
#define expect_answer(asked, expected)                                                             \
    do {                                                                                           \
        const struct answer *got = (asked);                                                        \
        ck_assert_int_eq(got->count, 1);                                                           \
        ck_assert_msg(got->fault == (expected), "answered %d: %s", got->fault, got->message);      \
    } while (0)
