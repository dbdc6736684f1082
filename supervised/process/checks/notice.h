/* One message of the sd_notify protocol: KEY=value lines in a datagram. */
#pragma once

#include "common/clock.h"

struct notice {
    bool ready;             /* READY=1 */
    bool alive;             /* WATCHDOG=1 */
    bool sick;              /* WATCHDOG=trigger */
    nsec_t watchdog_period; /* WATCHDOG_USEC=; 0 if absent or unusable */
    const char *status;     /* STATUS=, pointing into the text; or nullptr */
};

/* Reads a message, cutting it into lines in place. What it does not know, it ignores. */
struct notice notice_parse(char *text);
