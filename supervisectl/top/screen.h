/* Draws the tree, the latest events and the selected node's output, at any size. */
#pragma once

#include "supervisectl/top/feed.h"

struct screen {
    bool colour;
    bool unicode;
    size_t first; /* the row at the top of the tree's pane */
    int page;     /* the rows in that pane */
};

/* Takes over the terminal. Returns 0, or -ENOTTY with the cause in `why`. */
int screen_open(struct screen *screen, struct buf *why);
void screen_close(void);

/* The last line shows `prompt`; without one, the feed's message or the keys. */
void screen_draw(struct screen *screen, struct feed *feed, const char *prompt);
