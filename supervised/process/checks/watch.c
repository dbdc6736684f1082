#include "process/checks/watch.h"

#include "log.h"
#include "process/checks/inbox.h"
#include "process/checks/probe.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* A ready probe pauses for an eighth of the time waited so far, within these bounds. */
constexpr nsec_t SHORTEST_PAUSE = MSEC;
constexpr nsec_t SHORTEST_COMMAND_PAUSE = 10 * MSEC;
constexpr nsec_t LONGEST_PAUSE = 500 * MSEC;
/* Each time that it runs out, its timeout doubles, until it is this long. */
constexpr nsec_t PATIENT_TIMEOUT = 60 * SEC;
/* Health probes of all children fall on common ticks, this far apart at most. */
constexpr nsec_t LONGEST_TICK = 50 * MSEC;

enum phase : uint8_t { PHASE_WAITING, PHASE_READY, PHASE_OVER };

struct watch {
    ev_timer timer; /* the next probe, or the watchdog's deadline */
    const struct watch_context *context;
    void *owner;
    struct spec *spec;
    struct inbox *socket;
    struct inbox *pipe;
    struct probe *gate;
    struct probe *health;
    char *own_status; /* the child's last STATUS=, to show again after a complaint */
    nsec_t since;     /* when the wait for the gate, or the last health probe, began */
    nsec_t gate_timeout;
    nsec_t watchdog_period; /* as the child knows it; 0 if it knows of no watchdog */
    uint32_t failures;
    int ready_fd;
    enum phase phase;
    bool complaining; /* the status that shows is ours, not the child's */
};

static bool is_kind(const struct check *check, enum check_kind kind)
{
    return check && check->kind == kind;
}

static bool has_watchdog(const struct watch *watch)
{
    return is_kind(watch->spec->health, CHECK_WATCHDOG) && watch->watchdog_period;
}

static void set_timer(struct watch *watch, nsec_t delay)
{
    probe_set_timer(watch->context->loop, &watch->timer, delay);
}

static void drop_probe(struct probe **probe)
{
    probe_free(*probe);
    *probe = nullptr;
}

static void complain(struct watch *watch, const char *text)
{
    watch->complaining = true;
    watch->context->status(watch->owner, text);
}

static void withdraw_complaint(struct watch *watch)
{
    if (!watch->complaining)
        return;
    watch->complaining = false;
    watch->context->status(watch->owner, watch->own_status ?: "");
}

/* The health check */

static nsec_t time_to_next_probe(const struct watch *watch)
{
    nsec_t interval = watch->spec->settings->health_interval;
    nsec_t tick = MAX(MIN(interval / 8, LONGEST_TICK), 1);
    nsec_t due = (watch->since + interval + tick / 2) / tick * tick;
    nsec_t left = due - clock_monotonic();

    return MAX(left, tick);
}

static void schedule_health(struct watch *watch)
{
    if (watch->health)
        set_timer(watch, time_to_next_probe(watch));
    else if (has_watchdog(watch))
        set_timer(watch, watch->watchdog_period);
    else /* what a check that is gone has complained of is withdrawn from the loop */
        set_timer(watch, watch->complaining ? 0 : NEVER);
}

static void begin_health(struct watch *watch)
{
    watch->phase = PHASE_READY;
    watch->failures = 0;
    watch->since = clock_monotonic();
    drop_probe(&watch->gate);
    schedule_health(watch);
}

/* A probe is named as it was typed, so that no variable's value shows. */
static void describe_failure(const struct watch *watch, const char *cause, struct buf *out)
{
    buf_printf(out, "health check `%s` failed: %s", watch->spec->health->text, cause);
}

static void give_up(struct watch *watch, const char *cause)
{
    AUTO_BUF struct buf detail = {};

    describe_failure(watch, cause, &detail);
    watch_stop(watch);
    watch->context->sick(watch->owner, buf_str(&detail));
}

static void on_health_verdict(void *context, enum verdict verdict, const char *cause)
{
    struct watch *watch = context;
    uint32_t limit = watch->spec->settings->health_failures;
    AUTO_BUF struct buf text = {};

    schedule_health(watch);
    if (verdict == VERDICT_PASSED) {
        watch->failures = 0;
        withdraw_complaint(watch);
    } else if (verdict == VERDICT_UNTRIED) {
        buf_printf(&text, "the supervisor cannot make the health check: %s", cause);
        complain(watch, buf_str(&text));
    } else if (++watch->failures < limit) {
        describe_failure(watch, cause, &text);
        buf_printf(&text, " (%" PRIu32 " of %" PRIu32 ")", watch->failures, limit);
        complain(watch, buf_str(&text));
    } else {
        give_up(watch, cause);
    }
}

