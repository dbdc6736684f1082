#include "supervisectl/import/keys.h"

#include "common/text.h"
#include "common/value.h"
#include "supervisectl/import/logs.h"
#include "supervisectl/import/quote.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/un.h>

/* One section on its way into ours. */
struct job {
    struct scope scope;
    struct writer *writer;
    const struct section *section;
    bool fastcgi;
    bool foreground; /* supervisord's `nodaemon` */
    bool logs_written;
    unsigned long umask;
    struct buf *why; /* not empty: the section cannot run */
};

struct rule {
    const char *key;
    void (*write)(struct job *job, const struct entry *entry);
    const char *fallback; /* supervisord's default, where it is not ours */
    const char *reason;   /* why it is left out; with no `write` either, it is read elsewhere */
};

static void refuse(struct job *job, const char *cause)
{
    if (job->why->len == 0)
        buf_puts(job->why, cause);
}

static void write_value(struct job *job, const char *key, const char *text)
{
    AUTO_BUF struct buf value = {};

    quote_value(&value, text);
    if (value.len >= PATH_MAX)
        refuse(job, writer_format(job->writer, "its `%s` is too long", key));
    writer_key(job->writer, key, "%s", writer_keep(job->writer, &value));
}

/* Some values are spelt alike in both files, so a variable can stay one. Returns nullptr if it
 * wrote that, and otherwise the value. */
static const char *pass_variable(struct job *job, const struct entry *entry, const char *key,
                                 const char *fallback)
{
    enum moment moment = expand_is_variable(entry->value) ? AT_LOAD : AT_IMPORT;
    const char *text = expand(&job->scope, entry, moment, fallback);

    if (!strchr(text, MARK_WHOLE))
        return text;
    write_value(job, key, text);
    return nullptr;
}

/* Without a `directory`, the daemon would look for such a program beside its own file. */
static bool needs_directory(const struct job *job, const char *command)
{
    command += strspn(command, "\"' \t\n");
    return !job->scope.directory && !section_get(job->section, "directory") && *command != '/' &&
           *command != MARK_WHOLE && command[strcspn(command, "/ \t\n")] == '/';
}

static bool is_one_quoted_word(const char *command)
{
    const char *end = *command == '"' || *command == '\'' ? strchr(command + 1, *command) : nullptr;

    return end && !end[1] && strchr(command, ' ');
}

static void write_command(struct job *job, const struct entry *entry)
{
    const char *command = expand(&job->scope, entry, AT_START, nullptr);
    AUTO_BUF struct buf words = {};
    AUTO_BUF struct buf why = {};

    if (job->fastcgi) {
        writer_comment(job->writer, "A FastCGI program expects its socket as standard input.");
        buf_puts(&words, "/bin/sh -c 'unset LISTEN_FDS LISTEN_PID; exec \"$@\" <&3 3<&-' sh ");
    }
    if (syntax_command(command, &words, &why) < 0)
        refuse(job, buf_str(&why));
    else if (words.len > IMPORT_MAX_VALUE)
        refuse(job, "its command is longer than 64 KiB");
    writer_key(job->writer, "command", "%s", writer_keep(job->writer, &words));
    syntax_note_pasted(job->writer, entry->place, command);
    if (is_one_quoted_word(command))
        writer_note(job->writer, entry->place,
                    "the quotes make all of `command` the program's name, for supervisord too");
    if (needs_directory(job, command))
        write_value(job, "directory", expand_path(&job->scope, entry, "."));
}

static void write_directory(struct job *job, const struct entry *entry)
{
    const char *path = expand(&job->scope, entry, AT_LOAD, nullptr);

    write_value(job, "directory", expand_path(&job->scope, entry, path));
}

/* The first colon that belongs to no variable's default, or the end. */
static char *find_colon(char *text)
{
    while (*text && *text != ':')
        text = *text == MARK_WHOLE ? strchrnul(text, MARK_END) : text + 1;
    return text;
}

