#include "supervisectl/commands.h"

#include "common/text.h"
#include "supervisectl/import/import.h"
#include "supervisectl/view.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

static int run_import(const struct request *request)
{
    return import_run(request->operands[0]);
}

/* `top` is a program of its own, so that no other command has to load curses. */
static int run_top(const struct request *request)
{
    static const char *const folders[] = { "", "../libexec/supervised/" };
    const struct options *options = &request->options;
    const char *argv[8] = { "supervisectl-top" };
    const char **next = argv + 1;
    char self[PATH_MAX] = "";

    if (options->host_count > 1) {
        view_complain(nullptr, "`top` shows one host at a time");
        return EXIT_USAGE;
    }
    if (options->socket)
        *next++ = "-s", *next++ = options->socket;
    if (options->host_count)
        *next++ = "-H", *next++ = options->hosts[0];
    if (request->operand_count)
        *next++ = "--", *next++ = request->operands[0];

    char *slash =
        readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? strrchr(self, '/') : nullptr;
    for (size_t i = 0; slash && i < COUNT_OF(folders); i++) {
        AUTO_BUF struct buf path = {};

        buf_printf(&path, "%.*s/%s%s", (int)(slash - self), self, folders[i], argv[0]);
        execv(buf_str(&path), (char *const *)argv);
    }
    execvp(argv[0], (char *const *)argv);
    view_complain(nullptr, "cannot run %s: %m", argv[0]);
    return EXIT_REFUSED;
}

#define OWN_NAME_NOTE "Inside a child, NAME and --epoch default to its own.\n"