static void miss_watchdog(struct watch *watch)
{
    AUTO_BUF struct buf cause = {};

    /* A daemon that was suspended sees its timers before its input. */
    inbox_drain(watch->socket);
    if (ev_is_active(&watch->timer) || watch->phase != PHASE_READY)
        return;
    buf_puts(&cause, "no WATCHDOG=1 in ");
    clock_add_duration(&cause, watch->watchdog_period * (watch->failures + 1));
    on_health_verdict(watch, VERDICT_TIMED_OUT, buf_str(&cause));
}

/* The gate */

static void open_gate(struct watch *watch)
{
    begin_health(watch);
    withdraw_complaint(watch);
    if (watch->phase == PHASE_READY)
        watch->context->ready(watch->owner);
}

static void schedule_gate(struct watch *watch)
{
    bool costly = is_kind(watch->spec->ready, CHECK_COMMAND);
    nsec_t shortest = costly ? SHORTEST_COMMAND_PAUSE : SHORTEST_PAUSE;
    nsec_t pause = (clock_monotonic() - watch->since) / 8;

    set_timer(watch, MAX(shortest, MIN(pause, LONGEST_PAUSE)));
}

static void on_gate_verdict(void *context, enum verdict verdict, const char *cause)
{
    struct watch *watch = context;

    if (verdict == VERDICT_PASSED) {
        open_gate(watch);
        return;
    }
    if (verdict == VERDICT_TIMED_OUT && watch->gate_timeout < PATIENT_TIMEOUT)
        watch->gate_timeout *= 2;
    schedule_gate(watch);
    complain(watch, cause);
}

/* What drives them */

static void on_timer(struct ev_loop *, ev_timer *timer, int)
{
    struct watch *watch = CONTAINER_OF(timer, struct watch, timer);

    if (watch->gate) {
        probe_try(watch->gate, watch->gate_timeout);
    } else if (watch->health) {
        watch->since = clock_monotonic();
        probe_try(watch->health, watch->spec->settings->health_timeout);
    } else if (has_watchdog(watch)) {
        miss_watchdog(watch);
    } else {
        withdraw_complaint(watch);
    }
}

/* Any hook may stop the watch, so each step looks at the phase anew. */
static void on_notice(void *context, const struct notice *notice)
{
    struct watch *watch = context;
    const struct check *gate = watch->spec->ready;

    if (notice->watchdog_period)
        watch->watchdog_period = notice->watchdog_period;
    if (notice->status) {
        free(watch->own_status);
        watch->own_status = watch->spec->health ? strdup(notice->status) : nullptr;
        watch->complaining = false;
        watch->context->status(watch->owner, notice->status);
    }
    if (notice->ready && watch->phase == PHASE_WAITING &&
        (is_kind(gate, CHECK_NOTIFY) || is_kind(gate, CHECK_FD)))
        open_gate(watch);

    if (!has_watchdog(watch) || watch->phase == PHASE_OVER)
        return;
    if (notice->sick)
        give_up(watch, "it sent WATCHDOG=trigger");
    else if ((notice->alive || notice->watchdog_period) && watch->phase == PHASE_READY)
        on_health_verdict(watch, VERDICT_PASSED, nullptr);
}

/* Leaves `*probe` alone unless the check is one. */
static int make_probe(struct watch *watch, struct spec *child, const struct check *check,
                      char *const *envp, struct probe **probe, struct buf *why)
{
    struct probe_options options = {
        .loop = watch->context->loop,
        .proc = watch->owner,
        .child = child,
        .check = check,
        .envp = envp,
        .done = check == child->ready ? on_gate_verdict : on_health_verdict,
        .context = watch,
    };

    return check_is_probe(check) ? probe_new(&options, probe, why) : 0;
}

static bool needs_watch(const struct spec *child)
{
    return (child->ready || child->health) && !is_kind(child->ready, CHECK_EXIT);
}

static struct watch *watch_new(const struct watch_context *context, struct spec *child, void *owner)
{
    struct watch *watch = calloc(1, sizeof(*watch));

    if (watch) {
        ev_init(&watch->timer, on_timer);
        watch->context = context;
        watch->owner = owner;
        watch->spec = spec_ref(child);
        watch->ready_fd = -1;
    }
    return watch;
}

static int fail(struct buf *why, int error, const char *step)
{
    return buf_fail(why, error, "cannot %s: %s", step, strerror(-error));
}

static int open_inboxes(struct watch *watch, struct buf *why)
{
    const struct spec *child = watch->spec;
    bool watchdog = is_kind(child->health, CHECK_WATCHDOG);

    if (watchdog)
        watch->watchdog_period = child->settings->health_interval;
    if (watchdog || is_kind(child->ready, CHECK_NOTIFY)) {
        int error = inbox_open_socket(watch->context->loop, child, &watch->socket);
        if (error)
            return fail(why, error, "open a notify socket");
    }
    if (is_kind(child->ready, CHECK_FD)) {
        watch->ready_fd = inbox_open_pipe(watch->context->loop, child, &watch->pipe);
        if (watch->ready_fd < 0)
            return fail(why, watch->ready_fd, "open a ready pipe");
    }
    return 0;
}