static void write_user(struct job *job, const struct entry *entry)
{
    AUTO_BUF struct buf why = {};
    struct scope outer = job->scope;
    int64_t uid;

    outer.own = nullptr;
    char *user = writer_format(job->writer, "%s", expand(&outer, entry, AT_LOAD, nullptr));
    char *group = find_colon(user);

    if (*group)
        *group++ = '\0';
    else
        group = nullptr;
    if (*user == '\0' || (group && (*group == '\0' || *find_colon(group)))) {
        refuse(job, "its user is empty, or no name");
        return;
    }
    write_value(job, "user", user);
    if (group) {
        writer_note(job->writer, entry->place,
                    "supervisord takes no group in `user`; it is a key of its own here");
        write_value(job, "group", group);
    }
    if (value_integer(user, INT64_MIN, INT64_MAX, &uid, &why) < 0) {
        if (!strchr(user, MARK_WHOLE) && !getpwnam(user))
            writer_note(job->writer, entry->place, "this machine has no user `%s`", user);
    } else if (uid < 0 || uid >= UINT32_MAX) {
        refuse(job, "its user is not a valid uid");
    } else if (!group && !getpwuid((uid_t)uid)) {
        writer_note(job->writer, entry->place,
                    "this machine has no user %s, so the group is taken to be %s too", user, user);
        writer_key(job->writer, "group", "%" PRId64, uid);
    }
}

static void write_umask(struct job *job, const struct entry *entry)
{
    const char *text = pass_variable(job, entry, "umask", "022");
    char *end;

    job->umask |= 007; /* while it is not known, logs are not for everybody */
    if (!text)
        return;
    unsigned long mask = strtoul(text + (strncmp(text, "0o", 2) == 0 ? 2 : 0), &end, 8);

    if (*text == '\0' || *end != '\0' || mask > 0777) {
        entry_leave_out(job->writer, entry, "it is not an octal mode");
        return;
    }
    writer_key(job->writer, "umask", "%03lo", mask);
    job->umask = mask;
}

static void write_autorestart(struct job *job, const struct entry *entry)
{
    AUTO_BUF struct buf why = {};
    const char *text = expand(&job->scope, entry, AT_IMPORT, "unexpected");
    const char *type = "transient";
    bool always;

    if (value_bool(text, &always, &why) == 0)
        type = always ? "permanent" : "temporary";
    else if (strcasecmp(text, "unexpected") != 0)
        entry_leave_out(job->writer, entry, "it is none of true, false and unexpected");
    writer_key(job->writer, "restart", "%s", type);
}

static void write_exitcodes(struct job *job, const struct entry *entry)
{
    AUTO_BUF struct buf codes = {};
    AUTO_BUF struct buf why = {};
    char *rest = writer_format(job->writer, "%s", expand(&job->scope, entry, AT_IMPORT, "0"));
    bool seen[256] = { false };
    int64_t code;

    while (rest) {
        if (value_integer(source_trim(strsep(&rest, ",")), 0, 255, &code, &why) < 0) {
            entry_leave_out(job->writer, entry, buf_str(&why));
            return;
        }
        if (!seen[code])
            buf_printf(&codes, "%s%" PRId64, codes.len ? " " : "", code);
        seen[code] = true;
    }
    writer_key(job->writer, "success-codes", "%s", buf_str(&codes));
}

static void write_stopsignal(struct job *job, const struct entry *entry)
{
    AUTO_BUF struct buf why = {};
    const char *text = pass_variable(job, entry, "stop-signal", "TERM");
    char name[SIGNAL_NAME_SIZE];
    int signal;

    if (!text)
        return;
    if (value_signal(text, &signal, &why) < 0)
        entry_leave_out(job->writer, entry, buf_str(&why));
    else
        writer_key(job->writer, "stop-signal", "%s", value_signal_name(signal, name));
}

static void write_stopwaitsecs(struct job *job, const struct entry *entry)
{
    if (!expand_is_variable(entry->value) || pass_variable(job, entry, "shutdown", "10"))
        writer_key(job->writer, "shutdown", "%" PRId64 "s",
                   expand_integer(&job->scope, entry, 0, INT32_MAX, 10));
}

static void write_stopasgroup(struct job *job, const struct entry *entry)
{
    if (expand_bool(&job->scope, entry, false))
        writer_key(job->writer, "stop-scope", "all");
}

static void check_killasgroup(struct job *job, const struct entry *entry)
{
    if (!expand_bool(&job->scope, entry, true))
        entry_leave_out(job->writer, entry, "a child's descendants always end with it");
}

static void check_startsecs(struct job *job, const struct entry *entry)
{
    if (expand_integer(&job->scope, entry, 0, INT32_MAX, 0) > 0)
        entry_leave_out(job->writer, entry,
                        "a child is running once it has started, unless it has a `ready` check");
}

static void check_events(struct job *job, const struct entry *entry)
{
    if (expand_bool(&job->scope, entry, false))
        entry_leave_out(job->writer, entry, "follow output with `supervisectl logs -f`");
}

static void write_environment(struct job *job, const struct entry *entry)
{
    variables_write(job->writer, entry->place,
                    job->scope.program ? job->scope.own : job->scope.shared);
}

