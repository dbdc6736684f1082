/* Stops the processes that a killed daemon left behind, each on the terms in its mark. */
#pragma once

#include "process/mark.h"

#include <ev.h>

struct predecessor {
    struct ev_loop *loop;
    const struct mark *mark;
    void (*done)(void *context);
    void *context;
    struct told *told; /* by session */
    ev_timer timer;
    nsec_t began;
    nsec_t next_notice;
    unsigned round;
};

/* Whether there may be anything to clear. */
bool predecessor_left_any(const struct mark *mark);

/* Calls `done` when none is left, or none that can be ended: at once if there is none. */
void predecessor_clear(struct predecessor *predecessor, struct ev_loop *loop,
                       const struct mark *mark, void (*done)(void *context), void *context);

/* Gives up, with no call of `done`. Returns whether it was still at work. */
bool predecessor_cancel(struct predecessor *predecessor);
