/* The control socket: JSON-RPC 2.0, one text per line. */
#pragma once

#include "common/buf.h"

struct control;
struct daemon;

/* Takes the socket at `path`, or the default one for nullptr, unless another daemon has it. Clients
 * are served once the loop runs, by which time the rest of `daemon` must be set. Returns nullptr
 * with the cause in `why`. */
struct control *control_new(struct daemon *daemon, const char *path, struct buf *why);

/* The socket's absolute path. */
const char *control_path(const struct control *control);

/* The daemon has a new configuration: `admin-group` and `viewer-group` may have changed. */
void control_configure(struct control *control);

/* Takes no more requests, ends every stream after its last record, and calls `done` (perhaps at
 * once) when clients have taken their answers, or after a short bound. */
void control_drain(struct control *control, void (*done)(void *context), void *context);

/* Drops all clients, and takes no more. */
void control_hang_up(struct control *control);

/* After that: removes the socket and releases its lock. */
void control_free(struct control *control);
