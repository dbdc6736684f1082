/* SIM_STEPS sets how many steps each test takes, and SIM_FROM the first seed. SIM_SEED runs one
 * history alone, and prints it. */
#include "tests/unit/sim.h"
#include "tests/unit/unit.h"

enum { HISTORY_STEPS = 250 };

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);

    return text ? strtoull(text, nullptr, 10) : otherwise;
}

static void run_histories(unsigned always, unsigned sometimes)
{
    uint64_t first = setting("SIM_SEED", setting("SIM_FROM", 1));
    uint64_t count = getenv("SIM_SEED") ? 1 : setting("SIM_STEPS", 500000) / HISTORY_STEPS;

    ck_assert_uint_gt(count, 0);
    for (uint64_t seed = first; seed < first + count; seed++) {
        uint64_t random = ~seed * 0xbf58476d1ce4e5b9;

        sim_run(seed, always | (sometimes & sim_draw(&random, ALL_FEATURES + 1)), HISTORY_STEPS);
    }
}

START_TEST(promises_hold_whatever_happens)
{
    run_histories(0, ALL_FEATURES);
}
END_TEST

/* With no set restart, operator or monitor at work, only a reload may stop a child. */
START_TEST(reloads_amid_crashes_end_as_the_file_says_and_spare_the_untouched)
{
    run_histories(WITH_RELOADS, WITH_GATES | WITH_WEDGES | WITH_SCARCITY | WITH_SLICES);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_set_timeout(tests, 0);
    tcase_add_test(tests, promises_hold_whatever_happens);
    tcase_add_test(tests, reloads_amid_crashes_end_as_the_file_says_and_spare_the_untouched);
}
