/* Quotes and variables: a command's words, and single values.
 *
 * Functions return 0, or -errno with the cause in `why`. No cause shows any of the text. */
#pragma once

#include "common/buf.h"

/* Where `$NAME` is looked up. With nullptr for it, only the syntax is checked. */
struct variables {
    const char *(*find)(const void *context, const char *name, size_t size);
    const void *context;
};

/* The variables of NAME=value entries that end in nullptr. */
struct variables variables_of(char *const *envp);

/* Splits as a shell does, and adds each word with its NUL. Returns their number. */
int words_split(const char *text, const struct variables *variables, struct buf *out,
                struct buf *why);

/* Adds one value: variables are expanded, and quotes around the whole of it are removed. Double
 * quotes also take \n, \r, \t and \xHH. */
int words_value(const char *text, const struct variables *variables, struct buf *out,
                struct buf *why);

/* The quote that closes the one at `text`, or nullptr. */
const char *words_closing_quote(const char *text);

/* Adds text in quotes, so that both functions above give it back as it is. */
void words_quote(struct buf *out, const char *text);
