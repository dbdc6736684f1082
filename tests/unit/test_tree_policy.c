/* Restart types, strategies, intensity, backoff and essential members. */
#include "tests/unit/scene.h"

#include <string.h>

#define AT_ONCE "backoff = none\n"

START_TEST(permanent_restarts_after_done_and_after_failed)
{
    given(AT_ONCE "{a}");
    exits("a", 0);
    exits("a", 1);
    expect("restart a, restart a");
}
END_TEST

START_TEST(transient_restarts_only_after_failed)
{
    given(AT_ONCE "{a} restart = transient");
    exits("a", 1);
    exits("a", 0);
    expect("restart a");
    expect_state("a", "stopped");
}
END_TEST

START_TEST(temporary_never_restarts)
{
    given(AT_ONCE "{a} restart = temporary");
    exits("a", 3);
    expect("");
    expect_detail("a", "exited with code 3");
}
END_TEST

START_TEST(success_codes_say_what_is_done)
{
    given(AT_ONCE "{a} restart = transient\n success-codes = 2");
    exits("a", 0);
    exits("a", 2);
    expect("restart a");
    ck_assert_int_eq(status("a").last_exit.reason, REASON_DONE);
}
END_TEST

START_TEST(one_for_one_restarts_the_member_alone)
{
    given(AT_ONCE "{a} {b} {c}");
    crash("b");
    expect("restart b");
}
END_TEST

START_TEST(one_for_all_restarts_every_member)
{
    given(AT_ONCE "strategy = one-for-all {a} {b} {c}");
    crash("b");
    expect("stop c, stop a, restart a, restart b, restart c");
}
END_TEST

START_TEST(rest_for_one_restarts_the_member_and_those_after_it)
{
    given(AT_ONCE "strategy = rest-for-one {a} {b} {c} {d}");
    crash("b");
    expect("stop d, stop c, restart b, restart c, restart d");
}
END_TEST

START_TEST(temporary_member_of_a_set_stays_stopped)
{
    given(AT_ONCE "strategy = one-for-all {a} {b} restart = temporary");
    crash("a");
    expect("stop b, restart a");
    expect_state("b", "stopped");
}
END_TEST

START_TEST(finished_transient_member_of_a_set_runs_again)
{
    given(AT_ONCE "strategy = one-for-all {a} {b} restart = transient");
    exits("b", 0);
    crash("a");
    expect("restart a, restart b");
}
END_TEST

START_TEST(death_while_waiting_to_be_stopped_costs_nothing)
{
    given(AT_ONCE "strategy = one-for-all\n max-restarts = 1 {a} {b} {c}");
    stubborn("c");
    crash("a");
    crash("b");
    exits("c", 0);
    expect("stop c, restart a, restart b, restart c");
    ck_assert_int_eq(status("/").restarts_in_window, 1);
    ck_assert_int_eq(status("b").attempts, 0);
}
END_TEST

START_TEST(earlier_death_widens_a_set_in_progress)
{
    given(AT_ONCE "strategy = rest-for-one {a} {b} {c} {d}");
    stubborn("d");
    crash("c");
    crash("a");
    exits("d", 0);
    expect("stop d, stop b, restart a, restart b, restart c, restart d");
    ck_assert_int_eq(status("/").restarts_in_window, 2);
}
END_TEST

START_TEST(backoff_of_a_set_begins_when_its_members_have_stopped)
{
    given("strategy = one-for-all\n backoff-base = 1s {a} {b}");
    stubborn("b");
    crash("a");
    wait_for(3 * SEC);
    expect_state("a", "restarting");
    expect_detail("a", "was killed by KILL; waiting for b to stop");
    exits("b", 0);
    wait_for(SEC - 1);
    expect("stop b");
    wait_for(1);
    expect("restart a, restart b");
}
END_TEST

START_TEST(decision_beyond_the_budget_is_not_taken)
{
    given(AT_ONCE "max-restarts = 2 {a} {b} {c}");
    crash("b");
    crash("b");
    crash("b");
    expect("restart b, restart b, stop c, stop a, gave-up /");
    ck_assert_int_eq(scene.finishes, 1);
    ck_assert_int_eq(scene.outcome.reason, REASON_FAILED);
}
END_TEST

START_TEST(decisions_leave_the_window)
{
    given(AT_ONCE "max-restarts = 2\n window = 10s {a}");
    for (int i = 0; i < 20; i++) {
        crash("a");
        wait_for(5 * SEC);
    }
    ck_assert_int_eq(scene.finishes, 0);
    ck_assert_int_eq(status("/").restarts_in_window, 1);
    wait_for(5 * SEC);
    ck_assert_int_eq(status("/").restarts_in_window, 0);
}
END_TEST

