#include "config/accounts.h"

#include "common/value.h"
#include "spec/build.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <uthash.h>

struct account {
    UT_hash_handle hh;
    struct identity identity; /* of a group, only the `gid` */
    char text[];
};

static const struct identity unchanged = { .uid = (uid_t)-1, .gid = NO_GROUP };

static int no_memory(struct buf *why)
{
    return buf_fail(why, -ENOMEM, "out of memory");
}

/* The highest id is left out: to the kernel it means "no change". */
static bool read_id(const char *text, int64_t *id)
{
    AUTO_BUF struct buf ignored = {};

    return value_integer(text, 0, UINT32_MAX - 1, id, &ignored) == 0;
}

/* Call it with the errno of a look-up that gave nothing. */
static int note_missing(const char *name, struct identity *account, struct piece **pieces,
                        struct buf *why)
{
    if (errno && errno != ENOENT && errno != ESRCH)
        return buf_fail(why, -EINVAL, "cannot look up `%.80s`: %s", name, strerror(errno));
    if (strchr(name, ':'))
        return buf_fail(why, -EINVAL, "a name cannot hold `:`; `user` and `group` are two keys");
    account->missing = "";
    account->name = piece_text(pieces, name);
    return account->name ? 0 : no_memory(why);
}

static int find_memberships(struct identity *user, struct piece **pieces, struct buf *why)
{
    for (int room = 32;;) {
        gid_t *groups = piece_new(pieces, (size_t)room * sizeof(*groups));
        int count = room;

        if (!groups)
            return no_memory(why);
        if (getgrouplist(user->name, NO_GROUP, groups, &count) >= 0) {
            user->groups = groups;
            for (int i = 0; i < count; i++)
                if (groups[i] != NO_GROUP)
                    groups[user->group_count++] = groups[i];
            return 0;
        }
        if (count <= room)
            return buf_fail(why, -EINVAL, "cannot list the groups of `%s`", user->name);
        room = count;
    }
}

static int look_up_user(const char *text, struct identity *user, struct piece **pieces,
                        struct buf *why)
{
    int64_t id = 0;
    bool numeric = read_id(text, &id);

