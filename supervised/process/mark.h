/* How a daemon knows the processes of a predecessor that was killed.
 *
 * Each child is given a soft RLIMIT_LOCKS, which Linux has not enforced since 2.4, of a huge value
 * that names this socket's daemon and says how the child is stopped. Every descendant inherits it,
 * through setsid, a change of user and a wiped environment, and no stranger has it, whatever pid it
 * is given. The name comes from an empty file beside the socket, which only a clean exit removes.
 */
#pragma once

#include "spec/spec.h"

#define MARK_RESOURCE RLIMIT_LOCKS

/* All zeroes marks nothing. */
struct mark {
    char *path;
    uint64_t token;
    bool inherited; /* the file was there already */
};

/* How a marked process is stopped. */
struct mark_terms {
    int signal;
    enum stop_scope scope;
    nsec_t grace; /* until SIGKILL; may be NEVER */
};

/* Makes or finds the file of a socket whose lock we hold. Returns 0, or -errno and marks nothing.
 */
int mark_open(struct mark *mark, const char *socket);

/* With `all_gone`, removes the file, so that the next daemon looks for nothing. */
void mark_close(struct mark *mark, bool all_gone);

/* The limit for a child with these settings, or 0 for none. */
uint64_t mark_value(const struct mark *mark, const struct settings *settings);

/* Whether that process bears this mark, and on what terms. */
bool mark_read(const struct mark *mark, pid_t pid, struct mark_terms *terms);
