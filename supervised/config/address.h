/* Socket addresses and URLs as people type them. Nothing here asks DNS.
 *
 * Functions return 0, or -errno with a cause in `why` that shows none of the text. */
#pragma once

#include "config/launch.h"

/* Splits `tcp x`, `tcp://x` or `unix:x`: returns x if the text begins with that word, else nullptr.
 */
const char *address_after(const char *text, const char *word);

/* Reads a `listen` value into memory that `pieces` owns. */
int address_parse_listen(const char *text, const char *folder, struct piece **pieces,
                         const struct address **out, struct buf *why);

/* Reads a tcp, unix or http probe, with its variables expanded, into memory for free(). */
int address_parse_probe(const char *text, const char *folder, struct probe_target **out,
                        struct buf *why);
