#include "config/accounts.h"

#include "common/value.h"
#include "spec/build.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <uthash.h>

struct account {
    UT_hash_handle hh;
    struct identity identity; /* of a group, only the `gid` */
    char text[];
};

static int no_memory(struct buf *why)
{
    return buf_fail(why, -ENOMEM, "out of memory");
}

/* The highest id is left out: to the kernel it means "no change". */
static bool read_id(const char *text, int64_t *id)
{
    AUTO_BUF struct buf ignored = { 0 };

    return value_integer(text, 0, UINT32_MAX - 1, id, &ignored) == 0;
}

/* Call it with the errno of a look-up that gave nothing. */
static int not_found(const char *kind, const char *name, struct buf *why)
{
    if (errno && errno != ENOENT && errno != ESRCH)
        return buf_fail(why, -EINVAL, "cannot look up `%.80s`: %s", name, strerror(errno));
    return buf_fail(why, -EINVAL, "there is no %s `%.80s`; %s", kind, name,
                    strchr(name, ':') ? "`user` and `group` are two keys"
                                      : "create it, or give a number");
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
        return not_found("user", text, why);
    user->uid = entry ? entry->pw_uid : (uid_t)id;
    user->gid = entry ? entry->pw_gid : NO_GROUP;
    if (!entry)
        return 0;
    user->name = piece_text(pieces, entry->pw_name);
    user->home = piece_text(pieces, entry->pw_dir ? entry->pw_dir : "");
    return user->name && user->home ? find_memberships(user, pieces, why) : no_memory(why);
}

static int look_up_group(const char *text, struct identity *group, struct buf *why)
{
    int64_t id = 0;
    bool numeric = read_id(text, &id);

    errno = 0;
    const struct group *entry = numeric ? NULL : getgrnam(text);
    if (!entry && !numeric)
        return not_found("group", text, why);
    group->gid = entry ? entry->gr_gid : (gid_t)id;
    return 0;
}

static int find(struct accounts *accounts, struct account **table, const char *text,
                struct identity *found, struct buf *why)
{
    size_t size = strlen(text);
    struct account *account;

    HASH_FIND(hh, *table, text, size, account);
    if (!account) {
        account = piece_new(&accounts->pieces, sizeof(*account) + size);
        if (!account)
            return no_memory(why);
        int error = table == &accounts->users
                        ? look_up_user(text, &account->identity, &accounts->pieces, why)
                        : look_up_group(text, &account->identity, why);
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
        return NULL;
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

int accounts_user(struct accounts *accounts, const char *text, struct piece **pieces,
                  const struct identity **user, struct buf *why)
{
    struct identity found = { 0 };
    int error = find(accounts, &accounts->users, text, &found, why);

    if (error)
        return error;
    struct identity *copy = copy_identity(&found, NO_GROUP, pieces);
    if (!copy)
        return no_memory(why);
    if (found.name) {
        copy->name = piece_text(pieces, found.name);
        copy->home = piece_text(pieces, found.home);
        if (!copy->name || !copy->home)
            return no_memory(why);
    }
    *user = copy;
    return 0;
}

int accounts_group(struct accounts *accounts, const char *text, gid_t *gid, struct buf *why)
{
    struct identity found = { 0 };
    int error = find(accounts, &accounts->groups, text, &found, why);

    if (!error)
        *gid = found.gid;
    return error;
}

bool accounts_settle(struct settings *settings)
{
    static const struct identity same_user = { .uid = (uid_t)-1, .gid = NO_GROUP };
    const struct identity *user = settings->user ? settings->user : &same_user;
    gid_t gid = settings->group != NO_GROUP ? settings->group : user->gid;

    if (settings->user == settings->parent->user && settings->group == settings->parent->group)
        return true;
    struct identity *identity = copy_identity(user, gid, &settings->pieces);
    if (!identity)
        return false;
    identity->gid = gid;
    settings->identity = identity;
    return true;
}

void accounts_free(struct accounts *accounts)
{
    HASH_CLEAR(hh, accounts->users);
    HASH_CLEAR(hh, accounts->groups);
    pieces_free(accounts->pieces);
}
