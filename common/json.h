/* What both programs need around jansson. */
#pragma once

#include "common/buf.h"

#include <jansson.h>

/* A JSON string of any bytes, with U+FFFD for what JSON cannot hold. nullptr only without memory.
 */
json_t *json_text(const char *bytes, size_t size);

/* Adds the compact text of a value. A nullptr value marks the buffer as failed. */
void json_append(struct buf *out, const json_t *value);

/* The same with every control as an escape: JSON allows some that a terminal would obey. */
void json_append_inert(struct buf *out, const json_t *value);
