/* Random calls, made on the registry and on a plain model of its rules. The loop index that Check
 * prints for a failure is the seed. */
#include "registry/activity.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

enum { SEEDS = 20, STEPS = 50000, NAMES = 24, OBSERVERS = 16, WAITERS = 16, WATCHERS = 4 };

/* Check's own assertions write to a pipe even when they hold. */
#define EXPECT(fact) ((fact) ? (void)0 : ck_abort_msg("step %d: %s", world.step, #fact))

struct model_observer {
    struct observer real;
    int name; /* -1 when not in use */
    bool slow;
    struct record taken;    /* the last that it took */
    struct record offered;  /* the last that it should have been offered */
    struct record owed_end; /* the first terminal one that it has not taken */
};

struct model_waiter {
    struct waiter real;
    int name;
    uint64_t epoch;
    int answers;
    enum fault fault;
    struct record record;
};

struct model_watcher {
    struct activity_watcher real;
    bool in_use;
    bool slow;
    bool believes_active[NAMES];
    bool replays[NAMES]; /* active ever since it began to watch */
};

static struct {
    int step;
    unsigned short random[3];
    struct registry *registry;
    char names[NAMES][16];
    struct model_target {
        struct record current, previous;
        bool active;
        enum activity_cause cause;
    } targets[NAMES];
    struct model_observer observers[OBSERVERS];
    struct model_waiter waiters[WAITERS];
    struct model_watcher watchers[WATCHERS];
} world;

static int pick(int count)
{
    return (int)(nrand48(world.random) / 16 % count);
}

static uint64_t pick_epoch(int name)
{
    uint64_t epoch = world.targets[name].current.epoch + pick(5);

    return pick(2) || epoch < 2 ? NO_EPOCH : epoch - 2;
}

static bool same(struct record a, struct record b)
{
    return a.epoch == b.epoch && a.seq == b.seq && a.event == b.event && a.time == b.time;
}

static bool ended(struct record record)
{
    return record.event == LIFECYCLE_COMPLETED || record.event == LIFECYCLE_FAILED;
}

static bool model_allows(enum lifecycle from, enum lifecycle to)
{
    static const char *const moves[] = {
        [LIFECYCLE_STARTED] = "started running completed failed losing-locality",
        [LIFECYCLE_RUNNING] = "running suspending completed failed losing-locality",
        [LIFECYCLE_SUSPENDING] = "running suspending completed failed losing-locality",
        [LIFECYCLE_LOSING_LOCALITY] = "failed",
        [LIFECYCLE_COMPLETED] = "",
        [LIFECYCLE_FAILED] = "",
    };

    return strstr(moves[from], lifecycle_name(to));
}

static void set_active(int name, bool active, enum activity_cause cause)
{
    if (world.targets[name].active == active)
        return;
    world.targets[name].active = active;
    world.targets[name].cause = cause;
    for (int i = 0; i < WATCHERS; i++)
        world.watchers[i].replays[name] = false;
}

static void model_offer(struct model_observer *observer, struct record record)
{
    if (!record.seq || (observer->real.epoch != NO_EPOCH && observer->real.epoch != record.epoch))
        return;
    observer->offered = record;
    if (ended(record) && !observer->owed_end.seq)
        observer->owed_end = record;
}

static void read_records(struct model_observer *observer)
{
    struct record record;

    while (observer_take(&observer->real, &record)) {
        EXPECT(record.time > observer->taken.time);
        EXPECT(observer->slow || same(record, observer->offered));
        if (same(record, observer->owed_end))
            observer->owed_end = (struct record){};
        observer->taken = record;
    }
    EXPECT(same(observer->taken, observer->offered));
    EXPECT(!observer->owed_end.seq);
}

static void on_record(struct observer *real)
{
    struct model_observer *observer = (struct model_observer *)real;

    if (!observer->slow)
        read_records(observer);
}

static void on_answer(struct waiter *real, enum fault fault, const char *name,
                      const struct record *record)
{
    struct model_waiter *waiter = (struct model_waiter *)real;

    EXPECT(strcmp(name, world.names[waiter->name]) == 0);
    waiter->answers++;
    waiter->fault = fault;
    waiter->record = *record;
}

