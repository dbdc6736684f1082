#include "host/host.h"

#include "common/closed_streams.h"
#include "common/value.h"
#include "host/loop_memory.h"
#include "log.h"
#include "output/output.h"
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

/* Left alone, jansson opens /dev/urandom at the first request, when no descriptor may be free. */
static void seed_json(void)
{
    uint32_t seed;

    json_object_seed(getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed ? seed : 0);
}

static struct ev_loop *new_loop(void)
{
    struct ev_loop *loop = ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV);
    ev_periodic periodic;

    if (!loop)
        return nullptr;
    /* libev wakes every minute to look for clock jumps, unless it has once had a periodic
     * watcher: from then on a timerfd tells it. */
    ev_periodic_init(&periodic, nullptr, 0, 0, nullptr);
    ev_periodic_start(loop, &periodic);
    ev_periodic_stop(loop, &periodic);
    return loop;
}

static bool command_is_yet_to_run(const struct daemon *daemon)
{
    const struct node *command = daemon_command(daemon);

    return command && node_epoch(command) == 0;
}

void host_stop(struct host *host, int number)
{
    bool now = number == SIGINT && host->interrupted;
    char name[SIGNAL_NAME_SIZE];

    if (now)
        log_message("a second SIGINT: killing what is left");
    else if (number == SIGINT)
        log_message("SIGINT: stopping in order; a second one kills");
    else if (!host->daemon.closing)
        log_message("SIG%s: stopping in order", value_signal_name(number, name));

    host->interrupted |= number == SIGINT;
    host->sweep.hurry |= now;
    if (host->finished)
        return;
    if (!host->daemon.closing && command_is_yet_to_run(&host->daemon))
        host->early_signal = number;
    daemon_shutdown(&host->daemon, now);
}

static void reload(struct host *host)
{
    AUTO_BUF struct buf report = {};
    const struct reload_call call = {};
    enum fault fault = daemon_reload(&host->daemon, &call, &report);

    log_lines(buf_str(&report));
    log_message("SIGHUP: %s", fault ? "not reloaded, and nothing has changed" : "reloaded");
}

static void on_signal(struct signals *signals, int number)
{
    struct host *host = CONTAINER_OF(signals, struct host, signals);
    const struct node *command = daemon_command(&host->daemon);

    if (host->take_signal && host->take_signal(host, number))
        return;
    if (command && proc_signal(unit_of(command)->proc, number) == 0)
        return;

    if (number == SIGTERM || number == SIGINT || number == SIGQUIT)
        host_stop(host, number);
    else if (number == SIGHUP && !host->finished)
        reload(host);
    else if (number == SIGUSR1)
        output_reopen(host->daemon.output);
}

static void on_running(void *context)
{
    struct host *host = context;

    systemd_running(&host->systemd);
}

static void on_reloading(void *context, bool begins)
{
    struct host *host = context;

    systemd_reloading(&host->systemd, begins);
}

static void on_stopping(void *context)
{
    struct host *host = context;

    systemd_stopping(&host->systemd);
}

static void on_finished(void *context, int exit_code)
{
    struct host *host = context;

    if (host->finished || (host->take_root_end && host->take_root_end(host)))
        return;
    host->finished = true;
    host->exit_code = host->early_signal ? 128 + host->early_signal : exit_code;
    ev_break(host->daemon.loop, EVBREAK_ALL);
}

static int supervise(struct host *host, struct ev_loop *loop, const struct daemon_options *options)
{
    const struct daemon_hooks hooks = {
        .running = on_running,
        .reloading = on_reloading,
        .stopping = on_stopping,
        .finished = on_finished,
        .context = host,
    };
    int failure = daemon_start(&host->daemon, loop, options, &hooks);

    if (failure)
        return failure;
    systemd_ready(&host->systemd);
    while (!host->finished)
        ev_run(loop, 0);

    systemd_stopping(&host->systemd);
    sweep_run(&host->sweep, &host->daemon);
    if (host->daemon.action)
        host->action = host->daemon.action;

    /* Closing runs the loop while it takes the daemon apart, and is bounded in any case. */
    signals_close(&host->signals, loop);
    daemon_close(&host->daemon);
    return host->exit_code;
}

int host_run(struct host *host, const struct daemon_options *options)
{
    int exit_code = EXIT_FAILURE;

    signals_block(options->source.command != nullptr);
    closed_streams_fill(O_RDWR);
    seed_json();
    loop_memory_install();

    struct ev_loop *loop = new_loop();
    if (!loop) {
        log_message("cannot make the event loop: %m");
        return exit_code;
    }

    int error = signals_open(&host->signals, loop, on_signal);
    if (error) {
        log_message("cannot receive signals: %s", strerror(-error));
    } else {
        sweep_init(&host->sweep);
        systemd_open(&host->systemd, loop);
        exit_code = supervise(host, loop, options);
        systemd_close(&host->systemd);
        sweep_free(&host->sweep);
        signals_close(&host->signals, loop);
    }
    ev_loop_destroy(loop);
    return exit_code;
}