    errno = 0;
    const struct passwd *entry = numeric ? getpwuid((uid_t)id) : getpwnam(text);
    if (!entry && (!numeric || errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        return note_missing(text, user, pieces, why);
    user->uid = entry ? entry->pw_uid : (uid_t)id;
    user->gid = entry ? entry->pw_gid : NO_GROUP;
    if (!entry)
        return 0;
    user->name = piece_text(pieces, entry->pw_name);
    user->home = piece_text(pieces, entry->pw_dir ? entry->pw_dir : "");
    return user->name && user->home ? find_memberships(user, pieces, why) : no_memory(why);
}

static int look_up_group(const char *text, struct identity *group, struct piece **pieces,
                         struct buf *why)
{
    int64_t id = 0;
    bool numeric = read_id(text, &id);

    errno = 0;
    const struct group *entry = numeric ? nullptr : getgrnam(text);
    if (!entry && !numeric)
        return note_missing(text, group, pieces, why);
    group->gid = entry ? entry->gr_gid : (gid_t)id;
    return 0;
}

static int find(struct accounts *accounts, enum account_kind kind, const char *text,
                struct identity *found, struct buf *why)
{
    struct account **table = kind == ACCOUNT_USER ? &accounts->users : &accounts->groups;
    size_t size = strlen(text);
    struct account *account;

    HASH_FIND(hh, *table, text, size, account);
    if (!account) {
        account = piece_new(&accounts->pieces, sizeof(*account) + size);
        if (!account)
            return no_memory(why);
        account->identity = unchanged;
        int error = kind == ACCOUNT_USER
                        ? look_up_user(text, &account->identity, &accounts->pieces, why)
                        : look_up_group(text, &account->identity, &accounts->pieces, why);
        if (error)
            return error;
        memcpy(account->text, text, size);
        HASH_ADD_KEYPTR(hh, *table, account->text, size, account);
    }
    *found = account->identity;
    return 0;
}

/* A copy with `gid`, unless that is NO_GROUP, as the first of its groups. */
static struct identity *copy_identity(const struct identity *from, gid_t gid, struct piece **pieces)
{
    struct identity *copy =
        piece_new(pieces, sizeof(*copy) + (from->group_count + 1) * sizeof(gid_t));

    if (!copy)
        return nullptr;
    gid_t *groups = (gid_t *)(copy + 1);
    *copy = *from;
    copy->groups = groups;
    copy->group_count = gid != NO_GROUP;
    groups[0] = gid;
    for (size_t i = 0; i < from->group_count; i++)
        if (from->groups[i] != gid)
            groups[copy->group_count++] = from->groups[i];
    return copy;
}

static int keep(const struct identity *found, struct piece **pieces, const struct identity **out,
                struct buf *why)
{
    struct identity *copy = copy_identity(found, NO_GROUP, pieces);

    if (!copy || (found->name && !(copy->name = piece_text(pieces, found->name))) ||
        (found->home && !(copy->home = piece_text(pieces, found->home))) ||
        (found->missing && !(copy->missing = piece_text(pieces, found->missing))))
        return no_memory(why);
    *out = copy;
    return 0;
}

int accounts_find(struct accounts *accounts, enum account_kind kind, const char *text,
                  const char *typed, struct piece **pieces, const struct identity **account,
                  struct buf *why)
{
    struct identity found = {};
    char missing[128];
    int error = find(accounts, kind, text, &found, why);

    if (found.missing) {
        snprintf(missing, sizeof(missing), "there is no %s `%.80s`",
                 kind == ACCOUNT_USER ? "user" : "group", typed);
        found.missing = missing;
    }
    return error ? error : keep(&found, pieces, account, why);
}

int accounts_gid(struct accounts *accounts, const char *text, gid_t *gid, struct buf *why)
{
    struct identity found = {};
    int error = find(accounts, ACCOUNT_GROUP, text, &found, why);

    if (found.missing)
        return buf_fail(why, -EINVAL, "there is no group `%.80s`; create it, or give a number",
                        text);
    if (!error)
        *gid = found.gid;
    return error;
}

static bool combine(struct settings *settings)
{
    const struct identity *user = settings->user ? settings->user : &unchanged;
    const struct identity *group = settings->group ? settings->group : user;
    struct identity *identity = copy_identity(user, group->gid, &settings->pieces);

    if (!identity)
        return false;
    identity->gid = group->gid;
    identity->missing = user->missing ? user->missing : group->missing;
    settings->identity = identity;
    return true;
}

bool accounts_settle(struct settings *settings)
{
    const struct settings *parent = settings->parent;

    return (settings->user == parent->user && settings->group == parent->group) ||
           combine(settings);
}

const char *accounts_missing(const struct spec *node)
{
    const struct identity *identity = node->settings->identity;

    return identity ? identity->missing : nullptr;
}

static int look_again(enum account_kind kind, const struct identity **account,
                      struct piece **pieces, struct buf *why)
{
    struct accounts accounts = {};
    struct identity found = {};
    AUTO_BUF struct buf ignored = {};

    if (!*account || !(*account)->missing)
        return 0;
    int error = find(&accounts, kind, (*account)->name, &found, &ignored);
    if (error || found.missing)
        error = buf_fail(why, -ENOENT, "%s", (*account)->missing);
    else
        error = keep(&found, pieces, account, why);
    accounts_free(&accounts);
    return error;
}

int accounts_complete(const struct spec *child, struct buf *why)
{
    struct settings *settings = (struct settings *)child->settings;

    if (!accounts_missing(child))
        return 0;
    int error = look_again(ACCOUNT_USER, &settings->user, &settings->pieces, why);
    if (!error)
        error = look_again(ACCOUNT_GROUP, &settings->group, &settings->pieces, why);
    return error || combine(settings) ? error : no_memory(why);
}

void accounts_free(struct accounts *accounts)
{
    HASH_CLEAR(hh, accounts->users);
    HASH_CLEAR(hh, accounts->groups);
    pieces_free(accounts->pieces);
}