static void read_activity(struct model_watcher *watcher, int most)
{
    struct activity activity;

    while (most-- && activity_take(&watcher->real, &activity)) {
        int name = (int)strtol(activity.name, nullptr, 10);
        bool active = activity.cause < ACTIVITY_LAST_OBSERVER_LEFT;

        EXPECT(watcher->believes_active[name] != active);
        watcher->believes_active[name] = active;
        if (active || !watcher->slow)
            EXPECT(activity.cause ==
                   (watcher->replays[name] ? ACTIVITY_ALREADY_ACTIVE : world.targets[name].cause));
    }
    for (int name = 0; most >= 0 && name < NAMES; name++)
        EXPECT(watcher->believes_active[name] == world.targets[name].active);
}

static void on_activity(struct activity_watcher *real)
{
    struct model_watcher *watcher = (struct model_watcher *)real;

    if (!watcher->slow)
        read_activity(watcher, 2 * NAMES + 1);
}

/* The result, or -1 for an invalid transition. */
static int model_publish(int name, enum lifecycle event, uint64_t epoch)
{
    struct model_target *target = &world.targets[name];
    struct record next = {
        .epoch = epoch == NO_EPOCH ? target->current.epoch : epoch,
        .time = world.step,
        .event = event,
    };

    if (!target->current.seq || next.epoch > target->current.epoch) {
        if (event != LIFECYCLE_STARTED)
            return -1;
        target->previous = target->current;
        next.seq = 1;
    } else if (next.epoch < target->current.epoch) {
        return PUBLICATION_STALE_EPOCH;
    } else if (ended(target->current) && ended(next)) {
        return PUBLICATION_ALREADY_TERMINAL;
    } else if (!model_allows(target->current.event, event)) {
        return -1;
    } else {
        next.seq = target->current.seq + 1;
    }
    target->current = next;
    set_active(name, true, ACTIVITY_FIRST_EVENT);
    for (int i = 0; i < OBSERVERS; i++)
        if (world.observers[i].name == name)
            model_offer(&world.observers[i], next);
    return PUBLICATION_APPLIED;
}

static void do_publish(int name)
{
    AUTO_BUF struct buf why = {};
    enum lifecycle event = pick(3) ? LIFECYCLE_STARTED + pick(6) : LIFECYCLE_STARTED;
    uint64_t epoch = pick_epoch(name);
    struct published published;
    int expected = model_publish(name, event, epoch);
    enum fault fault = registry_publish(world.registry, world.names[name], event, epoch, world.step,
                                        &published, &why);

    EXPECT(expected < 0 ? fault == FAULT_INVALID_TRANSITION && why.len
                        : !fault && (int)published.result == expected);
}

static void do_remove(int name)
{
    world.targets[name].current = world.targets[name].previous = (struct record){};
    set_active(name, false, ACTIVITY_REMOVED);
    EXPECT(registry_remove(world.registry, world.names[name]));

    for (struct model_observer *each = world.observers; each < world.observers + OBSERVERS;
         each++) {
        if (each->name == name) {
            EXPECT(!each->real.target);
            read_records(each);
            each->name = -1;
        }
    }
    for (struct model_waiter *each = world.waiters; each < world.waiters + WAITERS; each++) {
        if (each->name == name) {
            EXPECT(each->answers == 1 && each->fault == FAULT_UNKNOWN_NAME);
            each->name = -1;
        }
    }
}

static void end_observer(struct model_observer *observer)
{
    int name = observer->name;
    bool stays_active = world.targets[name].current.seq;

    read_records(observer);
    observer->name = -1;
    for (int i = 0; i < OBSERVERS; i++)
        stays_active |= world.observers[i].name == name;
    set_active(name, stays_active, ACTIVITY_LAST_OBSERVER_LEFT);
    registry_unobserve(world.registry, &observer->real);
}

static void do_observer(struct model_observer *observer, int name)
{
    if (observer->name < 0) {
        *observer = (struct model_observer){
            .real = { .epoch = pick_epoch(name), .wake = on_record }, .name = name, .slow = pick(2)
        };
        set_active(name, true, ACTIVITY_FIRST_OBSERVER);
        model_offer(observer, world.targets[name].current);
        EXPECT(registry_observe(world.registry, world.names[name], &observer->real) == 0);
        on_record(&observer->real);
    } else if (pick(4)) {
        read_records(observer);
    } else {
        end_observer(observer);
    }
}

