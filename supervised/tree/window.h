/* A group's restart decisions of late. All zeroes is an empty window. */
#pragma once

#include "common/buf.h"
#include "spec/spec.h"

struct window_entry {
    nsec_t time;
    uint32_t count;
};

struct window {
    struct buf older; /* entries, oldest first, from number `first` on */
    size_t first;
    struct window_entry newest; /* apart, so that a decision counts even without memory */
    uint32_t total;
};

/* How many decisions lie within the group's `window` before `now`. */
uint32_t window_count(struct window *window, const struct spec *group, nsec_t now);

void window_add(struct window *window, const struct spec *group, nsec_t now);
void window_clear(struct window *window);
