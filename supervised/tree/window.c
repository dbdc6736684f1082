#include "tree/window.h"

/* Without a budget the count is only shown, so close decisions may share an entry. That bounds
 * the memory of a crash loop, whatever the window. */
enum { UNLIMITED_ENTRIES = 512 };

uint32_t window_count(struct window *window, const struct spec *group, nsec_t now)
{
    const struct window_entry *older = (const struct window_entry *)window->older.data;
    size_t count = window->older.len / sizeof *older;

    if (now - window->newest.time >= group->window) {
        window_clear(window);
        return 0;
    }
    while (window->first < count && now - older[window->first].time >= group->window)
        window->total -= older[window->first++].count;
    if (window->first > count / 2) {
        buf_drop(&window->older, window->first * sizeof *older);
        window->first = 0;
    }
    return window->total;
}

void window_add(struct window *window, const struct spec *group, nsec_t now)
{
    struct window_entry *newest = &window->newest;
    bool shared = group->max_restarts == UNLIMITED_RESTARTS &&
                  now - newest->time < group->window / UNLIMITED_ENTRIES;

    if (newest->count && !shared && buf_reserve(&window->older, sizeof *newest)) {
        buf_add(&window->older, newest, sizeof *newest);
        newest->count = 0;
    }
    if (!newest->count || !shared)
        newest->time = now;
    newest->count++;
    window->total++;
}

void window_clear(struct window *window)
{
    buf_free(&window->older);
    *window = (struct window){};
}
