#include "common/closed_streams.h"

#include "common/util.h"

#include <fcntl.h>
#include <poll.h>

void closed_streams_fill(int mode)
{
    struct pollfd streams[] = { { .fd = 0 }, { .fd = 1 }, { .fd = 2 } };

    poll(streams, COUNT_OF(streams), 0);
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        /* An empty image has no /dev/null, but any descriptor keeps the place. */
        if ((streams[i].revents & POLLNVAL) && open("/dev/null", mode) < 0)
            open("/", O_RDONLY);
    }
}
