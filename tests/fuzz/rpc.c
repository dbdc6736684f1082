/* Framing and dispatch: the input is what two clients send, to a real tree that cannot spawn. The
 * daemon's own verbs are stood in for, so no input can make it open a file or a socket. */
#include "control/connection.h"
#include "control/control.h"
#include "log.h"
#include "output/output.h"
#include "registry/history.h"
#include "registry/registry.h"
#include "unit.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { CLIENTS = 2, LONGEST_INPUT = 64 * 1024, TURNS = 40 };

static const char tree_text[] = "[group app]\nstrategy = one-for-all\nmax-restarts = 1\n"
                                "backoff = none\nrestart = temporary\n"
                                "[child app/db]\ncommand = true\nready = notify\n"
                                "[group idle]\n[group idle/inner]\n";
static char folder[] = "/tmp/fuzz-rpc-XXXXXX";
static char *file;
static char *socket_name;
static struct daemon the_daemon;

void daemon_wake(struct daemon *)
{
}

void daemon_shutdown(struct daemon *daemon, bool now)
{
    tree_shutdown(daemon->tree, now);
}

enum fault daemon_reload(struct daemon *daemon, const struct reload_call *call, struct buf *report)
{
    buf_puts(report, "a warning\n");
    if (!call->dry_run)
        return tree_reload(daemon->tree, daemon->config.root, call->change, call->context,
                           call->request, report);
    tree_diff(daemon->tree, daemon->config.root, call->change, call->context);
    return FAULT_NONE;
}

enum fault daemon_add(struct daemon *daemon, const char *name, enum kind kind, json_t *,
                      struct tree_request *request, struct buf *why)
{
    json_auto_t *none = json_object();
    struct node *parent;
    enum fault fault = tree_parent_for(daemon->tree, name, &parent, why);

    if (fault)
        return fault;

    struct spec *spec = config_from_request(node_spec(parent), name, kind, none, why);
    if (!spec)
        return FAULT_INVALID_SPEC;
    fault = tree_add(parent, spec, request, why);
    spec_unref(spec);
    return fault;
}

static pid_t refuse_spawn(void *, struct node *, struct buf *why)
{
    return buf_fail(why, -EPERM, "nothing is run here");
}

static void ignore(void *)
{
}

static void ignore_exit(void *, int)
{
}

static void ignore_line(void *, const char *, size_t)
{
}

static void require(bool fact)
{
    if (!fact)
        abort();
}

static void remove_folder(void)
{
    rmdir(folder);
}

static void set_up_once(struct daemon *daemon)
{
    AUTO_BUF struct buf why = {};

    require(mkdtemp(folder) && atexit(remove_folder) == 0 &&
            asprintf(&file, "%s/tree.ini", folder) > 0 &&
            asprintf(&socket_name, "%s/control.sock", folder) > 0);
    FILE *stream = fopen(file, "we");
    require(stream && fputs(tree_text, stream) >= 0 && fclose(stream) == 0);
    require(config_load(&(struct config_source){ .file = file }, &daemon->config, &why) == 0);
    unlink(file);

    daemon->hooks = (struct daemon_hooks){ .running = ignore, .finished = ignore_exit };
    daemon->loop = ev_loop_new(EVFLAG_NOENV);
    daemon->runner = runner_new(daemon->loop, &(struct runner_options){ .cgroup = CGROUP_NO },
                                &unit_proc_hooks, &why);
    daemon->output = output_new(daemon->loop);
    require(daemon->runner && daemon->output);
    log_redirect(ignore_line, nullptr);
}

/* Whatever was asked, all that comes back must be whole lines of JSON. */
static void check_answers(struct frame_reader *reader, int fd)
{
    const char *line;
    size_t size;

    while (frame_read(reader, fd) > 0) {
        while (frame_next(reader, &line, &size)) {
            json_auto_t *value = json_loadb(line, size, JSON_REJECT_DUPLICATES, nullptr);

            require(json_array_size(value) || json_object_get(value, "jsonrpc"));
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct daemon *daemon = &the_daemon;
    AUTO_BUF struct buf why = {};
    struct tree_ops ops = unit_tree_ops;
    struct frame_reader readers[CLIENTS] = {};
    int ends[CLIENTS][2];

    if (size > LONGEST_INPUT)
        return 0;
    if (!daemon->loop)
        set_up_once(daemon);
    ops.spawn = refuse_spawn;
    daemon->registry = registry_new(0);
    daemon->history = history_new(8);
    daemon->tree = tree_new(daemon->config.root, &ops, daemon);
    daemon->control = control_new(daemon, socket_name, &why);
    require(daemon->control);
    tree_boot(daemon->tree);

    for (int i = 0; i < CLIENTS; i++) {
        require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends[i]) == 0);
        connection_new(daemon->control, ends[i][0], i ? ACCESS_VIEW : ACCESS_FULL);
        require(write(ends[i][1], data, size) == (ssize_t)size);
    }
    shutdown(ends[0][1], SHUT_WR);

    for (int turn = 0; turn < TURNS; turn++) {
        bool busy = tree_work(daemon->tree, NEVER);

        ev_run(daemon->loop, EVRUN_NOWAIT);
        for (int i = 0; i < CLIENTS; i++)
            check_answers(&readers[i], ends[i][1]);
        if (turn > 2 && !busy && !ev_is_active(&daemon->control->awake)) {
            if (daemon->control->draining || size % 2)
                break;
            control_drain(daemon->control, ignore, nullptr);
        }
    }

    control_hang_up(daemon->control);
    control_free(daemon->control);
    tree_free(daemon->tree);
    history_free(daemon->history);
    registry_free(daemon->registry);
    for (int i = 0; i < CLIENTS; i++) {
        close(ends[i][1]);
        frame_free(&readers[i]);
    }
    return 0;
}
