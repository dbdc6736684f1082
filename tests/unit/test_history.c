#include "registry/history.h"
#include "tests/unit/unit.h"

/* Each event carries its own number as its epoch. */
static void append(struct history *history, int count)
{
    while (count--)
        history_append(history, "a", KIND_CHILD, history_end(history), 0,
                       &(struct tree_event){ .type = TREE_STARTED });
}

static void expect_retained(const struct history *history, uint64_t first, uint64_t end)
{
    ck_assert_uint_eq(history_first(history), first);
    ck_assert_uint_eq(history_end(history), end);
    for (uint64_t seq = first; seq < end; seq++)
        ck_assert_uint_eq(history_get(history, seq)->epoch, seq);
    ck_assert_ptr_null(history_get(history, end));
}

START_TEST(the_last_events_are_retained_through_any_resize)
{
    struct history *history = history_new(100);

    append(history, 70);
    expect_retained(history, 1, 71);
    append(history, 200);
    expect_retained(history, 171, 271);
    ck_assert_ptr_null(history_get(history, 170));
    ck_assert_uint_eq(history_skip(history, 5), 171);

    history_resize(history, 30);
    expect_retained(history, 241, 271);
    history_resize(history, 1000);
    append(history, 500);
    expect_retained(history, 241, 771);
    history_free(history);
}

START_TEST(only_what_clients_are_told_takes_a_number)
{
    struct history *history = history_new(100);
    const struct tree_event private[] = {
        { .type = TREE_READY },
        { .type = TREE_STOPPING },
        { .type = TREE_STOP_IS_SLOW },
        { .type = TREE_KILLED },
    };

    for (size_t i = 0; i < COUNT_OF(private); i++)
        history_append(history, "a", KIND_CHILD, 1, 0, &private[i]);
    history_append(history, "/", KIND_GROUP, 1, 0, &(struct tree_event){ .type = TREE_STARTED });
    ck_assert_uint_eq(history_end(history), 1);

    history_append(history, "a", KIND_CHILD, 1, 0,
                   &(struct tree_event){ .type = TREE_READY, .gated = true });
    history_append(history, "/", KIND_GROUP, 1, 0,
                   &(struct tree_event){ .type = TREE_GAVE_UP, .restarts = 4, .detail = "why" });
    ck_assert_str_eq(history_detail(history_get(history, 1)), "");
    ck_assert_str_eq(history_detail(history_get(history, 2)), "why");
    ck_assert_uint_eq(history_get(history, 2)->count, 4);
    history_free(history);
}

struct lazy_reader {
    struct history_reader reader;
    struct history *history;
};

static void read_if_urgent(struct history_reader *reader, bool urgent)
{
    const struct history *history = CONTAINER_OF(reader, struct lazy_reader, reader)->history;

    for (; urgent && reader->next < history_end(history); reader->next++)
        ck_assert_ptr_nonnull(history_get(history, reader->next));
}

START_TEST(a_reader_is_warned_before_it_would_miss_an_event)
{
    static const uint32_t capacities[] = { 0, 1, 17, 100 };
    struct lazy_reader lazy = { { .next = 1, .wake = read_if_urgent },
                                history_new(capacities[_i]) };

    history_follow(lazy.history, &lazy.reader);
    append(lazy.history, 1000);
    ck_assert_uint_gt(lazy.reader.next, 900);
    expect_retained(lazy.history, 1001 - capacities[_i], 1001);
    history_unfollow(&lazy.reader);
    history_free(lazy.history);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_last_events_are_retained_through_any_resize);
    tcase_add_test(tests, only_what_clients_are_told_takes_a_number);
    tcase_add_loop_test(tests, a_reader_is_warned_before_it_would_miss_an_event, 0, 4);
}
