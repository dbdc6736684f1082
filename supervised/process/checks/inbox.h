/* The channels on which a child reports on itself: a notify socket, or a ready pipe. */
#pragma once

#include "process/checks/notice.h"
#include "spec/spec.h"

#include <ev.h>

struct inbox;

/* It may not close the inbox. */
typedef void inbox_fn(void *context, const struct notice *notice);

/* A socket with an abstract name, which any uid can reach with no writable file system. It takes
 * messages from the child's user, the child's session and root. Returns 0 or -errno. */
int inbox_open_socket(struct ev_loop *loop, const struct spec *child, struct inbox **inbox);

/* A pipe on which a newline counts as READY=1. Returns the end for the child, or -errno. */
int inbox_open_pipe(struct ev_loop *loop, const struct spec *child, struct inbox **inbox);

/* The socket's name, as NOTIFY_SOCKET spells it. */
const char *inbox_address(const struct inbox *inbox);

/* These three take nullptr. The child leads a session of its own, so `pid` names that too. */
void inbox_listen(struct inbox *inbox, pid_t pid, inbox_fn *deliver, void *context);
void inbox_drain(struct inbox *inbox);
void inbox_close(struct inbox *inbox);
