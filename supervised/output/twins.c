/* Finds the sink that has a file open already, under whatever name. */
#include "output/internal.h"

static struct file_identity identity_of(const struct sink *sink)
{
    return (struct file_identity){ sink->file.device, sink->file.inode };
}

static bool is_listed_rightly(const struct sink *sink)
{
    struct file_identity now = identity_of(sink);

    return now.device == sink->identity.device && now.inode == sink->identity.inode;
}

void twins_forget(struct sink *sink)
{
    if (sink->by_identity.tbl)
        HASH_DELETE(by_identity, sink->output->identities, sink);
    sink->by_identity.tbl = nullptr;
    sink->identity = (struct file_identity){};
}

void twins_note(struct sink *sink)
{
    if (is_listed_rightly(sink))
        return;
    twins_forget(sink);
    sink->identity = identity_of(sink);
    if (sink->identity.inode)
        HASH_ADD_BYHASHVALUE(by_identity, sink->output->identities, identity, sizeof sink->identity,
                             (unsigned)sink->identity.inode, sink);
}

struct sink *twins_find(struct sink *sink)
{
    struct file_identity identity = identity_of(sink);
    struct sink *twin;

    twins_forget(sink);
    HASH_FIND_BYHASHVALUE(by_identity, sink->output->identities, &identity, sizeof identity,
                          (unsigned)identity.inode, twin);
    if (twin && is_listed_rightly(twin))
        return twin;
    twins_note(sink);
    return nullptr;
}
