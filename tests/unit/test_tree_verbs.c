/* What each verb does in each state. */
#include "tests/unit/scene.h"

#define AT_ONCE "backoff = none\n"
#define STRICT AT_ONCE "strategy = one-for-all\n max-restarts = 0"
#define PLAIN "{\"command\": \"program\"}"

START_TEST(verbs_touch_no_sibling_and_cost_no_budget)
{
    given(STRICT "{a} {b} essential = yes {c}");
    expect_answer(ask(tree_stop, "b"), FAULT_NONE);
    expect_answer(ask(tree_start, "b"), FAULT_NONE);
    expect_answer(ask(tree_restart, "b"), FAULT_NONE);
    expect("stop b, start b, stop b, start b");
}
END_TEST

START_TEST(stop_and_start_are_idempotent)
{
    given("{a}");
    expect_answer(ask(tree_start, "a"), FAULT_NONE);
    ask(tree_stop, "a");
    expect_answer(ask(tree_stop, "a"), FAULT_NONE);
    expect("stop a");
}
END_TEST

START_TEST(stopped_node_stays_stopped_through_restarts)
{
    given(AT_ONCE "[group g]\n strategy = one-for-all\n max-restarts = 1 {g/a} {g/b}");
    ask(tree_stop, "g/b");
    crash("g/a");
    crash("g/a");
    expect("stop g/b, restart g/a, gave-up g, restart g, start g/a");
    expect_detail("g/b", "stopped by an operator");
}
END_TEST

START_TEST(start_of_a_running_group_starts_what_was_stopped_below_it_in_order)
{
    given("[group x] {x/db} ready = notify\n [group y] {y/web} {y/job} autostart = no");
    ready("x/db");
    ask(tree_stop, "y/web");
    ask(tree_stop, "x/db");
    noted();
    struct answer *start = ask(tree_start, "/");
    expect("start x/db");
    expect_waiting(start);
    ready("x/db");
    expect_answer(start, FAULT_NONE);
    expect("start y/web");
}
END_TEST

START_TEST(start_of_a_group_tries_a_failed_step_again_and_no_finished_one)
{
    given("{a} ready = exit {b} ready = exit\n restart = temporary {c}");
    exits("a", 0);
    exits("b", 1);
    noted();
    struct answer *start = ask(tree_start, "/");
    expect("start b");
    exits("b", 0);
    expect_answer(start, FAULT_NONE);
}
END_TEST

START_TEST(restart_of_a_group_leaves_stopped_what_an_operator_stopped)
{
    given("[group g] {g/a} {g/b}");
    ask(tree_stop, "g/a");
    expect_answer(ask(tree_restart, "g"), FAULT_NONE);
    expect_detail("g/a", "stopped by an operator");
}
END_TEST

START_TEST(stop_of_the_root_leaves_the_tree_answering)
{
    given("{a}");
    expect_answer(ask(tree_stop, "/"), FAULT_NONE);
    ck_assert_int_eq(scene.finishes, 0);
    expect_answer(ask(tree_start, "a"), FAULT_CLOSED);
    expect_answer(add("b", PLAIN), FAULT_CLOSED);
    expect_answer(ask(tree_start, "/"), FAULT_NONE);
    expect("stop a, start a");
}
END_TEST

START_TEST(stop_cancels_a_backoff)
{
    given("{a}");
    crash("a");
    expect_answer(ask(tree_stop, "a"), FAULT_NONE);
    wait_for(60 * SEC);
    expect("");
}
END_TEST

START_TEST(start_ends_a_backoff_and_zeroes_the_counters)
{
    given("{a}");
    crash("a");
    expect_answer(ask(tree_start, "a"), FAULT_NONE);
    ck_assert_int_eq(status("a").attempts, 0);
    wait_for(60 * SEC);
    expect("start a");
}
END_TEST

START_TEST(start_waits_for_readiness)
{
    given("{a} ready = notify");
    struct answer *start = ask(tree_start, "a");
    expect_waiting(start);
    ready("a");
    expect_answer(start, FAULT_NONE);
}
END_TEST