/* The keys on logs mean something only together, so the first brings in the rest. */
static void write_logs(struct job *job, const struct entry *)
{
    if (!job->logs_written)
        logs_write(&job->scope, job->section);
    job->logs_written = true;
}

static bool is_tcp_address(struct writer *writer, const char *text)
{
    AUTO_BUF struct buf why = {};
    const char *colon = strchrnul(text, ':');
    const char *host = writer_copy(writer, text, (size_t)(colon - text));
    struct in_addr address;
    int64_t port;

    return *colon && value_integer(colon + 1, 1, UINT16_MAX, &port, &why) == 0 &&
           (strcmp(host, "localhost") == 0 || inet_pton(AF_INET, host, &address) == 1);
}

static void write_socket(struct job *job, const struct entry *entry)
{
    if (!job->fastcgi) {
        entry_leave_unknown(job->writer, entry, nullptr);
        return;
    }
    const char *url = expand(&job->scope, entry, AT_IMPORT, nullptr);

    if (strncmp(url, "unix:///", 8) == 0 &&
        strlen(url + 7) < sizeof((struct sockaddr_un){}.sun_path))
        write_value(job, "listen", writer_format(job->writer, "unix %s", url + 7));
    else if (strncmp(url, "tcp://", 6) == 0 && is_tcp_address(job->writer, url + 6))
        write_value(job, "listen", writer_format(job->writer, "tcp %s", url + 6));
    else
        refuse(job, "its socket is neither unix:///PATH nor tcp://ADDRESS:PORT");
}

static const struct rule program_rules[] = {
    { "command", .write = write_command },
    { "directory", .write = write_directory },
    { "user", .write = write_user },
    { "umask", .write = write_umask },
    { "environment", .write = write_environment },
    { "autorestart", .write = write_autorestart, .fallback = "unexpected" },
    { "exitcodes", .write = write_exitcodes },
    { "stopsignal", .write = write_stopsignal },
    { "stopwaitsecs", .write = write_stopwaitsecs, .fallback = "10" },
    { "stopasgroup", .write = write_stopasgroup },
    { "killasgroup", .write = check_killasgroup },
    { "startsecs", .write = check_startsecs },
    { "startretries", .reason = "retries go on, ever more slowly; see `max-restarts`" },
    { "serverurl", .reason = "children find the daemon at $SUPERVISED_SOCKET" },
    { "socket", .write = write_socket },
    { "socket_backlog", .reason = "`listen` has no such setting" },
    { "socket_owner", .reason = "`listen` has no such setting" },
    { "socket_mode", .reason = "`listen` has no such setting" },
    { "stdout_events_enabled", .write = check_events },
    { "stderr_events_enabled", .write = check_events },
    { "stdout_capture_maxbytes", .reason = "there is no capture mode" },
    { "stderr_capture_maxbytes", .reason = "there is no capture mode" },
    { .key = "autostart" },
    { .key = "priority" },
    { .key = "process_name" },
    { .key = "numprocs" },
    { .key = "numprocs_start" },
    { "redirect_stderr", .write = write_logs },
    { "stdout_logfile", .write = write_logs },
    { "stdout_logfile_maxbytes", .write = write_logs },
    { "stdout_logfile_backups", .write = write_logs },
    { "stdout_syslog", .write = write_logs },
    { "stderr_logfile", .write = write_logs },
    { "stderr_logfile_maxbytes", .write = write_logs },
    { "stderr_logfile_backups", .write = write_logs },
    { "stderr_syslog", .write = write_logs },
    {},
};

static bool applies_in_background(struct job *job, const struct entry *entry)
{
    if (job->foreground)
        entry_leave_out(job->writer, entry, "with nodaemon, supervisord ignores it too");
    return !job->foreground;
}

static void write_daemon_directory(struct job *job, const struct entry *entry)
{
    if (!applies_in_background(job, entry))
        return;
    job->scope.directory =
        expand_path(&job->scope, entry, expand(&job->scope, entry, AT_LOAD, nullptr));
    write_value(job, "directory", job->scope.directory);
}

static void write_daemon_umask(struct job *job, const struct entry *entry)
{
    if (applies_in_background(job, entry))
        write_umask(job, entry);
}

static void check_nodaemon(struct job *job, const struct entry *entry)
{
    if (!job->foreground)
        entry_leave_out(job->writer, entry, "the daemon always stays in the foreground");
}

static void write_minfds(struct job *job, const struct entry *entry)
{
    int64_t count = expand_integer(&job->scope, entry, 0, INT32_MAX, 1024);

    if (count <= 1024) {
        entry_leave_out(job->writer, entry, "children keep the limit that the daemon was given");
        return;
    }
    writer_note(job->writer, entry->place, "`minfds` was a minimum, and `rlimit` is exact");
    writer_key(job->writer, "rlimit", "nofile %" PRId64, count);
}

