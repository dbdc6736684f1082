#include "common/buf.h"
#include "output/file.h"
#include "tests/unit/folder.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

static char folder[] = "/tmp/sv-file-XXXXXX";
static char path[sizeof folder + sizeof "/log"];
static struct file file;
static struct trouble loss;
static struct trouble upkeep;

static void start(uint64_t size, uint32_t keep)
{
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
    snprintf(path, sizeof path, "%s/log", folder);
    file = (struct file){ .path = path, .fd = -1, .rules = { size, keep, 0640 } };
    file_open(&file, &loss);
    ck_assert_ptr_null(loss.step);
}

static void clean_up(void)
{
    file_close(&file);
    folder_remove(folder);
}

static size_t put(const char *text)
{
    loss = (struct trouble){};
    return file_write(&file, &(struct iovec){ (char *)text, strlen(text) }, 1, &loss, &upkeep);
}

static bool slurp(const char *name, struct buf *out)
{
    FILE *stream = fopen(name, "re");
    char block[4096];

    while (stream && !feof(stream) && !ferror(stream))
        buf_add(out, block, fread(block, 1, sizeof block, stream));
    return stream && fclose(stream) == 0;
}

static void expect(const char *name, const char *text)
{
    AUTO_BUF struct buf found = {};

    ck_assert_msg(slurp(name, &found) == (text != nullptr), "%s", name);
    ck_assert_str_eq(buf_str(&found), text ? text : "");
}

START_TEST(rotates_before_the_line_that_would_not_fit)
{
    start(8, 2);
    put("one\ntwo\nthree\nfour\nfive\n");
    expect("log", "five\n");
    expect("log.1", "four\n");
    expect("log.2", "three\n");
    expect("log.3", nullptr);
}
END_TEST

START_TEST(keeps_no_old_file_when_told_so)
{
    start(4, 0);
    put("one\ntwo\n");
    expect("log", "two\n");
    expect("log.1", nullptr);
}
END_TEST

START_TEST(a_line_longer_than_the_size_stays_whole)
{
    start(4, 5);
    put("a\nlong ");
    put("and longer\nb\n");
    expect("log.2", "a\n");
    expect("log.1", "long and longer\n");
    expect("log", "b\n");
}
END_TEST

START_TEST(a_line_without_end_cannot_grow_a_file_without_end)
{
    static char block[64 << 10];

    start(100, 1);
    memset(block, 'x', sizeof block - 1);
    for (int i = 0; i < 64; i++) {
        put(block);
        ck_assert_uint_lt(file.size, 2 << 20);
    }
}
END_TEST

START_TEST(a_failed_rotation_loses_nothing)
{
    start(4, 1);
    ck_assert_int_eq(mkdir("log.1", 0700), 0);
    ck_assert_uint_eq(put("one\ntwo\nsix\n"), 12);
    ck_assert_int_eq(upkeep.error, EISDIR);
    ck_assert_int_eq(rmdir("log.1"), 0);
    put("ten\n");
    expect("log.1", "one\ntwo\nsix\n");
    expect("log", "ten\n");
}
END_TEST

START_TEST(truncation_and_removal_by_others_are_noticed)
{
    start(8, 1);
    put("one\ntwo\n");
    ck_assert_int_eq(truncate("log", 0), 0);
    put("six\n");
    expect("log.1", nullptr);
    ck_assert_int_eq(unlink("log"), 0);
    put("ten\n");
    expect("log", "ten\n");
}
END_TEST

START_TEST(a_line_torn_by_an_error_is_not_joined_to_the_next)
{
    struct rlimit before;

    start(100, 1);
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 6, before.rlim_max });
    size_t written = put("one\ntwo\nsix\n");
    setrlimit(RLIMIT_FSIZE, &before);
    ck_assert_uint_eq(written, 6);
    ck_assert_int_eq(loss.error, EFBIG);
    ck_assert_uint_eq(put("ten\n"), 4);
    expect("log", "one\ntw\nten\n");
}
END_TEST

START_TEST(random_writes_rotate_into_full_files_of_whole_lines)
{
    enum { SIZE = 500, LONGEST = 60, PARTS = 7 };
    AUTO_BUF struct buf text = {};
    AUTO_BUF struct buf found = {};
    unsigned seed = (unsigned)_i;

    start(SIZE, 999);
    for (int i = 0; i < 1000; i++)
        buf_printf(&text, "%*d\n", rand_r(&seed) % LONGEST, i);
    for (char *at = text.data, *end = at + text.len; at < end;) {
        struct iovec parts[PARTS];
        int count = 0;

        for (; count < PARTS && at < end; at += parts[count++].iov_len) {
            size_t least = (size_t)rand_r(&seed) % 300;
            const char *last = rawmemchr(at + MIN(least, (size_t)(end - at) - 1), '\n');

            parts[count] = (struct iovec){ at, (size_t)(last - at) + 1 };
        }
        file_write(&file, parts, count, &loss, &upkeep);
    }
    for (int number = 999; number > 0; number--) {
        size_t before = found.len;
        char name[16];

        snprintf(name, sizeof name, "log.%d", number);
        if (slurp(name, &found))
            ck_assert(found.len - before <= SIZE && found.len - before > SIZE - LONGEST &&
                      buf_str(&found)[found.len - 1] == '\n');
    }
    slurp("log", &found);
    ck_assert(strcmp(buf_str(&found), buf_str(&text)) == 0);
}
END_TEST

START_TEST(a_loop_of_links_is_an_error)
{
    start(100, 1);
    ck_assert(unlink("log") == 0 && symlink("log", "log") == 0);
    file_open(&file, &loss);
    ck_assert_ptr_nonnull(loss.step);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, nullptr, clean_up);
    tcase_add_test(tests, rotates_before_the_line_that_would_not_fit);
    tcase_add_test(tests, keeps_no_old_file_when_told_so);
    tcase_add_test(tests, a_line_longer_than_the_size_stays_whole);
    tcase_add_test(tests, a_line_without_end_cannot_grow_a_file_without_end);
    tcase_add_test(tests, a_failed_rotation_loses_nothing);
    tcase_add_test(tests, truncation_and_removal_by_others_are_noticed);
    tcase_add_test(tests, a_line_torn_by_an_error_is_not_joined_to_the_next);
    tcase_add_loop_test(tests, random_writes_rotate_into_full_files_of_whole_lines, 0, 5);
    tcase_add_test(tests, a_loop_of_links_is_an_error);
}
