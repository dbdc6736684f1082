/* Nodes, slow readers and limits. The rules for clients are in test_registry_model.c. */
#include "registry/activity.h"
#include "tests/unit/unit.h"

#include <stdio.h>

static struct registry *registry;
static int owner;

static void set_up(void)
{
    registry = registry_new(1);
}

static void tear_down(void)
{
    registry_free(registry);
}

static enum fault publish(const char *name, enum lifecycle event, uint64_t epoch)
{
    AUTO_BUF struct buf why = {};
    struct published published;

    return registry_publish(registry, name, event, epoch, 0, &published, &why);
}

static const char *numbered(int number)
{
    static char name[32];

    snprintf(name, sizeof name, "job/%d", number);
    return name;
}

/* Runs a node once, removes it, and returns the epoch that it had. */
static uint64_t run_once(const char *name)
{
    uint64_t epoch;
    struct target *target = registry_claim(registry, name, &owner, &epoch);

    registry_report(registry, target, LIFECYCLE_STARTED, epoch + 1, REASON_NONE, 0);
    registry_release(registry, target);
    return epoch + 1;
}

START_TEST(a_node_goes_on_from_any_epoch_that_its_name_has_had)
{
    ck_assert_uint_eq(run_once("a"), 1);
    ck_assert_uint_eq(run_once("a"), 2);
    publish("a", LIFECYCLE_STARTED, 40);
    ck_assert_uint_eq(run_once("a"), 41);
    publish("a", LIFECYCLE_STARTED, 50);
    registry_remove(registry, "a");
    publish("a", LIFECYCLE_STARTED, 3);
    ck_assert_uint_eq(run_once("a"), 51);
    for (int i = 0; i < 2000; i++)
        ck_assert_uint_eq(run_once(numbered(i)), 1);
}

START_TEST(no_epoch_is_used_twice_however_many_names_have_gone)
{
    enum { NAMES = 100000 };
    static uint64_t last[NAMES];

    for (int i = 0; i < 3 * NAMES; i++) {
        uint64_t epoch = run_once(numbered(i % NAMES));

        if (epoch <= last[i % NAMES])
            ck_abort_msg("%s went back", numbered(i % NAMES));
        last[i % NAMES] = epoch;
    }
}

START_TEST(only_the_supervisor_begins_or_removes_a_nodes_epoch)
{
    uint64_t epoch;
    struct target *target = registry_claim(registry, "a", &owner, &epoch);

    ck_assert_int_eq(publish("a", LIFECYCLE_STARTED, NO_EPOCH), FAULT_INVALID_TRANSITION);
    registry_report(registry, target, LIFECYCLE_STARTED, 1, REASON_NONE, 0);
    ck_assert_int_eq(publish("a", LIFECYCLE_STARTED, 2), FAULT_INVALID_TRANSITION);
    ck_assert(!registry_remove(registry, "a"));
}

START_TEST(a_clients_verdict_on_a_run_stands_and_the_next_run_goes_on)
{
    uint64_t epoch;
    struct target *target = registry_claim(registry, "a", &owner, &epoch);

    registry_report(registry, target, LIFECYCLE_STARTED, 1, REASON_NONE, 0);
    ck_assert_int_eq(publish("a", LIFECYCLE_FAILED, 1), FAULT_NONE);
    registry_report(registry, target, LIFECYCLE_COMPLETED, 1, REASON_DONE, 0);
    ck_assert_int_eq(registry_query(registry, "a").event, LIFECYCLE_FAILED);
    ck_assert_uint_eq(registry_query(registry, "a").seq, 2);

    registry_report(registry, target, LIFECYCLE_STARTED, 2, REASON_NONE, 0);
    ck_assert(registry_admits(registry, "a", 2));
}

START_TEST(a_run_ends_in_a_terminal_record_even_after_losing_locality)
{
    uint64_t epoch;
    struct target *target = registry_claim(registry, "a", &owner, &epoch);

    registry_report(registry, target, LIFECYCLE_STARTED, 1, REASON_NONE, 0);
    registry_report(registry, target, LIFECYCLE_SUSPENDING, 1, REASON_NONE, 0);
    ck_assert_int_eq(registry_query(registry, "a").event, LIFECYCLE_STARTED);
    publish("a", LIFECYCLE_LOSING_LOCALITY, 1);
    registry_report(registry, target, LIFECYCLE_COMPLETED, 1, REASON_DONE, 0);
    ck_assert_int_eq(registry_query(registry, "a").event, LIFECYCLE_FAILED);
    ck_assert_int_eq(registry_query(registry, "a").reason, REASON_DONE);
}

