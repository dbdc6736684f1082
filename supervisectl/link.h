/* A connection to one daemon: by its socket, or through ssh and `supervisectl proxy`.
 *
 * Nothing here waits for the daemon. Poll link_pollfd() for at most link_timeout(), call
 * link_pump() whatever poll said, then link_next() until it gives nullptr. */
#pragma once

#include "common/json.h"
#include "supervisectl/options.h"

#include <poll.h>

struct link;

/* A bare descriptor for this machine's daemon: at `socket`, else at $SUPERVISED_SOCKET, else at the
 * default. Or -errno, with the paths that were tried in `why`. */
int link_connect(const char *socket, struct buf *why);

/* Connects to this machine's daemon for a nullptr host, and otherwise starts ssh, whose failure a
 * later link_pump() reports. `socket` is -s, or nullptr. Returns nullptr with the cause in `why`
 * and in errno. */
struct link *link_open(const char *host, const char *socket, struct buf *why);

/* Also ends its ssh. Takes nullptr. */
void link_close(struct link *link);

/* Sends a request as soon as the link takes it, and returns its id, counted from 1. Takes over
 * `params`, which may be nullptr. */
json_int_t link_send(struct link *link, const char *method, json_t *params);

struct pollfd link_pollfd(const struct link *link);

/* Milliseconds until link_pump() has to check that the other end is alive, or -1. */
int link_timeout(const struct link *link);

/* Writes and reads what it can. Returns 0, or -errno with the cause in `why` once the link is
 * lost: -ETIMEDOUT if it fell silent. */
int link_pump(struct link *link, struct buf *why);

/* The next whole answer or notification, for the caller to release; nullptr if there is none yet.
 */
json_t *link_next(struct link *link);

/* The exit code for an answer's `error`. */
enum exit_code link_error_code(const json_t *error);

/* The exit code for the -errno with which a link to `host` could not be opened, or was lost. */
enum exit_code link_loss_code(const char *host, int error);
