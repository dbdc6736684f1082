/* Users and groups by name or number, each looked up once in a load.
 *
 * Functions return 0, or -errno with the cause in `why`. */
#pragma once

#include "common/buf.h"
#include "spec/spec.h"

/* All zeroes is an empty cache. */
struct accounts {
    struct account *users;
    struct account *groups;
    struct piece *pieces;
};

/* The user, in memory that `pieces` owns. Its `groups` are those that list it as a member, and its
 * `gid` is NO_GROUP if it has no passwd entry. */
int accounts_user(struct accounts *accounts, const char *text, struct piece **pieces,
                  const struct identity **user, struct buf *why);

int accounts_group(struct accounts *accounts, const char *text, gid_t *gid, struct buf *why);

/* Sets `identity` from `user` and `group`. Returns false without memory. */
bool accounts_settle(struct settings *settings);

void accounts_free(struct accounts *accounts);
