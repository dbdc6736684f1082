/* One request, as a method sees it: its params, and the way to its answer. */
#pragma once

#include "common/buf.h"
#include "common/fault.h"

#include <jansson.h>
#include <stdint.h>
#include <sys/queue.h>

struct call {
    struct daemon *daemon;
    /* An object, checked against the method's row. No part of it outlives the method. */
    json_t *params;

    struct connection *connection;
    struct batch *batch; /* or nullptr */
    json_t *id;          /* nullptr for a notification, whose answer is dropped */
};

/* A method returns a fault with its cause in `why`; or FAULT_NONE once it has answered the call,
 * deferred it or opened a subscription. */
typedef enum fault method_fn(struct call *call, struct buf *why);

/* A param, or nullptr or `absent` if it was not given. Integers are never negative. */
const char *call_string(const struct call *call, const char *name);
uint64_t call_integer(const struct call *call, const char *name, uint64_t absent);
bool call_bool(const struct call *call, const char *name, bool absent);

/* Sets `index` to that of a string param among `keywords`, which end in nullptr, if it was given.
 */
enum fault call_keyword(const struct call *call, const char *name, const char *const *keywords,
                        int *index, struct buf *why);

/* Answers with `result`, which it takes over; nullptr stands for a failed allocation. */
void call_answer(struct call *call, json_t *result);

/* Answers with a result that is JSON text already. */
void call_answer_text(struct call *call, const char *text, size_t size);

/* Answers with an error. `node`, unless nullptr, is the one that it is about. */
void call_fail(struct call *call, enum fault fault, const char *message, const char *node);

/* Adds the usual cause to `why` and returns FAULT_LIMIT. */
enum fault call_no_memory(struct buf *why);

/* A call that is answered later. It is the first member of a block from malloc(). */
struct pending {
    struct call call;
    /* The client has gone, or the daemon is closing: withdraw from whatever would answer. */
    void (*cancel)(struct pending *pending);
    LIST_ENTRY(pending) link;
};

/* Returns a zeroed block of `size` bytes that starts with a `struct pending` and takes the place
 * of `call`; or nullptr, for FAULT_LIMIT, with the cause in `why`. */
void *pending_new(struct call *call, size_t size, void (*cancel)(struct pending *),
                  struct buf *why);

/* Frees the block, after its call has been answered or before its method returns a fault. */
void pending_free(struct pending *pending);
