/* What can be wrong with specs whose every value is right. */
#include "config/loader.h"

#include "config/launch.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdckdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

struct listener {
    UT_hash_handle hh;
    const struct section *section;
};

/* The environment that a run would get, with stand-ins for what only a run has. */
static int rehearse(const struct section *section, int instance, string_vector *envp,
                    struct buf *why)
{
    const struct spec *child = section_child(section);
    bool watchdog = child->health && child->health->kind == CHECK_WATCHDOG;
    char name[MAX_NAME + 32];
    char number[32];
    const char *own[9] = { name, "SUPERVISED_EPOCH=1", "SUPERVISED_SOCKET=/" };
    size_t count = 3;

    snprintf(name, sizeof(name), "SUPERVISED_NAME=%s", child->name);
    if (child != section->spec) {
        snprintf(name, sizeof(name), "SUPERVISED_NAME=%s/%d", child->name, instance);
        snprintf(number, sizeof(number), "SUPERVISED_INSTANCE=%d", instance);
        own[count++] = number;
    }
    if (watchdog || (child->ready && child->ready->kind == CHECK_NOTIFY))
        own[count++] = "NOTIFY_SOCKET=/";
    if (watchdog)
        own[count++] = "WATCHDOG_USEC=1";
    if (child->listen)
        own[count++] = "LISTEN_FDS=1";
    return launch_environment(child, own, envp, why);
}

/* nullptr if it cannot be told before the start. */
static struct probe_target *rehearse_probe(const struct section *section, const struct check *probe,
                                           int instance)
{
    AUTO_BUF struct buf ignored = {};
    AUTO_FREE string_vector envp = nullptr;
    struct probe_target *target = nullptr;

    if (!strchr(probe->text, '$') || rehearse(section, instance, &envp, &ignored) == 0)
        launch_probe(probe, envp, &target, &ignored);
    return target;
}

static struct listener *find_listener(struct listener *listeners, const char *text)
{
    struct listener *listener;

    HASH_FIND_STR(listeners, text, listener);
    return listener;
}

static bool is_listened_on(struct listener *listeners, const struct address *address)
{
    static const uint8_t zeroes[15];
    bool ipv6 = address->family == AF_INET6;
    char any[32];

    if (find_listener(listeners, address->text))
        return true;
    if (address->family == AF_UNIX || (ipv6 ? memcmp(address->ip, zeroes, sizeof(zeroes)) != 0
                                            : address->ip[0] != IN_LOOPBACKNET))
        return false;
    snprintf(any, sizeof(any), ipv6 ? "tcp [::]:%u" : "tcp 0.0.0.0:%u", address->port);
    if (find_listener(listeners, any))
        return true;
    if (!address->localhost)
        return false;
    snprintf(any, sizeof(any), "tcp [::]:%u", address->port);
    if (find_listener(listeners, any))
        return true;
    snprintf(any, sizeof(any), "tcp [::1]:%u", address->port);
    return find_listener(listeners, any) != nullptr;
}

static void verify_probe(struct loader *loader, const struct section *section, enum key_id key,
                         const struct check *probe, struct listener *listeners)
{
    bool instances = section->spec->kind == KIND_GROUP;

    if (!probe || (probe->kind != CHECK_CONNECT && probe->kind != CHECK_HTTP) ||
        (!instances && !listeners))
        return;

    AUTO_FREE struct probe_target *first = rehearse_probe(section, probe, 0);
    AUTO_FREE struct probe_target *second = instances ? rehearse_probe(section, probe, 1) : nullptr;
    const char *answerer = nullptr;

    if (!first)
        return;
    bool held = is_listened_on(listeners, &first->address);
    if (second && strcmp(first->address.text, second->address.text) == 0 &&
        (held || !first->path || strcmp(first->path, second->path) == 0))
        answerer = "a sibling instance";
    if (held && probe->kind == CHECK_CONNECT)
        answerer = "the daemon's own `listen` socket";
    if (answerer)
        problems_error(&loader->problems, section->origin, section_line(loader, section, key),
                       "%s: %s would answer this probe, so it proves nothing; use %s%s",
                       key_table[key].name, answerer,
                       key == KEY_READY ? "`notify`" : "`watchdog`, which works through notify",
                       instances ? ", or an address with $SUPERVISED_INSTANCE in it" : "");
}