/* clang-format off */
const struct command commands[] = {
    { "status", .heading = "Look", .run = status_run, .operands = { PARAM_NAME },
      .summary = "show the tree, and why anything is not running",
      .details = "Shows NAME and all below it, or the whole tree. SINCE is the time in that state.\n"
                 "ATTEMPTS counts the restarts since the node last ran well.\n",
      .examples = "status\nstatus app/db --json\n-H web1 -H web2 status\n" },
    { "health", .run = health_run, .operands = { PARAM_NAME },
      .summary = "succeed if all that should be up is running",
      .details = "Exits 3, listing each cause, if a node at or below NAME is starting, stopping,\n"
                 "restarting or abandoned, if a group there has failed for good, or if NAME itself\n"
                 "is stopped without having finished.\n",
      .examples = "health\nhealth app/web\n" },
    { "logs", .run = logs_run, .operands = { PARAM_NAME },
      .options = PARAM_BIT(PARAM_LINES) | PARAM_BIT(PARAM_FOLLOW) | PARAM_BIT(PARAM_TIMESTAMPS),
      .summary = "print recent output, across restarts",
      .details = "A group's lines are merged in order. Colours are kept on a terminal, and other\n"
                 "controls show as \\xNN.\n",
      .examples = "logs app/db\nlogs app -n 20 -f\n" },
    { "events", .run = events_run, .operands = { PARAM_NAME },
      .options = PARAM_BIT(PARAM_SINCE) | PARAM_BIT(PARAM_NO_FOLLOW),
      .summary = "follow starts, exits and restarts",
      .details = "Prints the retained history, then each event as it happens.\n",
      .examples = "events\nevents app --no-follow --json\n" },
    { "top", .run = run_top, .operands = { PARAM_NAME }, .traits = REFUSES_JSON,
      .summary = "watch and steer the tree on a full screen",
      .details = "Shows state, CPU, memory, the latest events and the selected node's output.\n",
      .examples = "top\n-H web1 top app\n" },
    { "metrics", .run = metrics_run, .operands = { PARAM_NAME }, .traits = REFUSES_JSON,
      .summary = "print the tree's figures for Prometheus",
      .details = "Several hosts make one exposition, in which each sample has a host label.\n",
      .examples = "metrics\n" },

    { "start", .heading = "Change", .run = start_run, .operands = { PARAM_NAME }, .required = 1,
      .traits = TAKES_NAMES,
      .summary = "start nodes, and wait until they are ready",
      .details = "A group's members start too, if they were stopped or have failed for good. If\n"
                 "one fails first, prints the cause and its last lines of output.\n",
      .examples = "start app/db app/web\n" },
    { "stop", .run = in_turn_run, .operands = { PARAM_NAME }, .required = 1,
      .traits = TAKES_NAMES,
      .summary = "stop nodes, and wait until they are down",
      .details = "Takes the names in turn. A node stays stopped until `start`, and its siblings\n"
                 "are left alone.\n",
      .examples = "stop app/web app/db\nstop /\n" },
    { "restart", .run = in_turn_run, .operands = { PARAM_NAME }, .required = 1,
      .options = PARAM_BIT(PARAM_ROLLING), .traits = TAKES_NAMES,
      .summary = "stop nodes and start them again",
      .details = "Takes the names in turn. With --rolling, each member is ready before the next is\n"
                 "touched, and the first that fails ends the roll.\n",
      .examples = "restart app/db\nrestart --rolling app/web\n" },
    { "reload", .run = reload_run, .options = PARAM_BIT(PARAM_DRY_RUN),
      .summary = "apply the changes in the file",
      .details = "Prints each node that is added, removed, restarted or updated in place, with the\n"
                 "key that causes it. A file with an error changes nothing.\n",
      .examples = "reload --dry-run\nreload\n" },
    { "scale", .run = scale_run, .operands = { PARAM_NAME, PARAM_COUNT }, .required = 2,
      .summary = "set the number of a child's instances",
      .details = "Adds or removes the highest instances, and touches no other.\n",
      .examples = "scale app/web 8\n" },
    { "signal", .run = call_run, .operands = { PARAM_NAME, PARAM_SIGNAL }, .required = 2,
      .summary = "send a signal",
      .details = "SIGNAL is a name, with or without SIG, or a number.\n",
      .examples = "signal nginx HUP\n" },
    { "start-child", .run = start_child_run, .operands = { PARAM_NAME }, .required = 1,
      .options = PARAM_BIT(PARAM_KIND), .traits = TAKES_SPEC,
      .summary = "add a node that is not in the file",
      .details = "Each --KEY is a key of the file. The words after -- are run as they are. The node\n"
                 "lasts until `stop-child` or the daemon's exit.\n",
      .examples = "start-child backup --restart temporary --env LEVEL=9 -- backup /srv\n"
                  "start-child jobs --kind group --order parallel\n" },
    { "stop-child", .run = stop_child_run, .operands = { PARAM_NAME }, .required = 1,
      .summary = "stop a node and remove it",
      .details = "Succeeds also if there is no such node.\n",
      .examples = "stop-child backup\n" },
    { "shutdown", .run = call_run, .options = PARAM_BIT(PARAM_ACTION),
      .summary = "stop the tree in order and end the daemon",
      .details = "Returns once the daemon has taken the order.\n",
      .examples = "shutdown\nshutdown --action reboot\n" },

    { "publish", .heading = "Track runs", .run = verdict_run,
      .operands = { PARAM_NAME, PARAM_EVENT }, .required = 2,
      .options = PARAM_BIT(PARAM_EPOCH), .traits = TAKES_OWN_NAME,
      .summary = "record a lifecycle event",
      .details = "EVENT is started, running, suspending, losing-locality, completed or failed.\n"
                 "For a child, `running` says that it is ready, and `completed` or `failed` ends\n"
                 "that run. Exits 3 if the event was not applied.\n" OWN_NAME_NOTE,
      .examples = "publish running\npublish app/db failed --epoch 7\n" },
    { "query", .run = query_run, .operands = { PARAM_NAME }, .required = 1,
      .traits = TAKES_OWN_NAME,
      .summary = "print a target's last record",
      .details = "Inside a child, NAME defaults to its own.\n",
      .examples = "query app/db --json\n" },
    { "await", .run = await_run, .operands = { PARAM_NAME }, .required = 1,
      .options = PARAM_BIT(PARAM_EPOCH) | PARAM_BIT(PARAM_TIMEOUT), .traits = TAKES_OWN_NAME,
      .summary = "wait until a run is over",
      .details = "Exits 0 if it completed, 3 if it failed or was superseded, and 5 on a timeout.\n"
                 OWN_NAME_NOTE,
      .examples = "await app/migrate --timeout 10m\nawait job --epoch 7\n" },
    { "admission", .run = verdict_run, .operands = { PARAM_NAME }, .required = 1,
      .options = PARAM_BIT(PARAM_EPOCH), .traits = TAKES_OWN_NAME,
      .summary = "ask whether a run may still be given work",
      .details = "Exits 3 if that run is over or has been replaced.\n" OWN_NAME_NOTE,
      .examples = "admission job --epoch 7\n" },
    { "observe", .run = observe_run, .operands = { PARAM_NAME }, .required = 1,
      .options = PARAM_BIT(PARAM_EPOCH), .traits = TAKES_OWN_NAME,
      .summary = "follow a target's records",
      .details = "Prints the current record, if any, then each new one.\n" OWN_NAME_NOTE,
      .examples = "observe app/db\n" },
    { "observe-activity", .run = activity_run, .options = PARAM_BIT(PARAM_EPOCH),
      .summary = "follow targets as they come and go",
      .details = "A target is active while it has a record or an observer.\n",
      .examples = "observe-activity --json\n" },
    { "remove-target", .run = call_run, .operands = { PARAM_NAME }, .required = 1,
      .summary = "forget an external target",
      .details = "Ends its observers and fails its waiters. For a node, use `stop-child`.\n",
      .examples = "remove-target job\n" },

    { "import", .heading = "Other", .run = run_import, .operands = { PARAM_FILE }, .required = 1,
      .traits = REFUSES_HOSTS | REFUSES_JSON,
      .summary = "translate a supervisord file or a Procfile",
      .details = "Whatever does not carry over becomes a comment, and a line on stderr.\n",
      .examples = "import /etc/supervisor/supervisord.conf > supervised.ini\nimport Procfile\n" },
    { "proxy", .run = proxy_run, .options = PARAM_BIT(PARAM_SOCKET_HEX), .traits = REFUSES_HOSTS,
      .summary = "join stdin and stdout to the socket",
      .details = "This is what -H runs on the other host.\n",
      .examples = "proxy < requests.jsonl\n" },
    { "complete", .run = complete_run, .operands = { PARAM_COMMAND }, .traits = TAKES_NAMES,
      .details = "Prints what may stand for the last word, for a shell's completion. Exits 3 if\n"
                 "that is the name of a file.\n",
      .examples = "complete -- restart app/\n" },
    { "help", .run = help_run, .operands = { PARAM_COMMAND },
      .summary = "explain a command",
      .details = "The manual is supervisectl(1).\n",
      .examples = "help restart\n" },
    {},
};
/* clang-format on */

const struct command *command_find(const char *name, struct buf *why)
{
    /* What people are used to typing at other supervisors. */
    static const char *const habits[][2] = {
        { "ls", "status" },     { "list", "status" },
        { "ps", "status" },     { "tail", "logs" },
        { "update", "reload" }, { "up", "start" },
        { "down", "stop" },     { "kill", "signal" },
        { "wait", "await" },    { "reread", "reload --dry-run" },
    };
    struct suggestion suggestion = { .word = name };

    for (const struct command *command = commands; command->name; command++)
        if (strcmp(command->name, name) == 0)
            return command;
    for (const struct command *command = commands; command->name; command++)
        if (command->summary)
            text_suggest(&suggestion, command->name);
    for (size_t i = 0; i < COUNT_OF(habits); i++)
        if (strcmp(habits[i][0], name) == 0)
            suggestion.best = habits[i][1];
    buf_printf(why, "unknown command `%s`", name);
    if (suggestion.best)
        buf_printf(why, "; did you mean `%s`?", suggestion.best);
    return nullptr;
}
