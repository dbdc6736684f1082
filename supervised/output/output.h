/* Children's output: from their pipes, in lines, to the console, to files and to `logs`.
 *
 * Nothing here blocks the loop. A destination that is slow makes its own children wait. */
#pragma once

#include "common/buf.h"
#include "spec/spec.h"

#include <ev.h>

struct output; /* one for the daemon */
struct source; /* one for each child, across its runs */

/* Also takes over the daemon's own messages: see log_redirect(). nullptr without memory. */
struct output *output_new(struct ev_loop *loop);

/* A log file that was too slow to open for source_open() to wait has failed after all, and the run
 * of this child should fail for it. Called from the loop; it must not free a source. */
typedef void output_failure_fn(void *context, const char *name, const char *why);
void output_on_failure(struct output *output, output_failure_fn *failed, void *context);

/* The children's recent lines: see output/recent.h. */
struct recent *output_recent(struct output *output);

/* Reads what is left in every pipe and writes everything out, then calls `done` (perhaps at once).
 * A destination that takes nothing for some seconds is given up. */
void output_drain(struct output *output, void (*done)(void *context), void *context);

/* After the last source. Waits, within a bound, for messages that are still unwritten. */
void output_free(struct output *output);

/* Opens every log file again, for logrotate. */
void output_reopen(struct output *output);

/* `name` must outlive the source. nullptr without memory. */
struct source *source_new(struct output *output, const char *name, struct spec *spec);

/* What the child has already written still reaches its destinations. */
void source_free(struct source *source);

/* Sets the spec. The run in progress is sent to the new destinations, where it has a pipe. */
void source_configure(struct source *source, struct spec *spec);

/* Gives the descriptors for a new run's stdout and stderr; -1 stands for /dev/null. Returns 0, or
 * -errno with the path and the cause in `why`. */
int source_open(struct source *source, uint64_t epoch, int fds[2], struct buf *why);

/* Sets one of `fds` to lead where the run's stderr does, for a helper of that run, if it can. */
void source_open_aside(struct source *source, uint64_t epoch, int fds[2]);

/* Closes our copies of those descriptors, whether or not the spawn worked. */
void source_spawned(struct source *source, const int fds[2]);

/* The run is over: takes in its last words, so that `logs` shows them from now on. */
void source_ended(struct source *source);

/* Bytes of this child that write errors have cost. */
uint64_t source_lost_bytes(const struct source *source);

/* For output/recent.h; nullptr if the child has never written. */
struct author *source_author(const struct source *source);