START_TEST(start_fails_with_the_cause_if_the_run_does)
{
    given("[group g] {g/a} ready = notify");
    struct answer *group = ask(tree_start, "g");
    struct answer *child = ask(tree_start, "g/a");
    exits("g/a", 3);
    expect_answer(child, FAULT_START_FAILED);
    expect_answer(group, FAULT_START_FAILED);
    ck_assert_str_eq(group->message, "g/a did not get ready: it exited with code 3");
}
END_TEST

START_TEST(start_fails_if_the_node_is_stopped_first)
{
    given("{a} ready = notify");
    struct answer *start = ask(tree_start, "a");
    ask(tree_stop, "a");
    expect_answer(start, FAULT_START_FAILED);
}
END_TEST

START_TEST(start_fails_behind_a_gate_that_has_failed_for_good)
{
    given("{a} ready = exit\n restart = temporary {b}");
    struct answer *start = ask(tree_start, "b");
    expect_waiting(start);
    exits("a", 1);
    expect_answer(start, FAULT_START_FAILED);
}
END_TEST

START_TEST(start_while_stopping_follows_the_stop)
{
    given("{a}");
    stubborn("a");
    struct answer *stop = ask(tree_stop, "a");
    struct answer *start = ask(tree_start, "a");
    expect_waiting(stop);
    exits("a", 0);
    expect("stop a, start a");
    expect_answer(stop, FAULT_NONE);
    expect_answer(start, FAULT_NONE);
}
END_TEST

START_TEST(stop_while_restarting_wins)
{
    given("{a}");
    stubborn("a");
    struct answer *restart = ask(tree_restart, "a");
    ask(tree_stop, "a");
    exits("a", 0);
    expect("stop a");
    expect_answer(restart, FAULT_START_FAILED);
}
END_TEST

START_TEST(restart_leaves_a_child_running_if_it_could_not_come_back)
{
    given("{a} ready = exit\n restart = temporary {b}");
    exits("a", 0);
    ask(tree_start, "a");
    exits("a", 1);
    expect_answer(ask(tree_restart, "b"), FAULT_START_FAILED);
    expect("start b, start a");
}
END_TEST

START_TEST(stop_during_a_set_restart_keeps_the_order_and_the_node_down)
{
    given(AT_ONCE "strategy = one-for-all {a} {b} {c}");
    stubborn("c");
    crash("a");
    struct answer *stop = ask(tree_stop, "b");
    expect("stop c");
    exits("c", 0);
    expect("stop b, restart a, restart c");
    expect_answer(stop, FAULT_NONE);
}
END_TEST

START_TEST(stop_of_the_member_that_crashed_lets_its_set_go_on)
{
    given("strategy = one-for-all {a} {b}");
    crash("a");
    ask(tree_stop, "a");
    wait_for(SEC);
    expect("stop b, restart b");
}
END_TEST

START_TEST(restart_during_a_set_restart_joins_it)
{
    given("strategy = one-for-all {a} {b} {c}");
    stubborn("c");
    crash("a");
    struct answer *restart = ask(tree_restart, "b");
    expect_waiting(restart);
    exits("c", 0);
    expect("stop c, stop b, restart a, restart b, restart c");
    expect_answer(restart, FAULT_NONE);
}
END_TEST

START_TEST(start_within_a_restarting_group_waits_for_it)
{
    given("[group g]\n max-restarts = 0 {g/a} {g/b} autostart = no");
    crash("g/a");
    expect_state("g/a", "restarting");
    struct answer *start = ask(tree_start, "g/b");
    expect_waiting(start);
    wait_for(SEC);
    expect("gave-up g, restart g, start g/a, start g/b");
    expect_answer(start, FAULT_NONE);
}
END_TEST

START_TEST(manual_job_that_has_finished_is_not_run_again_by_its_group)
{
    given(AT_ONCE "strategy = one-for-all {a} {job} autostart = no\n restart = transient");
    ask(tree_start, "job");
    exits("job", 0);
    crash("a");
    expect("start job, restart a");
}
END_TEST

