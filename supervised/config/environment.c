/* A child's environment: the daemon's, then the user's, `env-file`, `env`, and our own on top. */
#include "config/launch.h"

#include "config/dotenv.h"
#include "config/files.h"
#include "spec/build.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <uthash.h>

/* The second counts replaced values too, which bounds the time that a start may take. */
enum { MAX_ENV_FILE = 1024 * 1024, MAX_ASSIGNED = 4 * 1024 * 1024 };

struct variable {
    UT_hash_handle hh;
    char entry[];
};

struct environment {
    struct variables own;
    struct variable *assigned;
    struct piece *pieces;
    size_t assigned_size;
    bool other_user;
};

static bool begins(const char *text, const char *prefix)
{
    return *text == *prefix && strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Whether one of the daemon's entries was meant for the daemon alone. */
static bool is_withheld(const struct environment *environment, const char *entry)
{
    if (environment->other_user && (begins(entry, "USER=") || begins(entry, "LOGNAME=")))
        return true;
    return begins(entry, "NOTIFY_SOCKET=") || begins(entry, "LISTEN_FD") ||
           begins(entry, "LISTEN_PID") || begins(entry, "WATCHDOG_USEC=") ||
           begins(entry, "WATCHDOG_PID=") || begins(entry, "SUPERVISED_INSTANCE=");
}

static struct variable *find_assigned(const struct environment *environment, const char *name,
                                      size_t size)
{
    struct variable *variable;

    HASH_FIND(hh, environment->assigned, name, size, variable);
    return variable;
}

/* The value that stands above the daemon's, or nullptr. */
static const char *find_override(const struct environment *environment, const char *name,
                                 size_t size)
{
    const char *own = environment->own.find(environment->own.context, name, size);
    const struct variable *variable = own ? nullptr : find_assigned(environment, name, size);

    return variable ? variable->entry + size + 1 : own;
}

static const char *find(const void *context, const char *name, size_t size)
{
    struct variables daemon = variables_of(environ);
    const char *value = find_override(context, name, size);

    if (value)
        return value;
    value = daemon.find(daemon.context, name, size);
    return value && !is_withheld(context, value - size - 1) ? value : nullptr;
}

static int assign(void *context, const char *entry, size_t name_size, struct buf *why)
{
    struct environment *environment = context;
    size_t size = strlen(entry) + 1;

    if (environment->own.find(environment->own.context, entry, name_size))
        return 0;
    environment->assigned_size += sizeof(struct variable) + size;
    if (environment->assigned_size > MAX_ASSIGNED)
        return buf_fail(why, -E2BIG, "the environment is larger than the limit of 4 MiB");

    struct variable *old = find_assigned(environment, entry, name_size);
    struct variable *variable = piece_new(&environment->pieces, sizeof(*variable) + size);
    if (old)
        HASH_DEL(environment->assigned, old);
    if (variable) {
        memcpy(variable->entry, entry, size);
        HASH_ADD_KEYPTR(hh, environment->assigned, variable->entry, name_size, variable);
    }
    return variable && variable->hh.tbl ? 0 : buf_fail(why, -ENOMEM, "out of memory");
}

static int assign_pair(struct environment *environment, const char *name, const char *value,
                       struct buf *why)
{
    AUTO_BUF struct buf entry = {};

    buf_printf(&entry, "%s=%s", name, value);
    if (entry.failed)
        return buf_fail(why, -ENOMEM, "out of memory");
    return assign(environment, buf_str(&entry), strlen(name), why);
}

static int assign_user(struct environment *environment, const struct identity *user,
                       struct buf *why)
{
    int error = assign_pair(environment, "HOME", user->home && *user->home ? user->home : "/", why);

    if (!error && user->name)
        error = assign_pair(environment, "USER", user->name, why);
    if (!error && user->name)
        error = assign_pair(environment, "LOGNAME", user->name, why);
    return error;
}

static int assign_file(const struct env_file *file, const struct assigner *assigner,
                       struct buf *why)
{
    AUTO_BUF struct buf name = {};
    AUTO_BUF struct buf path = {};
    AUTO_BUF struct buf cause = {};
    AUTO_FREE char *text = nullptr;
    size_t size = 0;
    uint32_t line = 0;

    int error = words_value(file->text, &assigner->variables, &name, &cause);
    path_resolve(&path, file->folder, buf_str(&name));
    if (!error && path.failed)
        error = buf_fail(&cause, -ENOMEM, "out of memory");
    if (!error)
        error = file_read(buf_str(&path), MAX_ENV_FILE, &text, &size, &cause);
    if (error == -EFBIG)
        buf_puts(&cause, "larger than the limit of 1 MiB");
    if (!error)
        error = dotenv_parse(text, size, assigner, &line, &cause);
    if (!error)
        return 0;

    buf_printf(why, "env-file %s", strchr(file->text, '$') ? file->text : buf_str(&path));
    if (line)
        buf_printf(why, ":%u", line);
    return buf_fail(why, error, ": %s", buf_str(&cause));
}

static size_t count_entries(const char *const *entries, size_t *bytes)
{
    size_t count = 0;

    for (; entries && entries[count]; count++)
        if (bytes)
            *bytes += strlen(entries[count]) + 1;
    return count;
}

static string_vector pack(const struct environment *environment, const char *const *own)
{
    size_t bytes = environment->assigned_size;
    size_t count = count_entries((const char *const *)environ, nullptr) +
                   count_entries(own, &bytes) + HASH_COUNT(environment->assigned);
    char **vector = malloc((count + 1) * sizeof(*vector) + bytes);

    if (!vector)
        return nullptr;
    char **slot = vector;
    char *room = (char *)(vector + count + 1);
    for (char **entry = environ; entry && *entry; entry++)
        if (!is_withheld(environment, *entry) &&
            !find_override(environment, *entry, (size_t)(strchrnul(*entry, '=') - *entry)))
            *slot++ = *entry;
    for (struct variable *variable = environment->assigned; variable; variable = variable->hh.next)
        room = stpcpy(*slot++ = room, variable->entry) + 1;
    for (; own && *own; own++)
        room = stpcpy(*slot++ = room, *own) + 1;
    *slot = nullptr;
    return vector;
}

int launch_environment(const struct spec *child, const char *const *own, string_vector *envp,
                       struct buf *why)
{
    const struct settings *settings = child->settings;
    struct environment environment = {
        .own = variables_of((char *const *)own),
        .other_user = settings->identity && settings->identity->uid != (uid_t)-1,
    };
    const struct assigner assigner = { { find, &environment }, assign, &environment };
    int error = environment.other_user ? assign_user(&environment, settings->identity, why) : 0;

    for (const struct env_file *const *file = settings->env_files; !error && file && *file; file++)
        error = assign_file(*file, &assigner, why);
    for (const char *const *text = settings->env; !error && text && *text; text++)
        error = dotenv_assign(*text, &assigner, why);

    string_vector vector = error ? nullptr : pack(&environment, own);
    HASH_CLEAR(hh, environment.assigned);
    pieces_free(environment.pieces);
    if (!vector)
        return error ? error : buf_fail(why, -ENOMEM, "out of memory");
    *envp = vector;
    return 0;
}
