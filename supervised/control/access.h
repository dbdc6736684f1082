/* Who may do what, by the credentials that the kernel gives for a connection. */
#pragma once

#include "config/config.h"

enum access { ACCESS_NONE, ACCESS_VIEW, ACCESS_FULL };

enum access access_of_peer(int fd, const struct config *config);

/* Whether users other than root and the daemon's own may get in at all. */
bool access_is_shared(const struct config *config);

/* What one connection may cost the daemon. */
struct allowance {
    size_t request;    /* bytes in a line */
    size_t unread;     /* bytes of answers, beyond which its requests wait */
    size_t open_calls; /* subscriptions and calls in progress; also, calls in a batch */
    /* Streams of one kind, other than `observe`: each adds to the cost of all that happens. */
    size_t broad_streams;
    size_t departures; /* bytes that its watchers of activity may fall behind */
};

const struct allowance *access_allowance(enum access access);
