#define NCURSES_WIDECHAR 1

#include "supervisectl/top/screen.h"

#include "common/text.h"
#include "supervisectl/view.h"

#include <curses.h>
#include <errno.h>
#include <locale.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <wchar.h>

enum {
    FIXED_LINES = 3, /* the title, the headings and the keys */
    SMALLEST_WITH_PANES = 14,
    FIGURES_WIDTH = 46,
    SHORTEST_NAME = 12,
    LONGEST_NAME = 48,
    TAB_WIDTH = 8,
    ESCAPE_DELAY_MS = 50,
};

int screen_open(struct screen *screen, struct buf *why)
{
    setlocale(LC_CTYPE, "");
    if (!newterm(nullptr, stdout, stdin) || !tigetstr("cup")) {
        if (stdscr)
            endwin();
        return buf_fail(why, -ENOTTY, "`top` cannot draw on a terminal of type `%s`",
                        getenv("TERM") ?: "");
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    screen->unicode = MB_CUR_MAX > 1 && view_has_unicode();
    screen->colour =
        view_has_colour() && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (short colour = RED; screen->colour && colour <= CYAN; colour++)
        init_pair(colour, colour, -1);
    return 0;
}

void screen_close(void)
{
    endwin();
}

static attr_t style_of(const struct screen *screen, enum colour colour)
{
    if (!screen->colour)
        return A_NORMAL;
    return colour == FAINT ? A_DIM : (attr_t)COLOR_PAIR(colour);
}

/* Draws as much of any text as fits before the column `end`. */
static void put(int y, int x, int end, const char *text, attr_t style)
{
    int start = x;

    end = MIN(end, COLS);
    attrset(style);
    for (size_t left = strlen(text); left > 0;) {
        uint32_t code = 0;
        size_t size = text_decode(text, left, &code) ?: 1;
        wchar_t glyph = (wchar_t)code;
        int width = text_is_control(code) ? -1 : wcwidth(glyph);

        if (code == '\t') {
            width = TAB_WIDTH - (x - start) % TAB_WIDTH;
            glyph = L' ';
        } else if (width < 0) {
            width = 1;
            glyph = L'?';
        }
        if (x + width > end)
            return;
        mvaddnwstr(y, x, &glyph, 1);
        x += width;
        text += size;
        left -= size;
    }
}

static void fill(int y, attr_t style)
{
    mvhline(y, 0, ' ' | style, COLS);
}

static void draw_title(const struct screen *screen, struct feed *feed)
{
    AUTO_BUF struct buf text = {};
    const struct table *table = &feed->table;
    bool out = feed->outage.len > 0;

    buf_printf(&text, "%zu/%zu", table->selected + 1, table->count);
    int end = MAX(COLS - (int)text.len, 0);

    put(0, end, COLS, buf_str(&text), A_NORMAL);
    buf_clear(&text);
    buf_printf(&text, "supervised%s%s: ", feed->host ? " on " : "", feed->host ?: "");
    if (out)
        buf_puts(&text, buf_str(&feed->outage));
    else
        buf_printf(&text, "%zu of %zu children running", table->running, table->children);
    put(0, 0, end - 1, buf_str(&text), A_BOLD | style_of(screen, out ? RED : PLAIN));
}

/* The first row has no parent on the screen, so it shows its whole path. */
static const char *short_name(const struct table *table, size_t index)
{
    const char *name = view_string(json_array_get(table->nodes, index), "name");
    const char *slash = strrchr(name, '/');

    return index > 0 && slash ? slash + 1 : name;
}

static int names_width(const struct table *table)
{
    size_t widest = SHORTEST_NAME;

    for (size_t i = 0; i < table->count && widest < LONGEST_NAME; i++) {
        const char *name = short_name(table, i);
        size_t indent = (size_t)table->branches[i].depth * BRANCH_WIDTH;

        widest = MAX(widest, indent + view_width(name, strlen(name)));
    }
    return MAX(MIN(MIN((int)widest, LONGEST_NAME), COLS - FIGURES_WIDTH), SHORTEST_NAME);
}

static void add_memory(struct buf *out, double bytes)
{
    const char *unit = "KMGT";

    for (bytes /= 1024; bytes >= 999.5 && unit[1]; unit++)
        bytes /= 1024;
    buf_printf(out, bytes < 9.95 ? "%.1f%c" : "%.0f%c", bytes, *unit);
}

/* Draws a figure flush right in a column of its own, if all of that fits, and empties it. */
static int put_figure(int y, int x, int width, struct buf *text, attr_t style)
{
    if (x + width <= COLS)
        put(y, x + MAX(width - (int)text->len, 1), x + width, buf_str(text), style);
    buf_clear(text);
    return x + width;
}

enum column { STATE, PID, UPTIME, ATTEMPTS, CPU, MEMORY, COLUMN_COUNT };

static const struct {
    const char *heading;
    int width;
} columns[COLUMN_COUNT] = {
    [STATE] = { "STATE", 11 },   [PID] = { "PID", 8 },  [UPTIME] = { "UPTIME", 8 },
    [ATTEMPTS] = { "TRIES", 6 }, [CPU] = { "CPU%", 7 }, [MEMORY] = { "MEM", 6 },
};

static void add_figure(struct buf *out, enum column column, const json_t *row, struct usage usage)
{
    if (column == PID && view_integer(row, "pid"))
        buf_printf(out, "%lld", view_integer(row, "pid"));
    else if (column == UPTIME && view_is(row, "state", "running"))
        view_age(out, view_integer(row, "age_ms"));
    else if (column == ATTEMPTS && view_integer(row, "attempts"))
        buf_printf(out, "%lld", MIN(view_integer(row, "attempts"), 99999));
    else if (column == CPU && usage.cpu >= 0)
        buf_printf(out, usage.cpu < 999 ? "%.1f" : "%.0f", usage.cpu);
    else if (column == MEMORY && usage.memory >= 0)
        add_memory(out, usage.memory);
}

static void draw_headings(int y, int names)
{
    AUTO_BUF struct buf text = {};
    int x = names + columns[STATE].width;

    put(y, 0, names, "NAME", A_BOLD);
    put(y, names + 1, x, columns[STATE].heading, A_BOLD);
    for (enum column column = PID; column < COLUMN_COUNT; column++) {
        buf_puts(&text, columns[column].heading);
        x = put_figure(y, x, columns[column].width, &text, A_BOLD);
    }
    if (COLS - x >= (int)sizeof "  DETAIL")
        put(y, x + 2, COLS, "DETAIL", A_BOLD);
}

static void draw_row(const struct screen *screen, const struct table *table, size_t index, int y,
                     int names)
{
    AUTO_BUF struct buf text = {};
    const json_t *row = json_array_get(table->nodes, index);
    bool selected = index == table->selected;
    attr_t style = selected ? A_REVERSE : A_NORMAL;
    int x = names + columns[STATE].width;

    fill(y, style);
    branch_draw(&text, table->branches[index], screen->unicode ? BRANCH_UNICODE : BRANCH_ASCII);
    buf_puts(&text, short_name(table, index));
    put(y, 0, names, buf_str(&text), style);
    if (view_width(text.data, text.len) > (size_t)names)
        put(y, names - 1, names, screen->unicode ? "…" : "~", style);
    buf_clear(&text);
    put(y, names + 1, x, view_string(row, "state"),
        selected ? style : style_of(screen, view_state_colour(row)));
    for (enum column column = PID; column < COLUMN_COUNT; column++) {
        add_figure(&text, column, row, table->usage[index]);
        x = put_figure(y, x, columns[column].width, &text, style);
    }
    view_row_detail(&text, row);
    if (COLS - x >= (int)sizeof "  DETAIL")
        put(y, x + 2, COLS, buf_str(&text), style);
}

static void draw_tree(struct screen *screen, const struct table *table, int y, int height)
{
    size_t page = (size_t)height;
    int names = names_width(table);

    screen->page = height;
    screen->first = MIN(screen->first, table->count > page ? table->count - page : 0);
    screen->first = MIN(screen->first, table->selected);
    if (table->selected >= screen->first + page)
        screen->first = table->selected + 1 - page;
    draw_headings(y, names);
    for (size_t i = screen->first; i < table->count && i < screen->first + page; i++)
        draw_row(screen, table, i, ++y, names);
}

static void draw_rule(const struct screen *screen, int y, const char *title)
{
    attrset(A_NORMAL);
    if (screen->unicode)
        mvhline_set(y, 0, WACS_HLINE, COLS);
    else
        mvhline(y, 0, '-', COLS);
    put(y, 1, COLS, title, A_BOLD);
}

/* A narrow screen has no room for an event's date and number. */
static void add_event(struct buf *out, json_t *event)
{
    AUTO_BUF struct buf text = {};
    json_t *bare = json_copy(event);

    view_time(&text, event, false);
    if (text.len >= sizeof "YYYY-MM-DD HH:MM:SS")
        buf_printf(out, "%.8s ", text.data + strlen("YYYY-MM-DD "));
    buf_clear(&text);
    json_object_del(bare, "time");
    json_object_del(bare, "seq");
    view_event(&text, bare, false);
    json_decref(bare);
    buf_puts(out, buf_str(&text) + strspn(buf_str(&text), " -"));
}

static void draw_events(const struct screen *screen, const json_t *events, int y, int height)
{
    AUTO_BUF struct buf text = {};
    size_t count = json_array_size(events);

    draw_rule(screen, y, " events ");
    for (size_t i = count - MIN(count, (size_t)height); i < count; i++) {
        json_t *event = json_array_get(events, i);
        bool bad = view_is(event, "reason", "failed") || view_is(event, "type", "gave-up") ||
                   view_is(event, "type", "child-abandoned");

        buf_clear(&text);
        add_event(&text, event);
        put(++y, 0, COLS, buf_str(&text), style_of(screen, bad ? RED : PLAIN));
    }
}

static void draw_output(const struct screen *screen, const struct feed *feed, int y, int height)
{
    AUTO_BUF struct buf text = {};
    AUTO_BUF struct buf detail = {};
    const json_t *row = table_selected(&feed->table);
    size_t count = json_array_size(feed->output);

    view_row_detail(&detail, row);
    buf_printf(&text, " output of %s%s%s ", view_string(row, "name"), detail.len ? ": " : "",
               buf_str(&detail));
    draw_rule(screen, y, buf_str(&text));
    for (size_t i = count - MIN(count, (size_t)height); i < count; i++) {
        const json_t *record = json_array_get(feed->output, i);

        buf_clear(&text);
        if (view_is(row, "kind", "group"))
            view_log(&text, record, false);
        else
            view_output(&text, view_string(record, "text"), false);
        put(++y, 0, COLS, buf_str(&text), A_NORMAL);
    }
}

static void draw_last_line(const struct screen *screen, struct feed *feed, const char *prompt)
{
    static const char keys[] =
        "q quit  r restart  x stop  s start  / find  n next  t next not running";
    attr_t style = A_REVERSE;

    if (prompt)
        style |= style_of(screen, YELLOW);
    else if (feed->message.len > 0 && feed->alarming)
        style |= style_of(screen, RED);
    fill(LINES - 1, style);
    put(LINES - 1, 0, COLS,
        prompt
            ?: feed->message.len > 0 ? buf_str(&feed->message)
                                     : keys,
        style);
}

void screen_draw(struct screen *screen, struct feed *feed, const char *prompt)
{
    int room = MAX(LINES - FIXED_LINES, 1);
    int tree = room;

    erase();
    draw_title(screen, feed);
    if (LINES >= SMALLEST_WITH_PANES) {
        tree = (int)MIN(MAX(feed->table.count, 1), (size_t)(room * 11 / 20));
        int events = (room - tree - 2) * 2 / 5;

        draw_events(screen, feed->events, 2 + tree, events);
        draw_output(screen, feed, 3 + tree + events, room - tree - events - 2);
    }
    draw_tree(screen, &feed->table, 1, tree);
    draw_last_line(screen, feed, prompt);
    refresh();
}
