#include "common/value.h"
#include "tests/unit/unit.h"

#include <signal.h>
#include <string.h>

enum { REFUSED = -1 };

struct example {
    const char *text;
    int64_t value;
};

static void expect(const struct example *example, int result, int64_t value, struct buf *why)
{
    ck_assert_msg((result < 0 ? REFUSED : value) == example->value, "`%s` gave %lld: %s",
                  example->text, (long long)value, buf_str(why));
    ck_assert(result == 0 || (value == 7 && strstr(buf_str(why), example->text)));
    buf_clear(why);
}

START_TEST(durations_are_exact_in_every_spelling)
{
    static const struct example examples[] = {
        { "90", 90 * SEC },
        { "90s", 90 * SEC },
        { "1m30s", 90 * SEC },
        { "1.5 min", 90 * SEC },
        { "1M 30S", 90 * SEC },
        { "0.1", 100 * MSEC },
        { ".5s", 500 * MSEC },
        { "250ms", 250 * MSEC },
        { "2 Hours", 7200 * SEC },
        { "0", 0 },
        { "010", 10 * SEC },
        { "", REFUSED },
        { "s", REFUSED },
        { "-1", REFUSED },
        { "1h30", REFUSED },
        { "1,5s", REFUSED },
        { "1 000", REFUSED },
        { "1.2.3s", REFUSED },
        { "1e3", REFUSED },
        { "36526d", REFUSED },
        { "99999999999999999999s", REFUSED },
        { "1s.", REFUSED },
        { "1:30", REFUSED },
    };
    AUTO_BUF struct buf why = {};

    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        nsec_t value = 7;
        int result = value_duration(examples[i].text, &value, &why);

        expect(&examples[i], result, value, &why);
    }
}
END_TEST

START_TEST(every_size_unit_is_a_power_of_1024)
{
    static const struct example examples[] = {
        { "4096", 4096 },      { "10M", 10 << 20 },   { "10MB", 10 << 20 },
        { "10MiB", 10 << 20 }, { "10 mb", 10 << 20 }, { "1.5G", 1536 << 20 },
        { "1.5", REFUSED },    { "1,024", REFUSED },  { "10X", REFUSED },
        { "1M1K", REFUSED },   { "-1", REFUSED },     { "9000000T", REFUSED },
    };
    AUTO_BUF struct buf why = {};

    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        uint64_t value = 7;
        int result = value_size(examples[i].text, &value, &why);

        expect(&examples[i], result, (int64_t)value, &why);
    }
}
END_TEST

START_TEST(signals_go_by_name_or_number)
{
    static const struct example examples[] = {
        { "TERM", SIGTERM }, { "sigterm", SIGTERM },  { "15", SIGTERM },   { "RTMIN+3", 37 },
        { "SIGRTMIN", 34 },  { "0", REFUSED },        { "TREM", REFUSED }, { "RTMIN-1", REFUSED },
        { "SIG", REFUSED },  { "RTMIN+99", REFUSED }, { "999", REFUSED },
    };
    AUTO_BUF struct buf why = {};

    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        int value = 7;
        int result = value_signal(examples[i].text, &value, &why);

        expect(&examples[i], result, value, &why);
    }
    for (int signal = 1; signal <= SIGRTMAX; signal++) {
        char name[SIGNAL_NAME_SIZE];
        int value = 0;

        ck_assert_int_eq(value_signal(value_signal_name(signal, name), &value, &why), 0);
        ck_assert_int_eq(value, signal);
    }
}
END_TEST

START_TEST(modes_are_octal_and_integers_decimal)
{
    AUTO_BUF struct buf why = {};
    unsigned mode = 0;
    int64_t number = 0;
    uint64_t cpu = 0;

    ck_assert(value_mode("640", &mode, &why) == 0 && mode == 0640);
    ck_assert(value_mode("0o22", &mode, &why) == 0 && mode == 022);
    ck_assert(value_mode("8", &mode, &why) < 0 && value_mode("1777", &mode, &why) < 0);
    ck_assert(value_integer("010", 0, 99, &number, &why) == 0 && number == 10);
    ck_assert(value_integer("-5", -9, 9, &number, &why) == 0 && number == -5);
    ck_assert(value_integer("10", 0, 9, &number, &why) < 0);
    ck_assert(value_integer("", 0, 9, &number, &why) < 0);
    ck_assert(value_cpu("150%", &cpu, &why) == 0 && cpu == 150000);
    ck_assert(value_cpu("0.5", &cpu, &why) == 0 && cpu == 50000);
    ck_assert(value_cpu("250m", &cpu, &why) == 0 && cpu == 25000);
    ck_assert(value_cpu("0", &cpu, &why) < 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, durations_are_exact_in_every_spelling);
    tcase_add_test(tests, every_size_unit_is_a_power_of_1024);
    tcase_add_test(tests, signals_go_by_name_or_number);
    tcase_add_test(tests, modes_are_octal_and_integers_decimal);
}
