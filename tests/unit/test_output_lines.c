#include "common/json.h"
#include "output/format.h"
#include "output/recent.h"
#include "tests/unit/unit.h"

#include <string.h>

static struct recent recent;
static struct author *db;
static struct author *web;
static struct author *other;
static size_t wakes;

static void set_up(void)
{
    recent_init(&recent);
    db = author_new("app/db");
    web = author_new("app/web");
    other = author_new("apple");
}

static void clean_up(void)
{
    struct author *authors[] = { db, web, other };

    for (size_t i = 0; i < COUNT_OF(authors); i++) {
        recent_forget(&recent, authors[i]);
        ck_assert_uint_eq(authors[i]->refs, 1);
        author_unref(authors[i]);
    }
}

static struct passage passage_of(struct author *author, const char *text, size_t size)
{
    return (struct passage){ author, 7, 86400 * SEC + 5000, CHANNEL_ERR, text, size, 0 };
}

static void say(struct author *author, const char *text)
{
    struct passage passage = passage_of(author, text, strlen(text));

    recent_add(&recent, &passage);
}

/* Says the numbers below `count`, a thousand at a time. */
static void flood(struct author *author, int count)
{
    for (int i = 0; i < count;) {
        AUTO_BUF struct buf text = {};

        do
            buf_printf(&text, "%060d\n", i);
        while (++i % 1000);
        say(author, buf_str(&text));
    }
}

static void on_wake(void *)
{
    wakes++;
}

static struct follower *follow(const char *name, uint64_t lines)
{
    return follower_new(&recent,
                        &(struct selection){ .name = name, .lines = lines, .wake = on_wake });
}

static void expect(struct follower *follower, const char *lines)
{
    AUTO_BUF struct buf found = {};
    struct passage line;
    uint64_t missed;

    while (follower_next(follower, &line, &missed) == FOLLOW_LINE)
        buf_printf(&found, "%.*s,", (int)line.size, line.text);
    ck_assert_str_eq(buf_str(&found), lines);
    follower_free(follower);
}

START_TEST(lines_are_counted_over_the_merged_group)
{
    say(db, "a\nb\n\n");
    say(other, "x\n");
    say(web, "c\n");
    say(db, "d");
    expect(follow("app", 4), "b,,c,d,");
    expect(follow("/", 3), "x,c,d,");
    expect(follow("app/db", 99), "a,b,,d,");
    expect(follow("app", 0), "");
}
END_TEST

START_TEST(a_follower_is_woken_for_its_own_lines_alone)
{
    struct follower *follower = follow("app", 0);

    say(other, "x\n");
    ck_assert_uint_eq(wakes, 0);
    say(web, "a\n");
    ck_assert_uint_eq(wakes, 1);
    expect(follower, "a,");
}
END_TEST

START_TEST(a_noisy_child_is_bounded_and_leaves_a_quiet_one_its_lines)
{
    say(db, "last words\n");
    flood(web, 100000);
    ck_assert_uint_lt(web->recent_size, 128 << 10);
    expect(follow("app/db", 9), "last words,");
}
END_TEST

START_TEST(a_gap_counts_exactly_the_lines_that_were_missed)
{
    struct follower *follower = follow("app", 0);
    struct passage line;
    uint64_t missed;
    uint64_t next = 1;

    say(web, "0\n1\n");
    ck_assert_int_eq(follower_next(follower, &line, &missed), FOLLOW_LINE);
    flood(web, 200000);
    ck_assert_int_eq(follower_next(follower, &line, &missed), FOLLOW_GAP);
    next = missed - next;
    while (follower_next(follower, &line, &missed) == FOLLOW_LINE &&
           strtoull(line.text, nullptr, 10) == next)
        next++;
    ck_assert_uint_eq(next, 200000);
    follower_free(follower);
}
END_TEST

START_TEST(a_reader_keeps_the_lines_of_a_child_that_is_removed)
{
    say(db, "a\n");
    struct follower *follower = follow("app", 9);
    recent_forget(&recent, db);
    say(db, "b\n");
    expect(follower, "a,b,");
    expect(follow("app", 9), "");
}
END_TEST

START_TEST(each_line_gets_its_prefix_and_a_newline)
{
    AUTO_BUF struct buf out = {};
    struct passage passage = passage_of(db, "a\n\nb", 4);

    format_lines(&out, LOG_NAMED, &passage);
    passage.size = 2;
    format_lines(&out, LOG_STAMPED, &passage);
    ck_assert_str_eq(buf_str(&out), "app/db | a\napp/db | \napp/db | b\n"
                                    "1970-01-02T00:00:00.000005Z app/db | a\n");
}
END_TEST

START_TEST(json_is_valid_for_any_byte_at_any_place)
{
    for (int byte = 0; byte < 256; byte++) {
        for (size_t at = 0; at < 35 && byte != '\n'; at++) {
            AUTO_BUF struct buf out = {};
            char text[35];

            memset(text, 'x', sizeof text);
            text[at] = (char)byte;
            struct passage passage = passage_of(db, text, sizeof text);
            format_lines(&out, LOG_JSON, &passage);

            json_auto_t *found = json_loadb(out.data, out.len, 0, nullptr);
            json_auto_t *wanted = json_pack(
                "{ss ss si ss so}", "time", "1970-01-02T00:00:00.000005Z", "name", "app/db",
                "epoch", 7, "stream", "stderr", "text", json_text(text, sizeof text));
            ck_assert_msg(json_equal(found, wanted), "byte %d at %zu", byte, at);
        }
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, clean_up);
    tcase_add_test(tests, lines_are_counted_over_the_merged_group);
    tcase_add_test(tests, a_follower_is_woken_for_its_own_lines_alone);
    tcase_add_test(tests, a_noisy_child_is_bounded_and_leaves_a_quiet_one_its_lines);
    tcase_add_test(tests, a_gap_counts_exactly_the_lines_that_were_missed);
    tcase_add_test(tests, a_reader_keeps_the_lines_of_a_child_that_is_removed);
    tcase_add_test(tests, each_line_gets_its_prefix_and_a_newline);
    tcase_add_test(tests, json_is_valid_for_any_byte_at_any_place);
}