START_TEST(restarts_are_unlimited_by_default)
{
    given(AT_ONCE "{a}");
    for (int i = 0; i < 5000; i++) {
        crash("a");
        wait_for(MSEC);
    }
    ck_assert_int_eq(status("/").restarts_in_window, 5000);
    expect_state("a", "running");
}
END_TEST

START_TEST(giving_up_escalates_to_the_parent)
{
    given(AT_ONCE "strategy = one-for-all {a} [group g]\n max-restarts = 0 {g/x} {g/y}");
    crash("g/x");
    expect("stop g/y, gave-up g, stop a, restart a, restart g, start g/x, start g/y");
}
END_TEST

START_TEST(restarted_group_begins_afresh)
{
    given(AT_ONCE "[group g]\n max-restarts = 1 {g/x} {g/t} restart = temporary");
    exits("g/t", 0);
    crash("g/x");
    crash("g/x");
    expect("restart g/x, gave-up g, restart g, start g/x, start g/t");
    ck_assert_int_eq(status("g").restarts_in_window, 0);
    ck_assert_int_eq(status("g/x").attempts, 0);
    ck_assert_int_eq(status("g").give_ups, 1);
}
END_TEST

START_TEST(temporary_group_that_gave_up_says_why)
{
    given("[group g]\n max-restarts = 0\n restart = temporary {g/x}");
    exits("g/x", 4);
    expect_detail("g", "gave up, as it allows 0 restarts in 1m and g/x exited with code 4");
}
END_TEST

START_TEST(backoff_doubles_up_to_its_cap)
{
    static const int delays[] = { 100, 200, 400, 700, 700 };

    given("backoff-cap = 700ms {a}");
    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        crash("a");
        wait_for(delays[i] * MSEC - 1);
        expect("");
        wait_for(1);
        expect("restart a");
        ck_assert_uint_eq(status("a").attempts, i + 1);
    }
}
END_TEST

START_TEST(backoff_stays_at_its_cap_through_a_long_crash_loop)
{
    given("{a}");
    for (int i = 0; i < 100; i++) {
        crash("a");
        fake_expire(&scene, fake_next_deadline(&scene));
        fake_settle(&scene);
    }
    crash("a");
    expect_detail("a", "was killed by KILL; starts again in 10s");
}
END_TEST

START_TEST(healthy_run_resets_attempts_and_restarts_at_once)
{
    given("{a}");
    crash("a");
    wait_for(100 * MSEC + 10 * SEC - 1);
    ck_assert_int_eq(status("a").attempts, 1);
    wait_for(1);
    ck_assert_int_eq(status("a").attempts, 0);
    crash("a");
    expect("restart a, restart a");
    ck_assert_int_eq(status("a").attempts, 1);
}
END_TEST

START_TEST(time_spent_starting_is_not_healthy)
{
    given("{a} ready = notify");
    wait_for(60 * SEC);
    crash("a");
    expect_state("a", "restarting");
}
END_TEST

START_TEST(child_that_cannot_be_spawned_is_not_retried_in_a_spin)
{
    scene_unspawnable = "a";
    boot(AT_ONCE "{a} {b}");
    expect("start a, start b");
    ck_assert_ptr_nonnull(strstr(detail("a"), "clone: Resource temporarily unavailable"));
    scene_unspawnable = nullptr;
    wait_for(SEC);
    expect("restart a");
}
END_TEST

START_TEST(essential_member_ends_its_group_with_its_code)
{
    given("{a} {b} essential = yes {c}");
    exits("b", 7);
    expect("stop c, stop a");
    ck_assert_int_eq(scene.outcome.reason, REASON_FAILED);
    ck_assert_int_eq(scene.outcome.code, 7);
}
END_TEST

START_TEST(essential_member_makes_its_groups_essential)
{
    given("{a} [group g] {g/x} essential = yes");
    exits("g/x", 0);
    expect("stop a");
    ck_assert_int_eq(scene.outcome.reason, REASON_DONE);
}
END_TEST

START_TEST(group_with_a_restart_type_absorbs_its_essential_member)
{
    given(AT_ONCE "[group g]\n restart = permanent {g/x} {g/y} essential = yes");
    exits("g/y", 0);
    expect("stop g/x, restart g, start g/x, start g/y");
}
END_TEST

