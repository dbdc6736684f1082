/* Spells other people's text so that the daemon reads back exactly that text.
 *
 * The text may hold variables that the daemon is to fill in: a mark, NAME or NAME:-default, and
 * MARK_END. No imported file holds these bytes itself. */
#pragma once

#include "common/buf.h"

#define MARK_WHOLE '\1' /* the value stays within its word */
#define MARK_SPLIT '\2' /* blanks in the value separate words */
#define MARK_END '\3'
#define MARKS "\1\2\3"

/* Adds one word of a command; `first` if it names the program. */
void quote_word(struct buf *out, const char *text, bool first);

/* Adds the value of `env` that sets a variable. */
void quote_assignment(struct buf *out, const char *name, const char *text);

/* Adds a single value, such as a path. */
void quote_value(struct buf *out, const char *text);

/* Whether a line can stand as the value of `shell`. */
bool quote_suits_shell(const char *line);