static void close_ready_fd(struct watch *watch)
{
    if (watch->ready_fd >= 0)
        close(watch->ready_fd);
    watch->ready_fd = -1;
}

int watch_prepare(const struct watch_context *context, struct spec *child, void *owner,
                  struct watch **watch, struct buf *why)
{
    if (!needs_watch(child)) {
        *watch = nullptr;
        return 0;
    }

    struct watch *made = watch_new(context, child, owner);
    int error = made ? open_inboxes(made, why) : fail(why, -ENOMEM, "set up its checks");
    if (error)
        watch_free(made);
    else
        *watch = made;
    return error;
}

void watch_environment(const struct watch *watch, struct watch_environment *out)
{
    out->count = 0;
    if (!watch || !watch->socket)
        return;
    snprintf(out->entries[out->count++], sizeof(out->entries[0]), "NOTIFY_SOCKET=%s",
             inbox_address(watch->socket));
    if (has_watchdog(watch))
        snprintf(out->entries[out->count++], sizeof(out->entries[0]), "WATCHDOG_USEC=%" PRId64,
                 watch->watchdog_period / 1000);
}

int watch_ready_fd(const struct watch *watch)
{
    return watch ? watch->ready_fd : -1;
}

int watch_resolve(struct watch *watch, char *const *envp, struct buf *why)
{
    if (!watch)
        return 0;

    struct spec *child = watch->spec;
    int error = make_probe(watch, child, child->ready, envp, &watch->gate, why);
    return error ? error : make_probe(watch, child, child->health, envp, &watch->health, why);
}

void watch_begin(struct watch *watch, pid_t pid)
{
    if (!watch)
        return;
    close_ready_fd(watch);
    inbox_listen(watch->socket, pid, on_notice, watch);
    inbox_listen(watch->pipe, pid, on_notice, watch);
    if (watch->gate) {
        watch->since = clock_monotonic();
        watch->gate_timeout = watch->spec->settings->health_timeout;
        schedule_gate(watch);
    }
}

void watch_assume_ready(struct watch *watch)
{
    if (watch && watch->phase == PHASE_WAITING)
        begin_health(watch);
}

/* Reloads */

static bool same_health(const struct spec *a, const struct spec *b)
{
    if (!a->health || !b->health)
        return a->health == b->health;
    return strcmp(a->health->text, b->health->text) == 0 &&
           a->settings->health_interval == b->settings->health_interval;
}

bool watch_needs_environment(const struct watch *watch, const struct spec *child)
{
    return check_is_probe(child->health) && !(watch && same_health(watch->spec, child));
}

static void take_spec(struct watch *watch, struct spec *child)
{
    struct spec *old = watch->spec;

    watch->spec = spec_ref(child);
    spec_unref(old);
}

static int replace_health(struct watch *watch, struct spec *child, char *const *envp,
                          struct buf *why)
{
    struct probe *probe = nullptr;
    int error = make_probe(watch, child, child->health, envp, &probe, why);

    if (error)
        return error;
    take_spec(watch, child);
    probe_free(watch->health);
    watch->health = probe;
    /* The child pings at the pace that it was told, so the period can only grow. */
    if (watch->watchdog_period)
        watch->watchdog_period = MAX(watch->watchdog_period, child->settings->health_interval);
    else if (is_kind(child->health, CHECK_WATCHDOG))
        log_message("%s: the watchdog applies from the next start", child->name);
    if (watch->phase == PHASE_READY)
        begin_health(watch);
    return 0;
}

int watch_update(const struct watch_context *context, struct spec *child,
                 const struct watch_run *run, struct watch **watch, struct buf *why)
{
    if (*watch && !same_health((*watch)->spec, child))
        return replace_health(*watch, child, run->envp, why);
    /* The same check goes on undisturbed, so that frequent reloads cannot hide a sick child. */
    if (*watch)
        take_spec(*watch, child);
    if (*watch || !needs_watch(child))
        return 0;

    struct watch *made = watch_new(context, child, run->owner);
    if (!made)
        return fail(why, -ENOMEM, "set up its checks");
    made->phase = run->ready ? PHASE_READY : PHASE_WAITING;

    int error = replace_health(made, child, run->envp, why);
    if (error)
        watch_free(made);
    else
        *watch = made;
    return error;
}

void watch_stop(struct watch *watch)
{
    if (!watch)
        return;
    watch->phase = PHASE_OVER;
    set_timer(watch, NEVER);
    drop_probe(&watch->gate);
    drop_probe(&watch->health);
}

void watch_drain(struct watch *watch)
{
    if (!watch)
        return;
    inbox_drain(watch->socket);
    inbox_drain(watch->pipe);
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    watch_stop(watch);
    close_ready_fd(watch);
    inbox_close(watch->socket);
    inbox_close(watch->pipe);
    spec_unref(watch->spec);
    free(watch->own_status);
    free(watch);
}
