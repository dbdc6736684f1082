#include "spec/keys.h"

#include "common/value.h"

#include <ctype.h>

#define FIELD(where, type, member)                                                                 \
    .home = (where), .offset = offsetof(type, member), .size = sizeof(typeof(((type *)0)->member))
#define GROUP(member) FIELD(HOME_GROUP, struct spec, member)
#define MEMBER(member) FIELD(HOME_MEMBER, struct spec, member)
#define CHILD(member) FIELD(HOME_CHILD, struct spec, member)
#define INHERITED(member) FIELD(HOME_SETTINGS, struct settings, member)
#define QUOTA(member) FIELD(HOME_QUOTA, struct quota, member)
#define GLOBAL(member) FIELD(HOME_GLOBALS, struct globals, member)

/* Each in the order of its enum. */
static const char *const strategies[] = { "one-for-one", "one-for-all", "rest-for-one", nullptr };
static const char *const orders[] = { "sequential", "parallel", nullptr };
static const char *const restarts[] = { "permanent", "transient", "temporary", nullptr };
static const char *const backoffs[] = { "exp", "none", nullptr };
static const char *const scopes[] = { "main", "all", nullptr };
static const char *const formats[] = { "auto", "named", "raw", "stamped", "json", nullptr };
static const char *const cgroup_uses[] = { "auto", "yes", "no", nullptr };

const struct key key_table[] = {
    [KEY_COMMAND] = { "command", TYPE_COMMAND, CHILD(command), .restarts = true },
    [KEY_SHELL] = { "shell", TYPE_SHELL, CHILD(command), .restarts = true },
    [KEY_STOP_COMMAND] = { "stop-command", TYPE_COMMAND, CHILD(stop_command) },
    [KEY_USER] = { "user", TYPE_ACCOUNT, INHERITED(user), .restarts = true },
    [KEY_GROUP] = { "group", TYPE_ACCOUNT, INHERITED(group), .restarts = true },
    [KEY_READY] = { "ready", TYPE_CHECK, CHILD(ready), .restarts = true },
    [KEY_HEALTH] = { "health", TYPE_CHECK, CHILD(health) },
    [KEY_ENV] = { "env", TYPE_ENV, INHERITED(env), .restarts = true },
    [KEY_STDOUT] = { "stdout", TYPE_DESTINATION, INHERITED(out) },
    [KEY_STDERR] = { "stderr", TYPE_DESTINATION, INHERITED(err) },
    [KEY_LISTEN] = { "listen", TYPE_LISTEN, CHILD(listen), .restarts = true },
    [KEY_INSTANCES] = { "instances", TYPE_INTEGER, GROUP(instances), .max = MAX_NODES },
    [KEY_STRATEGY] = { "strategy", TYPE_KEYWORD, GROUP(strategy), .keywords = strategies },
    [KEY_MAX_RESTARTS] = { "max-restarts", TYPE_INTEGER, GROUP(max_restarts), .endless = true,
                           .max = INT32_MAX },
    [KEY_RESTART] = { "restart", TYPE_KEYWORD, MEMBER(restart), .keywords = restarts },
    [KEY_ESSENTIAL] = { "essential", TYPE_BOOL, MEMBER(essential) },
    [KEY_AUTOSTART] = { "autostart", TYPE_BOOL, MEMBER(autostart) },
    [KEY_CGROUP] = { "cgroup", TYPE_KEYWORD, GLOBAL(cgroup), .keywords = cgroup_uses },
    [KEY_INCLUDE] = { "include", TYPE_INCLUDE, .home = HOME_GLOBALS },

    { "window", TYPE_DURATION, GROUP(window), .min = 1 },
    { "order", TYPE_KEYWORD, GROUP(order), .keywords = orders },
    { "backoff", TYPE_KEYWORD, INHERITED(backoff), .keywords = backoffs },
    { "backoff-base", TYPE_DURATION, INHERITED(backoff_base) },
    { "backoff-cap", TYPE_DURATION, INHERITED(backoff_cap) },

    { "directory", TYPE_PATH, INHERITED(directory), .restarts = true },
    { "umask", TYPE_MODE, INHERITED(umask), .restarts = true },
    { "nice", TYPE_INTEGER, INHERITED(nice), .restarts = true, .min = -20, .max = 19 },
    { "oom-score-adjust", TYPE_INTEGER, INHERITED(oom_score_adjust), .restarts = true, .min = -1000,
      .max = 1000 },
    { "env-file", TYPE_ENV_FILE, INHERITED(env_files), .restarts = true },
    { "rlimit", TYPE_RLIMIT, INHERITED(rlimits), .restarts = true },

    { "success-codes", TYPE_CODES, CHILD(success_codes) },
    { "stop-signal", TYPE_SIGNAL, INHERITED(stop_signal) },
    { "stop-scope", TYPE_KEYWORD, INHERITED(stop_scope), .keywords = scopes },
    { "shutdown", TYPE_DURATION, INHERITED(shutdown), .endless = true },
    { "kill", TYPE_BOOL, INHERITED(kill) },

    { "ready-timeout", TYPE_DURATION, INHERITED(ready_timeout), .endless = true, .min = 1 },
    { "health-interval", TYPE_DURATION, INHERITED(health_interval), .min = 1 },
    { "health-timeout", TYPE_DURATION, INHERITED(health_timeout), .min = 1 },
    { "health-failures", TYPE_INTEGER, INHERITED(health_failures), .min = 1, .max = 1000000 },

    { "log-format", TYPE_KEYWORD, INHERITED(log_format), .keywords = formats },
    { "log-size", TYPE_SIZE, INHERITED(log_size), .endless = true },
    { "log-keep", TYPE_INTEGER, INHERITED(log_keep), .max = 1000 },
    { "log-mode", TYPE_MODE, INHERITED(log_mode) },

    { "memory-max", TYPE_SIZE, QUOTA(memory_max), .restarts = true, .endless = true },
    { "cpu-max", TYPE_CPU, QUOTA(cpu_max), .restarts = true, .endless = true },
    { "pids-max", TYPE_INTEGER, QUOTA(pids_max), .restarts = true, .endless = true, .min = 1,
      .max = 4194304 },

    { "socket", TYPE_PATH, GLOBAL(socket) },
    { "admin-group", TYPE_GROUP, GLOBAL(admin_group) },
    { "viewer-group", TYPE_GROUP, GLOBAL(viewer_group) },
    { "event-history", TYPE_INTEGER, GLOBAL(event_history), .min = 1, .max = 10000000 },
};

static_assert(COUNT_OF(key_table) == KEY_COUNT, "KEY_COUNT is the number of rows");

const struct key *key_find(const char *name)
{
    int first = tolower((unsigned char)*name);

    for (const struct key *key = key_table; key < key_table + KEY_COUNT; key++)
        if (key->name[0] == first && value_is(name, key->name))
            return key;
    return nullptr;
}
