/* Other people's bytes, made safe to show. */
#pragma once

#include "common/buf.h"

#include <stdint.h>

/* The length of the UTF-8 character at `bytes`, stored in `code`; 0 if it is not one. */
size_t text_decode(const char *bytes, size_t size, uint32_t *code);

/* The length of the longest prefix that is UTF-8 without NUL. */
size_t text_valid_prefix(const char *bytes, size_t size);

/* True for a character that moves the cursor, starts an escape sequence or reorders a line. */
bool text_is_control(uint32_t code);

/* True for a space of any width, none included. */
bool text_is_blank(uint32_t code);

/* Adds the bytes with U+FFFD for NUL and for whatever is not UTF-8: fit for a JSON string. */
void text_add_utf8(struct buf *out, const char *bytes, size_t size);

/* Adds the bytes with controls and stray bytes as \xNN: one inert line on a terminal. */
void text_add_printable(struct buf *out, const char *bytes, size_t size);

/* The length of the variable's name at the start of `text`; 0 if there is none. */
size_t text_variable_length(const char *text);

/* Finds the name that a misspelt word was meant to be. Set `word`, then offer each name. */
struct suggestion {
    const char *word;
    const char *best; /* nullptr while no name is close enough */
    size_t distance;
};

void text_suggest(struct suggestion *suggestion, const char *name);
