/* The one table of keys, which the file, `start-child`, the reload diff and the hints all read. */
#pragma once

#include "spec/spec.h"

/* How a value is parsed, stored and compared. */
enum key_type : uint8_t {
    /* Numbers, in a field of any width. */
    TYPE_BOOL,
    TYPE_KEYWORD,
    TYPE_INTEGER,
    TYPE_DURATION,
    TYPE_SIZE,
    TYPE_CPU,
    TYPE_MODE,
    TYPE_SIGNAL,
    TYPE_GROUP,

    TYPE_ACCOUNT,
    TYPE_PATH,
    TYPE_DESTINATION,
    TYPE_CODES,
    TYPE_COMMAND,
    TYPE_SHELL,
    TYPE_CHECK,

    /* These may be repeated. */
    TYPE_ENV,
    TYPE_ENV_FILE,
    TYPE_RLIMIT,
    TYPE_LISTEN,
    TYPE_INCLUDE,
};

/* The struct that holds a key's field. It also settles which sections take the key. */
enum key_home : uint8_t {
    HOME_GROUP,    /* spec: [supervisor], a group, or a child with `instances` */
    HOME_MEMBER,   /* spec: a group or a child */
    HOME_CHILD,    /* spec: a child */
    HOME_SETTINGS, /* anywhere, and inherited */
    HOME_QUOTA,    /* anywhere */
    HOME_GLOBALS,  /* [supervisor] */
};

/* The daemon's own keys. */
struct globals {
    const char *socket;
    gid_t admin_group;
    gid_t viewer_group;
    uint32_t event_history;
    enum cgroup_use cgroup;
};

struct key {
    char name[17];
    enum key_type type;
    enum key_home home;
    uint8_t offset;
    uint8_t size;
    bool restarts; /* a change takes a new process */
    bool endless;  /* also takes `never` or `unlimited` */
    int32_t min;   /* durations: in milliseconds */
    int32_t max;   /* of an integer */
    const char *const *keywords;
};

/* The rows that code speaks of. The others follow them in the table. */
enum key_id {
    KEY_COMMAND,
    KEY_SHELL,
    KEY_STOP_COMMAND,
    KEY_USER,
    KEY_GROUP,
    KEY_READY,
    KEY_HEALTH,
    KEY_ENV,
    KEY_STDOUT,
    KEY_STDERR,
    KEY_LISTEN,
    KEY_INSTANCES,
    KEY_STRATEGY,
    KEY_MAX_RESTARTS,
    KEY_RESTART,
    KEY_ESSENTIAL,
    KEY_AUTOSTART,
    KEY_CGROUP,
    KEY_INCLUDE,

    KEY_COUNT = 50,
};

extern const struct key key_table[];

/* The row of a key as people type it, or nullptr. */
const struct key *key_find(const char *name);

static inline enum key_id key_id(const struct key *key)
{
    return (enum key_id)(key - key_table);
}

static inline bool key_repeats(const struct key *key)
{
    return key->type >= TYPE_ENV;
}
