/* Turning a running tree into another. */
#include "tests/unit/scene.h"

#define STRICT "backoff = none\n strategy = one-for-all\n max-restarts = 0"
#define NEW " env = VERSION=2\n"

START_TEST(same_file_changes_nothing)
{
    given("{a} [group g] {g/x} instances = 2");
    expect_answer(reload("{a} [group g] {g/x} instances = 2"), FAULT_NONE);
    expect("");
}
END_TEST

START_TEST(policy_and_timeouts_apply_in_place)
{
    given("{a} {b}");
    stubborn("b");
    ask(tree_stop, "b");
    reload("{a} restart = temporary {b} shutdown = 1s");
    wait_for(SEC);
    crash("a");
    expect("stop b, updated a (restart), updated b (shutdown), kill b");
    expect_state("a", "stopped");
}
END_TEST

START_TEST(changed_child_restarts_alone_and_for_free)
{
    given(STRICT "{a} {b} {c}");
    reload(STRICT "{a} {b}" NEW "{c}");
    expect("restarted b (env), stop b, start b");
}
END_TEST

START_TEST(dry_run_only_reports)
{
    given("{a} {b}");
    dry_run("{b}" NEW "{c}");
    expect("restarted b (env), added c, removed a");
}
END_TEST

START_TEST(removed_nodes_stop_in_reverse_before_new_ones_start)
{
    given("{a} [group g] {g/x} {g/keep} {b}");
    stubborn("a");
    struct answer *done = reload("{n} [group g] {g/keep}");
    expect("added n, removed g/x, removed a, removed b, stop b, stop g/x, stop a");
    expect_waiting(done);
    exits("a", 0);
    expect("start n");
    expect_answer(done, FAULT_NONE);
}
END_TEST

START_TEST(reordering_restarts_nothing_and_sets_the_stop_order)
{
    given("{a} {b}");
    reload("{b} {a}");
    ask(tree_stop, "/");
    expect("updated / (order), stop a, stop b");
}
END_TEST

START_TEST(child_may_turn_into_a_group_and_back)
{
    given("{a}");
    reload("[group a] {a/x}");
    expect("removed a, added a, added a/x, stop a, start a/x");
    reload("{a}");
    expect("removed a, removed a/x, added a, stop a/x, start a");
}
END_TEST

START_TEST(dynamic_children_and_operators_stops_survive)
{
    given("{a}");
    add("d", "{\"command\": \"program\"}");
    ask(tree_stop, "a");
    reload("{a}" NEW "{b}");
    expect("start d, stop a, updated a (env), added b, start b");
    expect_state("d", "running");
}
END_TEST

START_TEST(mended_child_starts_without_waiting_for_its_backoff)
{
    given("{a} backoff-base = 10s");
    crash("a");
    reload("{a} backoff-base = 10s\n" NEW);
    expect("restarted a (env), start a");
}
END_TEST

START_TEST(mended_gate_lets_its_dependents_start)
{
    given("{a} ready = exit\n restart = temporary {b}");
    exits("a", 1);
    reload("{a} ready = exit\n restart = temporary\n" NEW "{b}");
    exits("a", 0);
    expect("restarted a (env), start a, start b");
}
END_TEST

START_TEST(gate_that_is_mended_away_still_starts_first)
{
    given("[group g] {g/a} ready = notify {g/b}");
    reload("[group g] {g/a} {g/b}");
    expect("restarted g/a (ready), stop g/a, start g/a, start g/b");
}
END_TEST

START_TEST(new_probe_restarts_only_a_child_that_is_not_ready)
{
    given("order = parallel {up} ready = notify {waiting} ready = notify");
    ready("up");
    reload("order = parallel {up} ready = command true {waiting} ready = command true");
    expect("updated up (ready), restarted waiting (ready), stop waiting, start waiting");
}
END_TEST

START_TEST(nodes_may_move_between_groups_in_a_tree_near_its_limit)
{
    given("{a} instances = 0 {b} instances = 0\n autostart = no");
    expect_answer(scale("b", MAX_NODES - 2), FAULT_NONE);
    expect_answer(reload("{a} instances = 1 {b} instances = 1\n autostart = no"), FAULT_NONE);
    expect_state("a/0", "running");
}
END_TEST

START_TEST(autostart_turned_on_starts_and_turned_off_stops_nothing)
{
    given("{a} autostart = no {b}");
    reload("{a} {b} autostart = no");
    expect("updated a (autostart), updated b (autostart), start a");
    expect_state("b", "running");
}
END_TEST

START_TEST(changed_nodes_in_other_groups_wait_for_a_changed_gate)
{
    given("[group db] {db/x} ready = notify\n[group app] {app/y}");
    ready("db/x");
    noted();
    reload("[group db] {db/x} ready = notify\n" NEW "[group app] {app/y}" NEW);
    expect("restarted db/x (env), restarted app/y (env), stop app/y, stop db/x, start db/x");
    ready("db/x");
    expect("start app/y");
}
END_TEST

