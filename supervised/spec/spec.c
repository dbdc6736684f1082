#include "spec/build.h"
#include "spec/keys.h"

#include <signal.h>
#include <string.h>

struct piece {
    struct piece *next;
    uint64_t data[];
};

const struct settings default_settings = {
    .kill = true,
    .stop_signal = SIGTERM,
    .umask = UNSET,
    .nice = UNSET,
    .oom_score_adjust = UNSET,
    .log_mode = 0640,
    .log_keep = 5,
    .health_failures = 3,
    .log_size = 50 << 20,
    .backoff_base = 100 * MSEC,
    .backoff_cap = 10 * SEC,
    .shutdown = 90 * SEC,
    .ready_timeout = NEVER,
    .health_interval = 10 * SEC,
    .health_timeout = 3 * SEC,
    .err.kind = DESTINATION_STDOUT,
};

const char *const spec_rlimit_names[] = {
    [RLIMIT_AS] = "as",           [RLIMIT_CORE] = "core",
    [RLIMIT_CPU] = "cpu",         [RLIMIT_DATA] = "data",
    [RLIMIT_FSIZE] = "fsize",     [RLIMIT_LOCKS] = "locks",
    [RLIMIT_MEMLOCK] = "memlock", [RLIMIT_MSGQUEUE] = "msgqueue",
    [RLIMIT_NICE] = "nice",       [RLIMIT_NOFILE] = "nofile",
    [RLIMIT_NPROC] = "nproc",     [RLIMIT_RSS] = "rss",
    [RLIMIT_RTPRIO] = "rtprio",   [RLIMIT_RTTIME] = "rttime",
    [RLIMIT_STACK] = "stack",     [RLIMIT_SIGPENDING] = "sigpending",
    [RLIM_NLIMITS] = nullptr,
};

void *piece_new(struct piece **pieces, size_t size)
{
    struct piece *piece = calloc(1, sizeof(*piece) + size);

    if (!piece)
        return nullptr;
    piece->next = *pieces;
    *pieces = piece;
    return piece->data;
}

char *piece_text(struct piece **pieces, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = piece_new(pieces, size);

    return copy ? memcpy(copy, text, size) : nullptr;
}

void pieces_free(struct piece *pieces)
{
    while (pieces) {
        struct piece *next = pieces->next;

        free(pieces);
        pieces = next;
    }
}

struct settings *settings_derive(const struct settings *parent)
{
    struct settings *settings = malloc(sizeof(*settings));

    if (!settings)
        return nullptr;
    *settings = *parent;
    settings->refs = 1;
    settings->parent = settings_ref(parent);
    settings->pieces = nullptr;
    return settings;
}

const struct settings *settings_ref(const struct settings *settings)
{
    if (settings && settings->refs)
        ((struct settings *)settings)->refs++;
    return settings;
}

void settings_unref(const struct settings *settings)
{
    struct settings *counted = (struct settings *)settings;

    if (!counted || !counted->refs || --counted->refs)
        return;
    settings_unref(counted->parent);
    pieces_free(counted->pieces);
    free(counted);
}

struct spec *spec_new(const char *name, enum kind kind, const struct settings *settings)
{
    size_t name_size = strlen(name) + 1;
    struct spec *spec = calloc(1, sizeof(*spec) + name_size);

    if (!spec)
        return nullptr;
    spec->name = memcpy(spec + 1, name, name_size);
    spec->settings = settings_ref(settings);
    spec->refs = 1;
    spec->kind = kind;
    spec->autostart = true;
    if (kind == KIND_GROUP) {
        spec->window = 60 * SEC;
        spec->max_restarts = UNLIMITED_RESTARTS;
    }
    return spec;
}

struct spec *spec_ref(struct spec *spec)
{
    if (spec)
        spec->refs++;
    return spec;
}

void spec_unref(struct spec *spec)
{
    if (!spec || --spec->refs)
        return;
    if (spec->kind == KIND_GROUP) {
        for (uint32_t i = 0; i < spec->member_count; i++)
            spec_unref(spec->members[i]);
        spec_unref(spec->instance);
    }
    settings_unref(spec->settings);
    pieces_free(spec->pieces);
    free(spec);
}

void spec_replace(struct spec **place, struct spec *spec)
{
    struct spec *old = *place;

    *place = spec_ref(spec);
    spec_unref(old);
}

bool spec_name_is_within(const char *name, const char *top)
{
    size_t length = strlen(top);

    return !length || (strncmp(name, top, length) == 0 && (!name[length] || name[length] == '/'));
}

bool spec_succeeds(const struct spec *child, int code)
{
    if (!child->success_codes)
        return code == 0;
    return code >= 0 && code <= UINT8_MAX && child->success_codes[code / 8] >> code % 8 & 1;
}

const char *spec_kind_name(enum kind kind)
{
    return kind == KIND_GROUP ? "group" : "child";
}

const char *spec_strategy_name(enum strategy strategy)
{
    return key_table[KEY_STRATEGY].keywords[strategy];
}
