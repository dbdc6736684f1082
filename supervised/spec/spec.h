/* What a node is declared to be. Plain data: checked once, when it is built, and never changed.
 *
 * Lists end in nullptr and may be nullptr when empty. Paths are absolute unless they sit beside a
 * `folder`. Durations are NEVER where the file says so. */
#pragma once

#include "common/clock.h"

#include <sys/resource.h>
#include <sys/types.h>

enum { MAX_NODES = 100000, MAX_DEPTH = 16, MAX_NAME = 255, MAX_VALUE = 64 * 1024 };

#define UNLIMITED UINT64_MAX
#define UNLIMITED_RESTARTS UINT32_MAX
#define UNSET INT16_MIN
#define NO_GROUP ((gid_t) - 1)

enum kind : uint8_t { KIND_CHILD, KIND_GROUP };
enum strategy : uint8_t { ONE_FOR_ONE, ONE_FOR_ALL, REST_FOR_ONE };
enum order : uint8_t { ORDER_SEQUENTIAL, ORDER_PARALLEL };
enum restart : uint8_t { RESTART_PERMANENT, RESTART_TRANSIENT, RESTART_TEMPORARY };
enum backoff : uint8_t { BACKOFF_EXP, BACKOFF_NONE };
enum stop_scope : uint8_t { STOP_MAIN, STOP_ALL };
enum log_format : uint8_t { LOG_DEFAULT, LOG_NAMED, LOG_RAW, LOG_STAMPED, LOG_JSON };
enum command_form : uint8_t { COMMAND_WORDS, COMMAND_SHELL, COMMAND_ARGV };
enum cgroup_use : uint8_t { CGROUP_AUTO, CGROUP_YES, CGROUP_NO };

/* One of the allocations that a spec or its settings own: see spec/build.h. */
struct piece;

/* Something to run. Words are split and expanded at each start: see config/launch.h. */
struct command {
    enum command_form form;
    const char *folder; /* of the file that holds it, where the program may need it; or nullptr */
    union {
        const char *text;
        const char *const *argv; /* COMMAND_ARGV: taken as it is */
    };
};

/* A numeric socket address, to probe or to listen on. */
struct address {
    const char *text; /* canonical, so equal addresses have equal text: "tcp 127.0.0.1:80" */
    int family;       /* AF_INET, AF_INET6 or AF_UNIX */
    int type;         /* SOCK_STREAM or SOCK_DGRAM */
    bool localhost;   /* written as `localhost`: 127.0.0.1, and a probe also tries ::1 */
    uint16_t port;
    uint8_t ip[16];
    const char *path;
};

enum check_kind : uint8_t {
    CHECK_NOTIFY,
    CHECK_FD,
    CHECK_EXIT,
    CHECK_WATCHDOG,
    CHECK_CONNECT, /* tcp or unix */
    CHECK_HTTP,
    CHECK_COMMAND,
};

/* A `ready` gate or a `health` check. */
struct check {
    enum check_kind kind;
    /* As typed. Variables in a probe are expanded at each start: see launch_probe(). */
    const char *text;
    const char *folder;
    int fd;                        /* CHECK_FD */
    const struct command *command; /* CHECK_COMMAND */
};

enum destination_kind : uint8_t {
    DESTINATION_CONSOLE,
    DESTINATION_INHERIT,
    DESTINATION_NULL,
    DESTINATION_STDOUT, /* for stderr: wherever stdout goes, through the same pipe */
    DESTINATION_FILE,
};

struct destination {
    enum destination_kind kind;
    const char *path;
};

/* `user` and `group`, looked up. */
struct identity {
    uid_t uid; /* (uid_t)-1 when only `group` is set */
    gid_t gid;
    const gid_t *groups;
    size_t group_count;
    const char *name; /* nullptr without a passwd entry */
    const char *home;
    /* If `name` does not exist yet, the sentence that says so: see accounts_complete(). */
    const char *missing;
};

struct limit {
    int resource;
    struct rlimit value;
};

struct env_file {
    const char *text; /* expanded at each start */
    const char *folder;
};

/* The keys that a group hands down. Nodes that override none of them share their parent's. */
struct settings {
    enum backoff backoff;
    enum stop_scope stop_scope;
    enum log_format log_format;
    bool kill;
    int stop_signal;
    int16_t umask; /* these three may be UNSET */
    int16_t nice;
    int16_t oom_score_adjust;
    uint16_t log_mode;
    uint32_t log_keep;
    uint32_t health_failures;
    uint64_t log_size; /* or UNLIMITED */
    nsec_t backoff_base;
    nsec_t backoff_cap;
    nsec_t shutdown;
    nsec_t ready_timeout;
    nsec_t health_interval;
    nsec_t health_timeout;
    struct destination out;
    struct destination err;
    const char *directory;                   /* or nullptr */
    const struct identity *identity;         /* or nullptr */
    const char *const *env;                  /* outermost group first, not yet expanded */
    const struct env_file *const *env_files; /* likewise */
    const struct limit *const *rlimits;      /* likewise; a later one wins */

    /* What `identity` is made from, as each is handed down on its own. */
    const struct identity *user;
    const struct identity *group;

    uint32_t refs;                 /* 0 for settings that are never freed */
    const struct settings *parent; /* owns whatever is inherited */
    struct piece *pieces;
};

/* cgroup limits; each is UNLIMITED when not set. */
struct quota {
    uint64_t memory_max;
    uint64_t cpu_max; /* microseconds in each 100 ms */
    uint64_t pids_max;
};

struct spec {
    const char *name; /* the whole path; "/" for the root */
    const struct settings *settings;
    const struct quota *quota; /* nullptr when no limit is set */
    struct piece *pieces;
    uint32_t refs;
    enum kind kind;
    enum restart restart;
    bool essential;
    bool autostart;

    union {
        struct { /* a child */
            const struct command *command;
            const struct command *stop_command; /* or nullptr */
            const struct check *ready;          /* or nullptr */
            const struct check *health;         /* or nullptr */
            const struct address *const *listen;
            const uint8_t *success_codes; /* see spec_succeeds() */
            bool foreground;              /* the daemon's own COMMAND */
        };
        struct { /* a group */
            struct spec **members;
            /* With `instances`: no members, but the one child spec that all instances share. */
            struct spec *instance;
            nsec_t window;
            uint32_t member_count;
            uint32_t instances;
            uint32_t max_restarts;
            enum strategy strategy;
            enum order order;
        };
    };
};

/* Specs are counted. A group keeps its members alive; a member does not keep its group. */
struct spec *spec_ref(struct spec *spec);
void spec_unref(struct spec *spec);

/* Makes `place` a reference to `spec` instead of to what it held. */
void spec_replace(struct spec **place, struct spec *spec);

/* Whether `name` is the node `top` or below it. An empty `top` stands for the root. */
bool spec_name_is_within(const char *name, const char *top);

/* Whether an exit code is one of the child's `success-codes`. */
bool spec_succeeds(const struct spec *child, int code);

/* From least to most. A new gate restarts only a child that is not yet past the old one. */
enum spec_change { SPEC_SAME, SPEC_UPDATED, SPEC_NEW_GATE, SPEC_RESTART };

/* What it takes to turn a node from `old` into `new`, which are of one kind. A group's members do
 * not count. Unless they are the same, `key` names the first key that demands that much. */
enum spec_change spec_compare(const struct spec *old, const struct spec *new, const char **key);

/* Keywords, as the file and the protocol spell them. */
const char *spec_kind_name(enum kind kind);
const char *spec_strategy_name(enum strategy strategy);

/* By resource, ending in nullptr. */
extern const char *const spec_rlimit_names[];
