/* The sockets that the daemon holds for `listen`.
 *
 * There is one socket for each canonical address, open for as long as anything holds it, so it
 * outlasts crashes, reloads and a move from one child to another. */
#pragma once

#include "common/buf.h"
#include "spec/spec.h"

/* All zeroes is an empty set. It owns nothing once every hold is released. */
struct listeners {
    struct listener *table;
    bool patient; /* a busy address is held unbound, as a killed daemon's leftovers may have it */
};

/* Holds each address of a child, binding those that nobody holds yet. Returns 0; or -errno with
 * nothing held and the address and cause in `why`. Cannot fail for a spec that is already held. */
int listen_hold(struct listeners *listeners, const struct spec *child, struct buf *why);

/* Ends `patient`, and binds what had to wait. What is still busy fails its child's start. */
void listen_catch_up(struct listeners *listeners);

/* Undoes one listen_hold(). The last holder closes the socket and removes its file. */
void listen_release(struct listeners *listeners, const struct spec *child);

/* The length of the child's `listen` list: its LISTEN_FDS. */
size_t listen_count(const struct spec *child);

/* The socket at that place in a held child's list, for a run that is about to start: a socket file
 * is handed to the child's user. Borrowed and close-on-exec; or -errno with the cause in `why`. */
int listen_fd(struct listeners *listeners, const struct spec *child, size_t index, struct buf *why);
