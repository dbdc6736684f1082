/* The forms that `log-format` gives to a child's lines. */
#pragma once

#include "output/author.h"
#include "spec/spec.h"

/* Adds each line of the passage as LOG_NAMED, LOG_STAMPED or LOG_JSON, and ends it in a newline. */
void format_lines(struct buf *out, enum log_format format, const struct passage *passage);
