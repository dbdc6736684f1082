/* Signals, read from one descriptor. They stay blocked and have no handler, so that it does not
 * matter how our parent left them, and the kernel drops none that is sent to PID 1. */
#pragma once

#include <ev.h>

struct signals {
    ev_io watcher;
    void (*deliver)(struct signals *signals, int number);
};

/* Blocks every signal that is not a fault of our own. Ctrl-Z still suspends the daemon, unless
 * there is a COMMAND to pass it to. Call it before any thread or child exists. */
void signals_block(bool has_command);

/* Delivers the signals that others send, but not SIGCHLD. Returns 0 or -errno. */
int signals_open(struct signals *signals, struct ev_loop *loop,
                 void (*deliver)(struct signals *signals, int number));

/* Delivers no more. May be called twice. */
void signals_close(struct signals *signals, struct ev_loop *loop);