START_TEST(later_reload_replaces_one_in_progress)
{
    given("{a} {b}");
    stubborn("b");
    struct answer *first = reload("{n}");
    struct answer *second = reload("{a} {b}");
    exits("b", 0);
    expect("added n, removed a, removed b, stop b, start b");
    expect_answer(first, FAULT_NONE);
    expect_answer(second, FAULT_NONE);
}
END_TEST

START_TEST(reload_during_a_set_restart_ends_as_the_file_says)
{
    given("backoff = none\n strategy = one-for-all {a} {b} {c}");
    stubborn("c");
    crash("a");
    reload("backoff = none\n strategy = one-for-all {a} {c} {d}");
    exits("c", 0);
    expect("stop c, added d, removed b, stop b, restart a, restart c, start d");
}
END_TEST

START_TEST(more_instances_leave_the_old_ones_alone)
{
    given("{w} instances = 2");
    reload("{w} instances = 3");
    expect("added w/2, updated w (instances), start w/2");
}
END_TEST

START_TEST(scale_holds_until_the_number_in_the_file_changes)
{
    given("{w} instances = 1");
    scale("w", 3);
    reload("{w} instances = 1");
    expect("start w/1, start w/2");
    reload("{w} instances = 2");
    expect("removed w/2, updated w (instances), stop w/2");
}
END_TEST

START_TEST(changed_instances_roll)
{
    given("{w} instances = 2\n ready = notify");
    ready("w/0");
    ready("w/1");
    struct answer *done = reload("{w} instances = 2\n ready = notify\n" NEW);
    expect("restarted w/0 (env), restarted w/1 (env), stop w/0, start w/0");
    ready("w/0");
    expect_waiting(done);
    ready("w/1");
    expect("stop w/1, start w/1");
    expect_answer(done, FAULT_NONE);
}
END_TEST

START_TEST(going_back_after_a_failed_roll_spares_the_instances_not_reached)
{
    given("{w} instances = 2\n ready = notify");
    ready("w/0");
    ready("w/1");
    struct answer *bad = reload("{w} instances = 2\n ready = notify\n" NEW);
    crash("w/0");
    expect_answer(bad, FAULT_START_FAILED);
    expect_detail("w/1", "still runs as it was before a reload");
    noted();
    reload("{w} instances = 2\n ready = notify");
    ready("w/0");
    expect("restarted w/0 (env), start w/0");
}
END_TEST

START_TEST(instances_go_on_serving_until_a_changed_migration_has_run)
{
    given("{m} ready = exit {w} instances = 1");
    exits("m", 0);
    noted();
    reload("{m} ready = exit\n" NEW "{w} instances = 1\n" NEW);
    expect("restarted m (env), restarted w/0 (env), start m");
    exits("m", 0);
    expect("stop w/0, start w/0");
}
END_TEST

START_TEST(name_held_by_an_abandoned_child_is_taken_when_it_exits)
{
    given("kill = no\n shutdown = 1s {a}");
    stubborn("a");
    reload("[group a] {a/x}");
    wait_for(SEC);
    noted();
    exits("a", 0);
    expect("start a/x");
}
END_TEST

void add_tests(TCase *tests)
{
    scene_prepare(tests);
    tcase_add_test(tests, same_file_changes_nothing);
    tcase_add_test(tests, policy_and_timeouts_apply_in_place);
    tcase_add_test(tests, changed_child_restarts_alone_and_for_free);
    tcase_add_test(tests, dry_run_only_reports);
    tcase_add_test(tests, removed_nodes_stop_in_reverse_before_new_ones_start);
    tcase_add_test(tests, reordering_restarts_nothing_and_sets_the_stop_order);
    tcase_add_test(tests, child_may_turn_into_a_group_and_back);
    tcase_add_test(tests, dynamic_children_and_operators_stops_survive);
    tcase_add_test(tests, mended_child_starts_without_waiting_for_its_backoff);
    tcase_add_test(tests, mended_gate_lets_its_dependents_start);
    tcase_add_test(tests, gate_that_is_mended_away_still_starts_first);
    tcase_add_test(tests, new_probe_restarts_only_a_child_that_is_not_ready);
    tcase_add_test(tests, nodes_may_move_between_groups_in_a_tree_near_its_limit);
    tcase_add_test(tests, autostart_turned_on_starts_and_turned_off_stops_nothing);
    tcase_add_test(tests, changed_nodes_in_other_groups_wait_for_a_changed_gate);
    tcase_add_test(tests, later_reload_replaces_one_in_progress);
    tcase_add_test(tests, reload_during_a_set_restart_ends_as_the_file_says);
    tcase_add_test(tests, more_instances_leave_the_old_ones_alone);
    tcase_add_test(tests, scale_holds_until_the_number_in_the_file_changes);
    tcase_add_test(tests, changed_instances_roll);
    tcase_add_test(tests, going_back_after_a_failed_roll_spares_the_instances_not_reached);
    tcase_add_test(tests, instances_go_on_serving_until_a_changed_migration_has_run);
    tcase_add_test(tests, name_held_by_an_abandoned_child_is_taken_when_it_exits);
}