START_TEST(dynamic_child_joins_at_the_end_and_survives_restarts)
{
    given(AT_ONCE "[group g]\n max-restarts = 0 {g/a}");
    expect_answer(add("g/d", PLAIN), FAULT_NONE);
    crash("g/a");
    expect("start g/d, stop g/d, gave-up g, restart g, start g/a, start g/d");
}
END_TEST

START_TEST(dynamic_child_needs_a_new_name_in_a_group)
{
    given("{a} {w} instances = 1");
    expect_answer(add("a", PLAIN), FAULT_DUPLICATE_CHILD);
    expect_answer(add("x/y", PLAIN), FAULT_UNKNOWN_NAME);
    expect_answer(add("a/y", PLAIN), FAULT_INVALID_SPEC);
    expect_answer(add("w/y", PLAIN), FAULT_INVALID_SPEC);
}
END_TEST

START_TEST(dynamic_child_behind_a_gate_is_answered_at_once)
{
    given("{a} ready = notify");
    expect_answer(add("d", PLAIN), FAULT_NONE);
    expect_state("d", "starting");
}
END_TEST

START_TEST(removal_is_answered_once_the_node_is_gone)
{
    given("[group g] {g/a} {g/b}");
    stubborn("g/a");
    struct answer *removal = ask(tree_remove, "g");
    expect_waiting(removal);
    expect_answer(ask(tree_start, "g/b"), FAULT_CLOSED);
    exits("g/a", 0);
    expect_answer(removal, FAULT_NONE);
    ck_assert_ptr_null(tree_find(scene.tree, "g"));
}
END_TEST

START_TEST(abandoned_child_keeps_its_name_until_it_exits)
{
    given("{a} kill = no\n shutdown = 1s");
    stubborn("a");
    struct answer *removal = ask(tree_remove, "a");
    wait_for(SEC);
    expect_answer(removal, FAULT_TIMEOUT);
    expect_answer(add("a", PLAIN), FAULT_DUPLICATE_CHILD);
    exits("a", 0);
    expect_answer(add("a", PLAIN), FAULT_NONE);
}
END_TEST

START_TEST(nothing_starts_during_a_shutdown)
{
    given("{a} {b}");
    stubborn("b");
    tree_shutdown(scene.tree, false);
    expect_answer(ask(tree_restart, "a"), FAULT_CLOSED);
    expect_answer(ask(tree_start, "/"), FAULT_CLOSED);
    expect_answer(reload("{a}"), FAULT_CLOSED);
}
END_TEST

START_TEST(scale_adds_and_removes_the_highest_instances)
{
    given("{w} instances = 2");
    expect_answer(scale("w", 4), FAULT_NONE);
    expect_answer(scale("w", 1), FAULT_NONE);
    expect("start w/2, start w/3, stop w/3, stop w/2, stop w/1");
    expect_answer(scale("/", 1), FAULT_INVALID_SPEC);
}
END_TEST

START_TEST(scale_up_during_a_scale_down_brings_the_instance_back)
{
    given("{w} instances = 2");
    stubborn("w/1");
    scale("w", 1);
    struct answer *up = scale("w", 2);
    exits("w/1", 0);
    expect("stop w/1, start w/1");
    expect_answer(up, FAULT_NONE);
}
END_TEST

START_TEST(roll_has_each_member_ready_before_the_next_is_touched)
{
    given("{w} instances = 2\n ready = notify");
    ready("w/0");
    ready("w/1");
    struct answer *roll = ask(tree_roll, "w");
    expect("stop w/0, start w/0");
    ready("w/0");
    expect("stop w/1, start w/1");
    expect_waiting(roll);
    ready("w/1");
    expect_answer(roll, FAULT_NONE);
}
END_TEST