static void add_listeners(struct loader *loader, const struct section *section,
                          struct listener **listeners)
{
    const struct spec *child = section_child(section);

    for (const struct address *const *at = child ? child->listen : nullptr; at && *at; at++) {
        struct listener *listener = find_listener(*listeners, (*at)->text);

        if (listener && listener->section == section)
            problems_error(&loader->problems, section->origin,
                           section_line(loader, section, KEY_LISTEN),
                           "listen: `%s` names one address twice; keep one", section->name);
        if (!listener) {
            if (!(listener = loader_need(loader, piece_new(&loader->pieces, sizeof(*listener)))))
                return;
            HASH_ADD_KEYPTR(hh, *listeners, (*at)->text, strlen((*at)->text), listener);
        }
        listener->section = section;
    }
}

/* 0 if one of the paths can be run, or the errno that says most. */
static int find_program(const struct spec *child, char *const *paths)
{
    const char *directory = child->settings->directory;
    int error = ENOENT;

    for (; *paths; paths++) {
        AUTO_BUF struct buf path = {};
        struct stat status;

        if (**paths != '/' && directory)
            buf_printf(&path, "%s/", directory);
        buf_puts(&path, *paths);
        if (stat(buf_str(&path), &status) < 0) {
            /* The child's user may see into a folder that whoever checks cannot. */
            if (errno == EACCES && child->settings->identity)
                return 0;
        } else if (S_ISREG(status.st_mode) && (status.st_mode & 0111)) {
            return 0;
        } else {
            error = EACCES;
        }
    }
    return error;
}

static void verify_command(struct loader *loader, const struct section *section, enum key_id key,
                           const struct command *command, char *const *envp)
{
    const struct spec *child = section_child(section);
    struct launch launch = {};
    struct buf *why = &loader->why;

    buf_clear(why);
    if (command && launch_command(child, command, envp, &launch, why) == 0) {
        int error = find_program(child, launch.paths);
        AUTO_BUF struct buf name = {};

        launch_add_program(&launch, launch.argv[0], &name);
        if (error == ENOENT)
            buf_printf(why, "cannot find the program `%s`%s", buf_str(&name),
                       strchr(launch.argv[0], '/') ? "" : " in PATH");
        else if (error)
            buf_printf(why, "the program `%s` is not an executable file", buf_str(&name));
        launch_free(&launch);
    }
    if (why->len || why->failed)
        problems_error(&loader->problems, section->origin, section_line(loader, section, key),
                       "%s: %s", key_table[key].name, buf_str(why));
}

static void verify_check(struct loader *loader, const struct section *section, enum key_id key,
                         const struct check *check, char *const *envp)
{
    AUTO_FREE struct probe_target *target = nullptr;

    buf_clear(&loader->why);
    if (check && check->kind == CHECK_COMMAND)
        verify_command(loader, section, key, check->command, envp);
    else if (check && (check->kind == CHECK_CONNECT || check->kind == CHECK_HTTP) &&
             launch_probe(check, envp, &target, &loader->why) < 0)
        problems_error(&loader->problems, section->origin, section_line(loader, section, key),
                       "%s: %s", key_table[key].name, buf_str(&loader->why));
}

static void verify_start(struct loader *loader, const struct section *section)
{
    const struct spec *child = section_child(section);
    AUTO_FREE string_vector envp = nullptr;

    buf_clear(&loader->why);
    if (rehearse(section, 0, &envp, &loader->why) < 0) {
        problems_error(&loader->problems, section->origin, section_line(loader, section, KEY_ENV),
                       "`%s` cannot start: %s", section->name, buf_str(&loader->why));
        return;
    }
    verify_command(loader, section, child->command->form == COMMAND_SHELL ? KEY_SHELL : KEY_COMMAND,
                   child->command, envp);
    verify_command(loader, section, KEY_STOP_COMMAND, child->stop_command, envp);
    verify_check(loader, section, KEY_READY, child->ready, envp);
    verify_check(loader, section, KEY_HEALTH, child->health, envp);
}

