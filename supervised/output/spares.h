/* The big buffers that a flood passes around. They are kept while it lasts, as fresh memory costs
 * a page fault for each page, and freed soon after. */
#pragma once

#include "common/buf.h"

#include <ev.h>

enum { MAX_SPARES = 24 };

struct spares {
    struct ev_loop *loop;
    ev_timer expiry;
    bool used; /* since the timer last fired */
    size_t count;
    struct buf bufs[MAX_SPARES];
};

void spares_init(struct spares *spares, struct ev_loop *loop);

/* An empty buffer, with memory if there is some to spare. */
struct buf spares_take(struct spares *spares);

/* Takes the buffer's memory, if it has any, and leaves it all zeroes. */
void spares_give(struct spares *spares, struct buf *buf);

void spares_clear(struct spares *spares);
