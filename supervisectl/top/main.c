/* `supervisectl top`: a program of its own, so that no other command loads curses. */
#include "supervisectl/top/screen.h"
#include "supervisectl/view.h"

#include <curses.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

constexpr nsec_t FRAME =
    40 * MSEC; /* the screen is drawn no more often, however many events come */

enum { ESCAPE = 27, DELETE = 127, FORM_FEED = 12, LONGEST_SEARCH = 255 };

enum mode { BROWSING, CONFIRMING, SEARCHING, LEAVING };

struct top {
    struct feed feed;
    struct screen screen;
    enum mode mode;
    const char *verb;  /* that awaits a yes */
    struct buf target; /* of that verb: by name, as rows may move meanwhile */
    struct buf search;
};

static volatile sig_atomic_t interrupted;

static void interrupt(int signal)
{
    interrupted = signal;
}

static const char *selected_name(const struct top *top)
{
    return view_string(table_selected(&top->feed.table), "name");
}

static void ask_before(struct top *top, const char *verb)
{
    top->mode = CONFIRMING;
    top->verb = verb;
    buf_clear(&top->target);
    buf_puts(&top->target, selected_name(top));
}

static void find(struct top *top, size_t skip)
{
    struct table *table = &top->feed.table;

    if (!table_find(table, table->selected + skip, buf_str(&top->search)))
        feed_say(&top->feed, true, "no name holds `%s`", buf_str(&top->search));
}

static long rows_to_move(const struct top *top, int key)
{
    switch (key) {
    case KEY_UP:
    case 'k':
        return -1;
    case KEY_DOWN:
    case 'j':
        return 1;
    case KEY_PPAGE:
        return -top->screen.page;
    case KEY_NPAGE:
    case ' ':
        return top->screen.page;
    case KEY_HOME:
    case 'g':
        return -(long)top->feed.table.count;
    case KEY_END:
    case 'G':
        return (long)top->feed.table.count;
    default:
        return 0;
    }
}

static void browse(struct top *top, int key)
{
    struct table *table = &top->feed.table;

    switch (key) {
    case 'q':
        top->mode = LEAVING;
        break;
    case 'r':
        ask_before(top, "restart");
        break;
    case 'x':
        ask_before(top, "stop");
        break;
    case 's':
        feed_verb(&top->feed, "start", selected_name(top));
        break;
    case '/':
        top->mode = SEARCHING;
        buf_clear(&top->search);
        break;
    case 'n':
        find(top, 1);
        break;
    case 't':
        if (!table_find(table, table->selected + 1, nullptr))
            feed_say(&top->feed, false, "every child is running");
        break;
    case FORM_FEED:
        clearok(curscr, true);
        break;
    default:
        table_move(table, rows_to_move(top, key));
    }
}

static void edit_search(struct top *top, int key)
{
    struct buf *search = &top->search;

    if (key == '\n' || key == KEY_ENTER) {
        top->mode = BROWSING;
        find(top, 0);
    } else if (key == ESCAPE) {
        top->mode = BROWSING;
    } else if (key == KEY_BACKSPACE || key == DELETE || key == '\b') {
        while (search->len > 0 && (search->data[--search->len] & 0xc0) == 0x80)
            continue;
    } else if (key >= ' ' && key < KEY_MIN && search->len < LONGEST_SEARCH) {
        buf_putc(search, (char)key);
    }
}

static void press(struct top *top, int key)
{
    buf_clear(&top->feed.message);
    if (top->mode == SEARCHING) {
        edit_search(top, key);
    } else if (top->mode == CONFIRMING) {
        top->mode = BROWSING;
        if (key == 'y' || key == 'Y')
            feed_verb(&top->feed, top->verb, buf_str(&top->target));
    } else if (top->mode == BROWSING) {
        browse(top, key);
    }
}

static void draw(struct top *top)
{
    AUTO_BUF struct buf prompt = {};

    if (top->mode == CONFIRMING)
        buf_printf(&prompt, "press y to %s %s%s", top->verb, buf_str(&top->target),
                   strcmp(buf_str(&top->target), "/") == 0 ? " (the whole tree)" : "");
    else if (top->mode == SEARCHING)
        buf_printf(&prompt, "find: %s", buf_str(&top->search));
    screen_draw(&top->screen, &top->feed, prompt.len ? buf_str(&prompt) : nullptr);
}

static void run(struct top *top)
{
    nsec_t next_frame = 0;
    bool stale = true;

    while (top->mode != LEAVING && !interrupted) {
        if (stale && clock_monotonic() >= next_frame) {
            draw(top);
            next_frame = clock_monotonic() + FRAME;
            stale = false;
        }
        struct pollfd watched[] = { { STDIN_FILENO, POLLIN, 0 }, feed_pollfd(&top->feed) };
        int patience = feed_timeout(&top->feed);

        poll(watched, COUNT_OF(watched), stale ? MIN(patience, (int)(FRAME / MSEC)) : patience);
        if (watched[0].revents & (POLLHUP | POLLERR | POLLNVAL))
            return;
        for (int key; (key = getch()) != ERR; stale = true) {
            if (key != KEY_RESIZE)
                press(top, key);
            next_frame = 0;
        }
        stale |= feed_pump(&top->feed);
    }
}

static enum exit_code parse_options(struct feed *feed, int argc, char **argv, struct buf *why)
{
    struct options options = {};
    bool valid = true;

    for (int letter; valid && (letter = getopt(argc, argv, ":s:H:")) != -1;) {
        if (letter == 's')
            feed->socket = optarg;
        else if (letter == 'H' && !feed->host && options_add_host(&options, optarg, why) == 0)
            feed->host = optarg;
        else
            valid = false;
    }
    options_free(&options);
    if (!valid || argc - optind > 1)
        return buf_fail(why, EXIT_USAGE, "%susage: supervisectl [-s SOCKET] [-H HOST] top [NAME]",
                        why->len ? "\n" : "");
    feed->root = optind < argc ? argv[optind] : "/";
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return buf_fail(why, EXIT_USAGE, "`top` needs a terminal; try `status` or `metrics`");
    return EXIT_OK;
}

int main(int argc, char **argv)
{
    AUTO_BUF struct buf why = {};
    struct top top = {};
    enum exit_code code = parse_options(&top.feed, argc, argv, &why);

    /* The link comes before the screen, so that ssh can ask for a password. */
    if (code == EXIT_OK)
        code = feed_open(&top.feed, &why);
    if (code == EXIT_OK) {
        signal(SIGINT, interrupt);
        signal(SIGTERM, interrupt);
        signal(SIGHUP, interrupt);
        if (screen_open(&top.screen, &why) < 0)
            code = EXIT_USAGE;
    }
    if (code == EXIT_OK) {
        run(&top);
        screen_close();
    } else {
        view_complain(top.feed.host, "%s", buf_str(&why));
    }
    feed_close(&top.feed);
    buf_free(&top.target);
    buf_free(&top.search);
    return (int)code;
}