#define OWN_LOG "the daemon's own messages go to its stderr"

static const struct rule daemon_rules[] = {
    { "user", .write = write_user },
    { "environment", .write = write_environment },
    { "directory", .write = write_daemon_directory },
    { "umask", .write = write_daemon_umask },
    { "nodaemon", .write = check_nodaemon },
    { "minfds", .write = write_minfds },
    { "minprocs", .reason = "children keep the limit that the daemon was given" },
    { "logfile", .reason = OWN_LOG },
    { "logfile_maxbytes", .reason = OWN_LOG },
    { "logfile_backups", .reason = OWN_LOG },
    { "loglevel", .reason = OWN_LOG },
    { "silent", .reason = OWN_LOG },
    { "pidfile", .reason = "the daemon stays in the foreground, and writes none" },
    { "childlogdir", .reason = "output with no file of its own goes to the console" },
    { "nocleanup", .reason = "there are no temporary logs" },
    { "strip_ansi", .reason = "output is kept as it is written" },
    { "identifier", .reason = "a daemon is known by its socket" },
    {},
};

static void write_entry(struct job *job, const struct rule *rules, const struct entry *entry)
{
    struct suggestion suggestion = { .word = entry->key };

    for (const struct rule *rule = rules; rule->key; rule++) {
        if (strcmp(rule->key, entry->key) != 0) {
            text_suggest(&suggestion, rule->key);
            continue;
        }
        if (rule->write)
            rule->write(job, entry);
        else if (rule->reason)
            entry_leave_out(job->writer, entry, rule->reason);
        return;
    }
    entry_leave_unknown(job->writer, entry, suggestion.best);
}

static void write_entries(struct job *job, const struct rule *rules)
{
    const struct entry *entry;

    STAILQ_FOREACH(entry, &job->section->entries, link)
        if (entry_begin(job->writer, entry))
            write_entry(job, rules, entry);
    for (const struct rule *rule = rules; rule->key; rule++) {
        struct entry usual = { .place = job->section->place,
                               .key = rule->key,
                               .value = rule->fallback };

        if (rule->fallback && !section_get(job->section, rule->key))
            rule->write(job, &usual);
    }
}

static const struct variable *read_environment(struct job *job)
{
    const struct entry *entry = section_get(job->section, "environment");
    struct variable *list = nullptr;

    if (section_get(job->section, "user"))
        job->scope.changes_user = true;
    if (entry)
        syntax_environment(job->writer, entry->place, expand(&job->scope, entry, AT_START, nullptr),
                           &list, job->why);
    return list;
}

/* Programs read these to tell which of several copies they are. */
static void write_identity(struct job *job, struct scope outer)
{
    const struct entry *entry = section_get(job->section, "process_name");
    struct variable variables[] = {
        { nullptr, "SUPERVISOR_GROUP_NAME", outer.group },
        { nullptr, "SUPERVISOR_PROCESS_NAME",
          entry ? expand(&job->scope, entry, AT_START, nullptr) : outer.program },
    };

    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (!variable_value(job->scope.own, variables[i].name) &&
            !variable_value(outer.shared, variables[i].name))
            variables_write(job->writer, job->section->place, &variables[i]);
}

int keys_of_program(struct scope scope, const struct section *section, bool fastcgi,
                    struct buf *why)
{
    struct job job = { scope, scope.writer, section, .fastcgi = fastcgi, .why = why };

    job.scope.own = read_environment(&job);
    if (!section_get(section, "command"))
        refuse(&job, "it has no command");
    if (fastcgi && !section_get(section, "socket"))
        refuse(&job, "it has no socket");
    if (why->len > 0)
        return -EINVAL;
    write_entries(&job, program_rules);
    write_identity(&job, scope);
    return why->len > 0 ? -EINVAL : 0;
}

int keys_of_daemon(struct scope *scope, const struct section *section, struct buf *why)
{
    struct job job = { *scope, scope->writer, section, .umask = 022, .why = why };

    writer_key(job.writer, "env", "SUPERVISOR_ENABLED=1");
    if (section) {
        job.foreground = expand_bool(scope, section_get(section, "nodaemon"), false);
        job.scope.shared = read_environment(&job);
        write_entries(&job, daemon_rules);
    }
    writer_key(job.writer, "log-mode", "%04lo", (0666 & ~job.umask) | 0600);
    *scope = job.scope;
    return why->len > 0 ? -EINVAL : 0;
}
