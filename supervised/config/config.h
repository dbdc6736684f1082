/* Files and requests, turned into specs. Nothing is returned unless all of it is right. */
#pragma once

#include "common/buf.h"
#include "spec/spec.h"

#include <jansson.h>

struct config {
    struct spec *root;
    char *socket; /* or nullptr */
    gid_t admin_group;
    gid_t viewer_group;
    enum cgroup_use cgroup;
    uint32_t event_history;
};

struct config_source {
    const char *file;           /* nullptr: read none */
    const char *const *command; /* becomes the root's last member, `main`; or nullptr */
    bool check_programs;        /* a missing program, user or group is an error too */
    const struct spec *current; /* in a reload, the root that is in use; or nullptr */
};

/* Returns 0, or -errno with one `FILE:LINE: cause` line for each error in `report`. Warnings are
 * added to `report` in the same form, also on success. */
int config_load(const struct config_source *source, struct config *config, struct buf *report);

void config_free(struct config *config);

/* The spec for `start-child`: the file's keys as a JSON object, below the group `parent`. Returns
 * nullptr with one line for each error in `report`. */
struct spec *config_from_request(const struct spec *parent, const char *name, enum kind kind,
                                 json_t *keys, struct buf *report);
