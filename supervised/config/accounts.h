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

enum account_kind { ACCOUNT_USER, ACCOUNT_GROUP };

/* The user or group, in memory that `pieces` owns. A user's `groups` are those that list it as a
 * member, and its `gid` is NO_GROUP if it has no passwd entry. A name that does not exist is no
 * error but `missing`, which calls it `typed`, as `text` may have come from a variable. */
int accounts_find(struct accounts *accounts, enum account_kind kind, const char *text,
                  const char *typed, struct piece **pieces, const struct identity **account,
                  struct buf *why);

/* The id of a group that has to exist now. */
int accounts_gid(struct accounts *accounts, const char *text, gid_t *gid, struct buf *why);

/* Sets `identity` from `user` and `group`. Returns false without memory. */
bool accounts_settle(struct settings *settings);

/* Why the node's `identity` cannot be used yet, or nullptr. */
const char *accounts_missing(const struct spec *node);

/* Comes before each start, which must fail if this does. Looks again for what was missing at the
 * load, and writes it into the child's settings: the one change that a spec ever sees. */
int accounts_complete(const struct spec *child, struct buf *why);

void accounts_free(struct accounts *accounts);
