/* The ssh process that carries a link to another host. */
#pragma once

#include "common/buf.h"

#include <sys/types.h>

struct ssh {
    pid_t pid;  /* 0 once it is reaped */
    int errors; /* its stderr, a file in memory */
};

/* Runs `supervisectl proxy` on `host`, which options_add_host() has accepted, for `socket` or with
 * nullptr for the default there. Returns a stream socket joined to it, or -errno. */
int ssh_start(struct ssh *ssh, const char *host, const char *socket, struct buf *why);

/* Adds, on one line, the last things that ssh said, or else how it ended. */
void ssh_explain(struct ssh *ssh, struct buf *why);

/* Ends the process and waits for it. */
void ssh_stop(struct ssh *ssh);
