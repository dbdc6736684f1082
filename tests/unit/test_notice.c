#include "process/checks/notice.h"
#include "tests/unit/unit.h"

#include <stdio.h>

static struct notice parse(const char *message)
{
    static char text[256];

    snprintf(text, sizeof(text), "%s", message);
    return notice_parse(text);
}

static const char *const READY[] = {
    "READY=1",
    "READY=1\n",
    "READY=1\r\n",
    "\n\nMAINPID=4\nnonsense\nREADY=1\nX_OTHER=",
};

START_TEST(ready_is_found_on_any_line)
{
    ck_assert(parse(READY[_i]).ready);
}

static const char *const NOT_READY[] = {
    "", "READY", "READY=", "READY=0", "READY=10", "ALREADY=1", "STATUS=READY=1", "=READY=1",
};

START_TEST(nothing_else_is_ready)
{
    ck_assert(!parse(NOT_READY[_i]).ready);
}

START_TEST(the_last_status_is_kept_whole)
{
    ck_assert_str_eq(parse("STATUS=old\nSTATUS= a=b; c\nREADY=1").status, " a=b; c");
    ck_assert_str_eq(parse("STATUS=").status, "");
    ck_assert_ptr_null(parse("READY=1").status);
}

START_TEST(a_ping_is_told_from_a_trigger)
{
    ck_assert(parse("WATCHDOG=1").alive && !parse("WATCHDOG=1").sick);
    ck_assert(parse("WATCHDOG=trigger").sick && !parse("WATCHDOG=trigger").alive);
    ck_assert(parse("WATCHDOG=trigger\nWATCHDOG=1").sick);
}

START_TEST(a_period_is_in_microseconds)
{
    ck_assert_int_eq(parse("WATCHDOG_USEC=2500000").watchdog_period, 2500 * MSEC);
}

static const char *const BAD_PERIODS[] = {
    "WATCHDOG_USEC=",
    "WATCHDOG_USEC=-5000",
    "WATCHDOG_USEC=5s",
    "WATCHDOG_USEC=1",
    "WATCHDOG_USEC=18446744073709551615",
};

START_TEST(an_unusable_period_is_ignored)
{
    ck_assert_int_eq(parse(BAD_PERIODS[_i]).watchdog_period, 0);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, ready_is_found_on_any_line, 0, COUNT_OF(READY));
    tcase_add_loop_test(tests, nothing_else_is_ready, 0, COUNT_OF(NOT_READY));
    tcase_add_test(tests, the_last_status_is_kept_whole);
    tcase_add_test(tests, a_ping_is_told_from_a_trigger);
    tcase_add_test(tests, a_period_is_in_microseconds);
    tcase_add_loop_test(tests, an_unusable_period_is_ignored, 0, COUNT_OF(BAD_PERIODS));
}