/* The backoff that passes while a member that fails at once is restarted so many times. */
static nsec_t total_backoff(const struct spec *member, uint32_t restarts)
{
    const struct settings *settings = member->settings;
    nsec_t total = 0;
    nsec_t rest;

    if (member->restart == RESTART_TEMPORARY || settings->backoff == BACKOFF_NONE ||
        settings->backoff_base == 0)
        return 0;
    for (nsec_t delay = settings->backoff_base; restarts && delay < settings->backoff_cap;
         delay *= 2, restarts--)
        total += delay;
    if (ckd_mul(&rest, settings->backoff_cap, restarts) || ckd_add(&total, total, rest))
        return NEVER;
    return total;
}

static void verify_budget(struct loader *loader, const struct section *section)
{
    const nsec_t year = SEC * 365 * 86400;
    const struct spec *group = section->spec;
    const struct spec *slowest = nullptr;
    nsec_t longest = 0;

    if (group->max_restarts == UNLIMITED_RESTARTS)
        return;
    for (uint32_t i = 0; i < (group->instance ? 1 : group->member_count); i++) {
        const struct spec *member = group->instance ? group->instance : group->members[i];
        nsec_t total = total_backoff(member, group->max_restarts);

        if (total > longest) {
            longest = total;
            slowest = member;
        }
    }
    if (!slowest || longest < group->window)
        return;

    /* Twice the backoff leaves room for the time that each run takes to fail. */
    nsec_t step = longest < 30 * SEC ? SEC : 60 * SEC;
    AUTO_BUF struct buf advice = {};
    if (longest < year) {
        buf_puts(&advice, "`window = ");
        clock_add_duration(&advice, (2 * longest + step - 1) / step * step);
        buf_puts(&advice, "` would work");
    }
    problems_warn(&loader->problems, section->origin,
                  section_line(loader, section, KEY_MAX_RESTARTS),
                  "`max-restarts = %u` cannot be reached by `%s` alone, as its backoff spreads "
                  "that many restarts over more than the `window`; %s",
                  group->max_restarts, slowest->name,
                  advice.len ? buf_str(&advice) : "lower it, or write `unlimited`");
}

static void verify_quota(struct loader *loader, struct section *section)
{
    const struct entry *entries = section_entries(loader, section);

    for (uint32_t i = 0; loader->globals.cgroup == CGROUP_NO && i < section->entry_count; i++) {
        const struct key *key = &key_table[entries[i].key];
        const char *quota = (const char *)(section_child(section) ?: section->spec)->quota;

        if (key->home == HOME_QUOTA && *(const uint64_t *)(quota + key->offset) != UNLIMITED)
            section_error(loader, section, entries[i].line,
                          "%s cannot be enforced with `cgroup = no`", key->name);
    }
}

void verify_sections(struct loader *loader, bool programs)
{
    struct listener *listeners = nullptr;

    FOR_EACH_SECTION(section, loader)
        add_listeners(loader, section, &listeners);
    FOR_EACH_SECTION(section, loader) {
        const struct spec *child = section_child(section);

        if (problems_full(&loader->problems))
            break;
        if (!section->spec || section->damaged)
            continue;
        if (section->spec->kind == KIND_GROUP)
            verify_budget(loader, section);
        verify_quota(loader, section);
        if (!child)
            continue;
        verify_probe(loader, section, KEY_READY, child->ready, listeners);
        verify_probe(loader, section, KEY_HEALTH, child->health, listeners);
        if (programs)
            verify_start(loader, section);
    }
    HASH_CLEAR(hh, listeners);
}
