#include "common/frame.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void take_lines(struct frame_reader *reader, struct buf *seen)
{
    const char *line;
    size_t size;

    for (enum frame frame; (frame = frame_next(reader, &line, &size));)
        if (frame == FRAME_LINE)
            buf_printf(seen, "<%.*s>", (int)size, line);
        else
            buf_putc(seen, '!');
    frame_trim(reader);
}

/* However the text is cut into reads, the lines must be the same. */
static void expect_lines(const char *text, size_t limit, const char *expected)
{
    for (size_t step = 1; step <= strlen(text); step++) {
        struct frame_reader reader = { .limit = limit };
        AUTO_BUF struct buf seen = {};
        int ends[2];

        ck_assert_int_eq(pipe2(ends, O_NONBLOCK), 0);
        ck_assert_int_eq(frame_read(&reader, ends[0]), -EAGAIN);
        for (const char *rest = text; *rest;) {
            ssize_t size = write(ends[1], rest, strnlen(rest, step));

            ck_assert_int_eq(frame_read(&reader, ends[0]), size);
            take_lines(&reader, &seen);
            rest += size;
        }
        close(ends[1]);
        ck_assert_int_eq(frame_read(&reader, ends[0]), 0);
        take_lines(&reader, &seen);
        ck_assert_str_eq(buf_str(&seen), expected);
        close(ends[0]);
        frame_free(&reader);
    }
}

START_TEST(blank_lines_are_passed_over)
{
    expect_lines("one\n\n \t\r\ntwo\r\n", 0, "<one><two\r>");
}

START_TEST(the_last_line_needs_no_newline)
{
    expect_lines("one\ntwo", 0, "<one><two>");
}

START_TEST(a_line_over_the_limit_is_reported_once_and_spoils_no_other)
{
    expect_lines("1234\n12345\nab\n1234567890123\ncd\n123456", 4, "<1234>!<ab>!<cd>!");
}

START_TEST(an_endless_line_takes_bounded_memory)
{
    struct frame_reader reader = { .limit = 100000 };
    AUTO_BUF struct buf seen = {};
    int zeroes = open("/dev/zero", O_RDONLY);

    for (int i = 0; i < 500; i++) {
        ck_assert_int_gt(frame_read(&reader, zeroes), 0);
        ck_assert_uint_lt(reader.bytes.cap, 4 * reader.limit);
        take_lines(&reader, &seen);
    }
    ck_assert_str_eq(buf_str(&seen), "!");
    close(zeroes);
    frame_free(&reader);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, blank_lines_are_passed_over);
    tcase_add_test(tests, the_last_line_needs_no_newline);
    tcase_add_test(tests, a_line_over_the_limit_is_reported_once_and_spoils_no_other);
    tcase_add_test(tests, an_endless_line_takes_bounded_memory);
}
