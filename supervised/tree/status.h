/* The tree in words. Each function adds a phrase to a sentence of the caller's. */
#pragma once

#include "tree/node.h"

/* "exited with code 3", "was killed by KILL: out of memory": how the last run ended. */
void status_add_ending(const struct node *node, struct buf *out);

/* "app/db failed to start: it exited with code 3". */
void status_add_start_failure(const struct node *node, struct buf *out);

/* "waiting for READY=1 (loading)": what a child that is starting has yet to do. */
void status_add_awaited(const struct node *child, struct buf *out);

/* "waiting for app/db, which exited with code 3". */
void status_add_waiting_for(const struct node *gate, struct buf *out);
