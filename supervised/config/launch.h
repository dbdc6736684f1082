/* What is resolved afresh at each start of a child: environment, words and probe addresses.
 *
 * Functions return 0, or -errno with the cause in `why`. No cause shows a variable's value. */
#pragma once

#include "common/buf.h"
#include "spec/spec.h"

/* Where programs are looked for when there is no PATH. */
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Strings ending in nullptr, in one allocation that free() releases. Entries that come from the
 * daemon's own environment may point into it. */
typedef char **string_vector;

/* The child's whole environment. `own` holds the NAME=value entries that the supervisor adds, such
 * as SUPERVISED_NAME: `env` and `env-file` may refer to them, and cannot replace them. */
int launch_environment(const struct spec *child, const char *const *own, string_vector *envp,
                       struct buf *why);

struct launch {
    string_vector argv;
    string_vector paths; /* to give execve() in turn, once in the child's directory */
    const char *typed; /* the command, if its program comes from a variable and must not be shown */
};

/* Splits a command of `child` under that environment. Touches no file. */
int launch_command(const struct spec *child, const struct command *command, char *const *envp,
                   struct launch *launch, struct buf *why);
void launch_free(struct launch *launch);

/* Adds `path`, which is the program or one of its `paths`; but as typed if it has a variable. */
void launch_add_program(const struct launch *launch, const char *path, struct buf *out);

/* Where a tcp, unix or http probe goes. One allocation that free() releases. */
struct probe_target {
    struct address address;
    const char *host; /* http: for the Host header */
    const char *path; /* http: from its first slash, fit for a request line */
};

int launch_probe(const struct check *probe, char *const *envp, struct probe_target **target,
                 struct buf *why);
