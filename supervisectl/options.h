/* What every command shares: which daemons to ask, how to print, and how to exit. */
#pragma once

#include "common/buf.h"

enum exit_code {
    EXIT_OK = 0,
    EXIT_REFUSED = 1,
    EXIT_USAGE = 2,
    EXIT_ANSWER_IS_NO = 3,
    EXIT_NO_DAEMON = 4,
    EXIT_TIMED_OUT = 5,
};

struct options {
    const char *socket; /* -s, or nullptr */
    const char **hosts; /* each -H; none means this machine */
    size_t host_count;
    bool json;
};

/* Adds a host, unless it is there already. 0, or -errno if ssh could take it for anything else. */
int options_add_host(struct options *options, const char *host, struct buf *why);

void options_free(struct options *options);