START_TEST(essential_transient_member_is_restarted_until_it_is_done)
{
    given(AT_ONCE "{a} essential = yes\n restart = transient");
    exits("a", 1);
    ck_assert_int_eq(scene.finishes, 0);
    exits("a", 0);
    ck_assert_int_eq(scene.finishes, 1);
}
END_TEST

START_TEST(essential_member_comes_back_with_its_set)
{
    given(AT_ONCE "strategy = one-for-all {a} {b} essential = yes");
    crash("a");
    expect("stop b, restart a, restart b");
}
END_TEST

START_TEST(condemned_child_is_stopped_and_handled_by_policy)
{
    given(AT_ONCE "{a} restart = transient");
    ck_assert(tree_condemn(node("a"), REASON_FAILED, "sick"));
    ck_assert(!tree_condemn(node("a"), REASON_DONE, nullptr));
    fake_settle(&scene);
    expect("stop a, restart a");
    ck_assert_int_eq(status("a").last_exit.reason, REASON_FAILED);
}
END_TEST

START_TEST(shutdown_keeps_the_code_of_an_essential_member_that_has_ended)
{
    given("{a} {b} essential = yes");
    stubborn("a");
    exits("b", 7);
    tree_shutdown(scene.tree, false);
    exits("a", 0);
    ck_assert_int_eq(scene.outcome.code, 7);
}
END_TEST

START_TEST(shutdown_keeps_the_code_while_an_essential_group_is_still_stopping)
{
    given("[group g] {g/slow} {g/job} essential = yes {last}");
    stubborn("g/slow");
    exits("g/job", 7);
    tree_shutdown(scene.tree, false);
    exits("g/slow", 0);
    ck_assert_int_eq(scene.finishes, 1);
    ck_assert_int_eq(scene.outcome.code, 7);
}
END_TEST

START_TEST(root_that_gave_up_can_be_booted_again)
{
    given("max-restarts = 0 {a}");
    crash("a");
    tree_boot(scene.tree);
    fake_settle(&scene);
    expect("gave-up /, start a");
}
END_TEST

void add_tests(TCase *tests)
{
    scene_prepare(tests);
    tcase_add_test(tests, permanent_restarts_after_done_and_after_failed);
    tcase_add_test(tests, transient_restarts_only_after_failed);
    tcase_add_test(tests, temporary_never_restarts);
    tcase_add_test(tests, success_codes_say_what_is_done);
    tcase_add_test(tests, one_for_one_restarts_the_member_alone);
    tcase_add_test(tests, one_for_all_restarts_every_member);
    tcase_add_test(tests, rest_for_one_restarts_the_member_and_those_after_it);
    tcase_add_test(tests, temporary_member_of_a_set_stays_stopped);
    tcase_add_test(tests, finished_transient_member_of_a_set_runs_again);
    tcase_add_test(tests, death_while_waiting_to_be_stopped_costs_nothing);
    tcase_add_test(tests, earlier_death_widens_a_set_in_progress);
    tcase_add_test(tests, backoff_of_a_set_begins_when_its_members_have_stopped);
    tcase_add_test(tests, decision_beyond_the_budget_is_not_taken);
    tcase_add_test(tests, decisions_leave_the_window);
    tcase_add_test(tests, restarts_are_unlimited_by_default);
    tcase_add_test(tests, giving_up_escalates_to_the_parent);
    tcase_add_test(tests, restarted_group_begins_afresh);
    tcase_add_test(tests, temporary_group_that_gave_up_says_why);
    tcase_add_test(tests, backoff_doubles_up_to_its_cap);
    tcase_add_test(tests, backoff_stays_at_its_cap_through_a_long_crash_loop);
    tcase_add_test(tests, healthy_run_resets_attempts_and_restarts_at_once);
    tcase_add_test(tests, time_spent_starting_is_not_healthy);
    tcase_add_test(tests, child_that_cannot_be_spawned_is_not_retried_in_a_spin);
    tcase_add_test(tests, essential_member_ends_its_group_with_its_code);
    tcase_add_test(tests, essential_member_makes_its_groups_essential);
    tcase_add_test(tests, group_with_a_restart_type_absorbs_its_essential_member);
    tcase_add_test(tests, essential_transient_member_is_restarted_until_it_is_done);
    tcase_add_test(tests, essential_member_comes_back_with_its_set);
    tcase_add_test(tests, condemned_child_is_stopped_and_handled_by_policy);
    tcase_add_test(tests, shutdown_keeps_the_code_of_an_essential_member_that_has_ended);
    tcase_add_test(tests, shutdown_keeps_the_code_while_an_essential_group_is_still_stopping);
    tcase_add_test(tests, root_that_gave_up_can_be_booted_again);
}
