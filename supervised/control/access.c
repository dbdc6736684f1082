#include "control/access.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

bool access_is_shared(const struct config *config)
{
    return config->admin_group != NO_GROUP || config->viewer_group != NO_GROUP;
}

static enum access access_of_group(gid_t group, const struct config *config)
{
    if (group == NO_GROUP)
        return ACCESS_NONE;
    if (group == config->admin_group)
        return ACCESS_FULL;
    return group == config->viewer_group ? ACCESS_VIEW : ACCESS_NONE;
}

enum access access_of_peer(int fd, const struct config *config)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return ACCESS_NONE;
    if (peer.uid == 0 || peer.uid == geteuid())
        return ACCESS_FULL;

    enum access best = access_of_group(peer.gid, config);
    size = 0;
    /* NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): this asks only for the size */
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size) == 0 || errno != ERANGE)
        return best;

    AUTO_FREE gid_t *groups = malloc(size);
    if (!groups || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return best;
    for (size_t i = 0; i < size / sizeof *groups; i++) {
        enum access access = access_of_group(groups[i], config);

        if (access > best)
            best = access;
    }
    return best;
}

const struct allowance *access_allowance(enum access access)
{
    static const struct allowance full = {
        .request = MIB,
        .unread = 16 * MIB,
        .open_calls = 200000,
        .broad_streams = 1024,
        .departures = 16 * MIB,
    };
    static const struct allowance view = {
        .request = 16 * KIB,
        .unread = 128 * KIB,
        .open_calls = 64,
        .broad_streams = 4,
        .departures = 64 * KIB,
    };

    return access == ACCESS_FULL ? &full : &view;
}
