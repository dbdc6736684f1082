/* Turns a supervisord configuration or a Procfile into our file, with the same meaning. */
#pragma once

#include "common/buf.h"

/* Adds the file's translation to `out`, and one `FILE:LINE: remark` line to `notes` for each thing
 * that does not carry over. Returns 0, or -errno with the cause as the last line of `notes`. */
int import_file(const char *path, struct buf *out, struct buf *notes);

/* The `import FILE` command, which needs no daemon. Returns the exit code. */
int import_run(const char *path);