static void do_waiter(struct model_waiter *waiter, int name)
{
    if (waiter->name < 0) {
        uint64_t epoch = pick_epoch(name);

        *waiter = (struct model_waiter){ .real = { .epoch = epoch, .answer = on_answer },
                                         .name = name,
                                         .epoch = epoch };
        EXPECT(registry_await(world.registry, world.names[name], &waiter->real) == 0);
    } else if (!pick(8)) {
        registry_cancel(world.registry, &waiter->real);
        waiter->name = -1;
    }
}

static void do_watcher(struct model_watcher *watcher)
{
    if (!watcher->in_use) {
        *watcher = (struct model_watcher){ .real = { .limit = SIZE_MAX, .wake = on_activity },
                                           .in_use = true,
                                           .slow = pick(3) };
        for (int name = 0; name < NAMES; name++)
            watcher->replays[name] = world.targets[name].active;
        activity_watch(world.registry, &watcher->real);
        on_activity(&watcher->real);
    } else if (pick(20)) {
        read_activity(watcher, pick(6));
    } else {
        read_activity(watcher, 2 * NAMES + 1);
        activity_unwatch(&watcher->real);
        watcher->in_use = false;
    }
}

static void check_waiter(struct model_waiter *waiter)
{
    const struct model_target *target = &world.targets[waiter->name];

    if (waiter->epoch == NO_EPOCH && target->current.seq)
        waiter->epoch = target->current.epoch;
    struct record run = waiter->epoch == target->current.epoch ? target->current : target->previous;

    if (ended(run) && run.epoch == waiter->epoch)
        EXPECT(waiter->answers == 1 && !waiter->fault && same(waiter->record, run));
    else if (waiter->epoch < target->current.epoch)
        EXPECT(waiter->answers == 1 && waiter->fault == FAULT_EPOCH_SUPERSEDED);
    else
        EXPECT(waiter->answers == 0);
    if (waiter->answers)
        waiter->name = -1;
}

static void check_world(int name)
{
    struct record current = world.targets[name].current;
    uint64_t epoch = pick_epoch(name);
    uint64_t meant = epoch == NO_EPOCH ? current.epoch : epoch;
    bool fenced = meant < current.epoch || (meant == current.epoch && ended(current));

    EXPECT(same(registry_query(world.registry, world.names[name]), current));
    EXPECT(registry_admits(world.registry, world.names[name], epoch) == !fenced);
    for (int i = 0; i < WAITERS; i++)
        if (world.waiters[i].name >= 0)
            check_waiter(&world.waiters[i]);
    for (int i = 0; i < OBSERVERS; i++)
        if (world.observers[i].name >= 0 && !world.observers[i].slow)
            EXPECT(same(world.observers[i].taken, world.observers[i].offered));
}

START_TEST(the_registry_agrees_with_the_model)
{
    memset(&world, 0, sizeof world);
    world.random[1] = (unsigned short)_i;
    world.registry = registry_new(_i);
    for (int name = 0; name < NAMES; name++)
        snprintf(world.names[name], sizeof world.names[name], "%d", name);
    for (int i = 0; i < OBSERVERS; i++)
        world.observers[i].name = -1;
    for (int i = 0; i < WAITERS; i++)
        world.waiters[i].name = -1;

    for (world.step = 1; world.step <= STEPS; world.step++) {
        int name = pick(1 + pick(NAMES));
        int action = pick(100);

        if (action < 66)
            do_publish(name);
        else if (action < 70)
            do_remove(name);
        else if (action < 80)
            do_observer(&world.observers[pick(OBSERVERS)], name);
        else if (action < 90)
            do_waiter(&world.waiters[pick(WAITERS)], name);
        else
            do_watcher(&world.watchers[pick(WATCHERS)]);
        check_world(name);
    }

    for (int name = 0; name < NAMES; name++)
        do_remove(name);
    for (int i = 0; i < WATCHERS; i++)
        if (world.watchers[i].in_use)
            activity_unwatch(&world.watchers[i].real);
    registry_free(world.registry);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_registry_agrees_with_the_model, 0, SEEDS);
}
