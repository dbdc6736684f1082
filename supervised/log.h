/* The daemon's own messages, on stderr. */
#pragma once

#include "common/util.h"

/* Writes one line. Control characters in it are escaped, so no argument can forge another. */
void log_message(const char *format, ...) PRINTF_LIKE(1, 2);

/* Writes each line of `text` without the program's name before it: for FILE:LINE: errors. */
void log_lines(const char *text);

/* Sends finished lines to `write` instead of straight to stderr, which may block. nullptr undoes.
 */
void log_redirect(void (*write)(void *context, const char *line, size_t size), void *context);