START_TEST(roll_stops_at_the_first_failure)
{
    given("{w} instances = 2\n ready = notify");
    ready("w/0");
    ready("w/1");
    struct answer *roll = ask(tree_roll, "w");
    crash("w/0");
    expect_answer(roll, FAULT_START_FAILED);
    wait_for(SEC);
    ready("w/0");
    expect("stop w/0, start w/0, restart w/0");
}
END_TEST

START_TEST(roll_passes_over_members_that_an_operator_stopped)
{
    given("{w} instances = 2");
    ask(tree_stop, "w/0");
    expect_answer(ask(tree_roll, "w"), FAULT_NONE);
    expect("stop w/0, stop w/1, start w/1");
}
END_TEST

START_TEST(unknown_name_comes_with_a_hint)
{
    AUTO_BUF struct buf why = {};
    struct node *found;

    given("[group app] {app/db}");
    ck_assert_ptr_eq(tree_find(scene.tree, "/app/db/"), node("app/db"));
    ck_assert_int_eq(tree_lookup(scene.tree, "db", &found, &why), FAULT_UNKNOWN_NAME);
    ck_assert_str_eq(buf_str(&why), "no node is named `db`; did you mean `app/db`?");
}
END_TEST

void add_tests(TCase *tests)
{
    scene_prepare(tests);
    tcase_add_test(tests, verbs_touch_no_sibling_and_cost_no_budget);
    tcase_add_test(tests, stop_and_start_are_idempotent);
    tcase_add_test(tests, stopped_node_stays_stopped_through_restarts);
    tcase_add_test(tests, start_of_a_running_group_starts_what_was_stopped_below_it_in_order);
    tcase_add_test(tests, start_of_a_group_tries_a_failed_step_again_and_no_finished_one);
    tcase_add_test(tests, restart_of_a_group_leaves_stopped_what_an_operator_stopped);
    tcase_add_test(tests, stop_of_the_root_leaves_the_tree_answering);
    tcase_add_test(tests, stop_cancels_a_backoff);
    tcase_add_test(tests, start_ends_a_backoff_and_zeroes_the_counters);
    tcase_add_test(tests, start_waits_for_readiness);
    tcase_add_test(tests, start_fails_with_the_cause_if_the_run_does);
    tcase_add_test(tests, start_fails_if_the_node_is_stopped_first);
    tcase_add_test(tests, start_fails_behind_a_gate_that_has_failed_for_good);
    tcase_add_test(tests, start_while_stopping_follows_the_stop);
    tcase_add_test(tests, stop_while_restarting_wins);
    tcase_add_test(tests, restart_leaves_a_child_running_if_it_could_not_come_back);
    tcase_add_test(tests, stop_during_a_set_restart_keeps_the_order_and_the_node_down);
    tcase_add_test(tests, stop_of_the_member_that_crashed_lets_its_set_go_on);
    tcase_add_test(tests, restart_during_a_set_restart_joins_it);
    tcase_add_test(tests, start_within_a_restarting_group_waits_for_it);
    tcase_add_test(tests, manual_job_that_has_finished_is_not_run_again_by_its_group);
    tcase_add_test(tests, dynamic_child_joins_at_the_end_and_survives_restarts);
    tcase_add_test(tests, dynamic_child_needs_a_new_name_in_a_group);
    tcase_add_test(tests, dynamic_child_behind_a_gate_is_answered_at_once);
    tcase_add_test(tests, removal_is_answered_once_the_node_is_gone);
    tcase_add_test(tests, abandoned_child_keeps_its_name_until_it_exits);
    tcase_add_test(tests, nothing_starts_during_a_shutdown);
    tcase_add_test(tests, scale_adds_and_removes_the_highest_instances);
    tcase_add_test(tests, scale_up_during_a_scale_down_brings_the_instance_back);
    tcase_add_test(tests, roll_has_each_member_ready_before_the_next_is_touched);
    tcase_add_test(tests, roll_stops_at_the_first_failure);
    tcase_add_test(tests, roll_passes_over_members_that_an_operator_stopped);
    tcase_add_test(tests, unknown_name_comes_with_a_hint);
}