static void ignore_record(struct observer *)
{
}

START_TEST(a_slow_observer_gets_the_end_of_the_run_that_it_knew_and_the_latest_records)
{
    static const struct record expected[] = {
        { .epoch = 1, .seq = 3, .event = LIFECYCLE_COMPLETED },
        { .epoch = 99, .seq = 3, .event = LIFECYCLE_COMPLETED },
        { .epoch = 100, .seq = 2, .event = LIFECYCLE_RUNNING },
    };
    struct observer observer = { .epoch = NO_EPOCH, .wake = ignore_record };
    struct record record;

    registry_observe(registry, "a", &observer);
    for (uint64_t epoch = 1; epoch <= 100; epoch++) {
        publish("a", LIFECYCLE_STARTED, epoch);
        publish("a", LIFECYCLE_RUNNING, epoch);
        if (epoch < 100)
            publish("a", LIFECYCLE_COMPLETED, epoch);
    }
    registry_remove(registry, "a");
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        ck_assert(observer_take(&observer, &record));
        ck_assert_mem_eq(&record, &expected[i], sizeof record);
    }
    ck_assert(!observer_take(&observer, &record));
}

static void ignore_activity(struct activity_watcher *)
{
}

START_TEST(a_watcher_that_falls_too_far_behind_is_overrun)
{
    struct activity_watcher watcher = { .limit = 1000, .wake = ignore_activity };
    struct activity activity;

    activity_watch(registry, &watcher);
    for (int i = 0; i < 1000; i++) {
        publish(numbered(i), LIFECYCLE_STARTED, 0);
        ck_assert(activity_take(&watcher, &activity));
    }
    for (int i = 0; i < 1000; i++)
        registry_remove(registry, numbered(i));
    publish("late", LIFECYCLE_STARTED, 0);

    ck_assert(watcher.overrun);
    ck_assert_uint_le(watcher.departures.len, watcher.limit);
    while (activity_take(&watcher, &activity))
        ck_assert_int_eq(activity.cause, ACTIVITY_REMOVED);
    activity_unwatch(&watcher);
}

START_TEST(a_million_external_targets_fit_and_no_more)
{
    uint64_t epoch;
    int refused = 0;

    for (int i = 0; i < MAX_EXTERNAL_TARGETS; i++)
        refused += publish(numbered(i), LIFECYCLE_STARTED, 0) != FAULT_NONE;
    ck_assert_int_eq(refused, 0);
    ck_assert_int_eq(publish("more", LIFECYCLE_STARTED, 0), FAULT_LIMIT);
    ck_assert_int_eq(publish(numbered(7), LIFECYCLE_RUNNING, 0), FAULT_NONE);
    ck_assert_uint_eq(run_once("node"), 1);

    registry_remove(registry, numbered(7));
    ck_assert_int_eq(publish("more", LIFECYCLE_STARTED, 0), FAULT_NONE);
    registry_claim(registry, "more", &owner, &epoch);
    ck_assert_int_eq(publish("yet more", LIFECYCLE_STARTED, 0), FAULT_NONE);
    ck_assert_int_eq(publish("too many", LIFECYCLE_STARTED, 0), FAULT_LIMIT);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_node_goes_on_from_any_epoch_that_its_name_has_had);
    tcase_add_test(tests, no_epoch_is_used_twice_however_many_names_have_gone);
    tcase_add_test(tests, only_the_supervisor_begins_or_removes_a_nodes_epoch);
    tcase_add_test(tests, a_clients_verdict_on_a_run_stands_and_the_next_run_goes_on);
    tcase_add_test(tests, a_run_ends_in_a_terminal_record_even_after_losing_locality);
    tcase_add_test(tests,
                   a_slow_observer_gets_the_end_of_the_run_that_it_knew_and_the_latest_records);
    tcase_add_test(tests, a_watcher_that_falls_too_far_behind_is_overrun);
    tcase_add_test(tests, a_million_external_targets_fit_and_no_more);
}
