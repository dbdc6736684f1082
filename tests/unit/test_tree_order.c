/* Start order and gates; stop order, its bounds and the abandon rule. */
#include "tests/unit/scene.h"

#define AT_ONCE "backoff = none\n"

static void shut_down(bool now)
{
    tree_shutdown(scene.tree, now);
    fake_settle(&scene);
}

START_TEST(members_start_in_file_order_and_stop_in_reverse)
{
    boot("{a} [group g] {g/x} {g/y} {b}");
    expect("start a, start g/x, start g/y, start b");
    expect_state("/", "running");
    shut_down(false);
    expect("stop b, stop g/y, stop g/x, stop a");
    ck_assert_int_eq(scene.outcome.reason, REASON_CANCELLED);
}
END_TEST

START_TEST(each_member_is_gone_before_the_next_is_signalled)
{
    given("{a} {b}");
    stubborn("b");
    shut_down(false);
    expect("stop b");
    expect_detail("/", "waiting for b to stop");
    exits("b", 0);
    expect("stop a");
}
END_TEST

START_TEST(parallel_members_start_and_stop_together)
{
    boot("order = parallel {a} ready = notify {b}");
    expect("start a, start b");
    expect_state("/", "starting");
    stubborn("b");
    shut_down(false);
    expect("stop b, stop a");
}
END_TEST

START_TEST(gate_keeps_later_members_waiting)
{
    boot("{a} ready = notify {b}");
    expect("start a");
    expect_state("b", "starting");
    expect_detail("b", "waiting for a to be ready");
    ready("a");
    expect("start b");
    expect_state("/", "running");
}
END_TEST

START_TEST(gate_holds_across_its_restarts)
{
    given(AT_ONCE "{a} ready = notify {b}");
    crash("a");
    expect("restart a");
    ready("a");
    expect("start b");
}
END_TEST

START_TEST(group_holding_a_gate_is_a_gate)
{
    boot("[group g]\n order = parallel {g/x} ready = notify {g/y} {b}");
    expect("start g/x, start g/y");
    expect_detail("b", "waiting for g/x to be ready");
    ready("g/x");
    expect("start b");
}
END_TEST

START_TEST(gate_that_fails_for_good_leaves_later_members_waiting)
{
    given("{a} {b} ready = exit\n restart = temporary {c}");
    exits("b", 2);
    wait_for(3600 * SEC);
    expect("");
    expect_state("a", "running");
    expect_state("c", "starting");
    expect_detail("c", "waiting for b, which exited with code 2");
}
END_TEST

START_TEST(gate_that_is_stopped_first_leaves_later_members_waiting)
{
    given("{a} ready = notify {b}");
    ask(tree_stop, "a");
    expect("stop a");
    expect_detail("b", "waiting for a, which an operator has stopped");
}
END_TEST

START_TEST(gate_that_was_ready_and_is_stopped_holds_nobody)
{
    given(AT_ONCE "{a} ready = notify {b}");
    ready("a");
    ask(tree_stop, "a");
    crash("b");
    expect("start b, stop a, restart b");
}
END_TEST

START_TEST(one_shot_opens_its_gate_by_succeeding)
{
    given(AT_ONCE "{a} ready = exit {b}");
    exits("a", 1);
    exits("a", 0);
    expect("restart a, start b");
    expect_state("a", "stopped");
    expect_state("/", "running");
}
END_TEST

START_TEST(member_without_a_gate_holds_nobody_back)
{
    scene_unspawnable = "g/x";
    boot("[group g] {g/x} {b}");
    expect("start g/x, start b");
    expect_state("/", "running");
}
END_TEST

START_TEST(member_with_autostart_no_is_passed_over)
{
    boot("{a} autostart = no\n ready = notify {b}");
    expect("start b");
    expect_state("a", "stopped");
    expect_state("/", "running");
}
END_TEST

START_TEST(ready_timeout_fails_the_run)
{
    given("{a} ready = notify\n ready-timeout = 5s\n restart = temporary");
    tree_status_text(node("a"), "loading");
    wait_for(5 * SEC);
    expect("stop a");
    ck_assert_int_eq(status("a").last_exit.reason, REASON_FAILED);
    expect_detail(
        "a", "was killed by TERM: not ready within 5s, waiting for it to notify READY=1 (loading)");
}
END_TEST

START_TEST(command_comes_last_and_goes_first_in_a_parallel_root)
{
    boot_spec(fake_load("[supervisor]\n order = parallel\n[child a]\n command = a\n ready = notify",
                        (const char *[]){ "program", nullptr }));
    expect("start a");
    ready("a");
    stubborn("main");
    shut_down(false);
    expect("start main, stop main");
}
END_TEST

START_TEST(order_is_kept_when_work_is_cut_into_slices)
{
    given(AT_ONCE "[group g] {g/x} {g/y} {a} {b}");
    ask(tree_stop, "/");
    noted();
    scene.spawn_time = SEC;
    tree_boot(scene.tree);
    ck_assert(tree_work(scene.tree, scene.now));
    expect("start g/x");
    crash("g/x");
    expect("start g/y, start a, start b, restart g/x");
}
END_TEST

START_TEST(slow_stop_is_told_then_killed_then_abandoned)
{
    given("shutdown = 20s {a} {b}");
    stubborn("b");
    shut_down(false);
    wait_for(20 * SEC - 1);
    expect("stop b, slow b");
    wait_for(5 * SEC);
    expect("kill b");
    wait_for(1);
    expect("abandon b, stop a");
    expect_state("b", "abandoned");
    ck_assert_int_eq(scene.finishes, 1);
}
END_TEST

START_TEST(kill_no_abandons_at_shutdown)
{
    given("shutdown = 2s\n kill = no {a}");
    stubborn("a");
    struct answer *stop = ask(tree_stop, "a");
    wait_for(2 * SEC);
    expect("stop a, abandon a");
    expect_answer(stop, FAULT_TIMEOUT);
}
END_TEST

START_TEST(shutdown_never_waits_for_ever)
{
    given("shutdown = never {a}");
    stubborn("a");
    shut_down(false);
    wait_for(SEC * 86400 * 365);
    expect("stop a, slow a");
    expect_state("a", "stopping");
}
END_TEST

START_TEST(no_copy_starts_beside_an_abandoned_child)
{
    given(AT_ONCE "strategy = one-for-all\n shutdown = 1s\n kill = no {a} {b} {c}");
    stubborn("b");
    crash("a");
    wait_for(3600 * SEC);
    expect("stop c, stop b, abandon b, restart a, restart c");
    expect_answer(ask(tree_start, "b"), FAULT_START_FAILED);
    exits("b", 0);
    expect("start b");
}
END_TEST

START_TEST(leftovers_are_cleared_before_the_replacement)
{
    given(AT_ONCE "shutdown = 3s {a}");
    stubborn("a");
    tree_lingering(node("a"), &(struct tree_exit){ .code = 1 });
    expect_state("a", "stopping");
    ck_assert_int_eq(status("a").pid, 0);
    wait_for(3 * SEC);
    expect("kill a");
    exits("a", 1);
    expect("restart a");
}
END_TEST

START_TEST(hurried_shutdown_kills_all_that_may_be_killed)
{
    given("{a} {b} kill = no {c}");
    stubborn("c");
    shut_down(false);
    shut_down(true);
    expect("stop c, kill c, stop b, abandon b, stop a, kill a");
}
END_TEST

void add_tests(TCase *tests)
{
    scene_prepare(tests);
    tcase_add_test(tests, members_start_in_file_order_and_stop_in_reverse);
    tcase_add_test(tests, each_member_is_gone_before_the_next_is_signalled);
    tcase_add_test(tests, parallel_members_start_and_stop_together);
    tcase_add_test(tests, gate_keeps_later_members_waiting);
    tcase_add_test(tests, gate_holds_across_its_restarts);
    tcase_add_test(tests, group_holding_a_gate_is_a_gate);
    tcase_add_test(tests, gate_that_fails_for_good_leaves_later_members_waiting);
    tcase_add_test(tests, gate_that_is_stopped_first_leaves_later_members_waiting);
    tcase_add_test(tests, gate_that_was_ready_and_is_stopped_holds_nobody);
    tcase_add_test(tests, one_shot_opens_its_gate_by_succeeding);
    tcase_add_test(tests, member_without_a_gate_holds_nobody_back);
    tcase_add_test(tests, member_with_autostart_no_is_passed_over);
    tcase_add_test(tests, ready_timeout_fails_the_run);
    tcase_add_test(tests, command_comes_last_and_goes_first_in_a_parallel_root);
    tcase_add_test(tests, order_is_kept_when_work_is_cut_into_slices);
    tcase_add_test(tests, slow_stop_is_told_then_killed_then_abandoned);
    tcase_add_test(tests, kill_no_abandons_at_shutdown);
    tcase_add_test(tests, shutdown_never_waits_for_ever);
    tcase_add_test(tests, no_copy_starts_beside_an_abandoned_child);
    tcase_add_test(tests, leftovers_are_cleared_before_the_replacement);
    tcase_add_test(tests, hurried_shutdown_kills_all_that_may_be_killed);
}
