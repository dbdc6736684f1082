#include "supervisectl/table.h"

#include "common/brief.h"

#include "supervisectl/view.h"

#include <string.h>
#include <sys/param.h>

enum { GUTTER = 2, NARROWEST_FOLD = 20 };

/* Small, as touching fresh memory is much of what a large table costs. */
struct cell {
    uint64_t end : 40;
    uint64_t width : 20; /* no column but the last is that wide */
    uint64_t colour : 4; /* an enum colour */
};

static const char *const headings[COLUMNS] = {
    "HOST", "NAME", "STATE", "PID", "SINCE", "ATTEMPTS", "DETAIL",
};

/* Makes a cell of the text that has been added since `start`. Returns where the next begins. */
static size_t end_cell(struct table *table, enum column column, size_t start, enum colour colour)
{
    struct cell cell = { .end = table->text.len, .colour = table->colour ? colour : PLAIN };

    if (cell.end > start)
        cell.width = view_width(table->text.data + start, cell.end - start);
    table->widths[column] = MAX(table->widths[column], (size_t)cell.width);
    buf_add(&table->cells, &cell, sizeof cell);
    return cell.end;
}

static void add_heading(struct table *table, bool hosts)
{
    size_t at = table->text.len;

    for (enum column column = 0; column < COLUMNS; column++) {
        buf_puts(&table->text, column != COLUMN_HOST || hosts ? headings[column] : "");
        at = end_cell(table, column, at, FAINT);
    }
    table->has_heading = true;
}

static void add_row(struct table *table, const char *host, const json_t *row, struct branch branch)
{
    struct buf *text = &table->text;
    const json_t *notes = view_notes(row);

    json_int_t pid = view_row_pid(row);
    json_int_t attempts = view_integer(notes, "attempts");
    enum colour colour = view_state_colour(notes);
    size_t at = text->len;

    buf_puts(text, host ?: "");
    at = end_cell(table, COLUMN_HOST, at, PLAIN);
    branch_draw(text, branch, table->style);
    view_text(text, view_row_name(row), PLAIN);
    at = end_cell(table, COLUMN_NAME, at, PLAIN);
    view_text(text, view_state(notes), PLAIN);
    at = end_cell(table, COLUMN_STATE, at, colour);
    if (pid)
        buf_number(text, pid);
    else
        buf_putc(text, '-');
    at = end_cell(table, COLUMN_PID, at, pid ? PLAIN : FAINT);
    view_age(text, json_integer_value(json_array_get(row, BRIEF_AGE)));
    at = end_cell(table, COLUMN_SINCE, at, PLAIN);
    buf_number(text, attempts);
    at = end_cell(table, COLUMN_ATTEMPTS, at, attempts ? YELLOW : FAINT);
    if (notes)
        view_row_detail(text, notes);
    end_cell(table, COLUMN_DETAIL, at, colour == GREEN ? FAINT : PLAIN);
}

void table_add(struct table *table, const char *host, const json_t *nodes)
{
    AUTO_FREE struct branch *branches = branches_of(nodes);

    table->cells.failed |= !branches;
    if (!table->has_heading)
        add_heading(table, host != nullptr);
    for (size_t i = 0; branches && i < json_array_size(nodes); i++)
        add_row(table, host, json_array_get(nodes, i), branches[i]);
}

static void add_blanks(struct buf *out, size_t count)
{
    char *room = buf_reserve(out, count);

    if (room) {
        memset(room, ' ', count);
        out->len += count;
    }
}

/* The size of as many words as fit, and at least of one. */
static size_t fitting_words(const char *text, size_t size, size_t room)
{
    size_t fits = 0;

    for (size_t end = 1; end <= size; end++) {
        if (end < size && text[end] != ' ')
            continue;
        if (fits && view_width(text, end) > room)
            break;
        fits = end;
    }
    return fits;
}

/* Keeps a long detail in its column, where the terminal would fold it across the names. */
static void add_detail(const struct table *table, const char *text, size_t size, struct buf *out)
{
    size_t indent = 0;

    for (enum column column = 0; column < COLUMN_DETAIL; column++)
        indent += table->widths[column] ? table->widths[column] + GUTTER : 0;
    while (table->screen_width >= indent + NARROWEST_FOLD) {
        size_t fits = fitting_words(text, size, table->screen_width - indent);

        if (fits + 1 >= size)
            break;
        buf_add(out, text, fits);
        buf_putc(out, '\n');
        add_blanks(out, indent);
        text += fits + 1;
        size -= fits + 1;
    }
    buf_add(out, text, size);
}

void table_render(struct table *table, struct buf *out)
{
    const struct cell *cells = (const struct cell *)table->cells.data;
    size_t start = 0;
    size_t blanks = 0; /* owed to the next cell that has text, so that no line ends in any */

    out->failed |= table->cells.failed || table->text.failed;
    for (size_t i = 0; !out->failed && i < table->cells.len / sizeof *cells; i++) {
        const struct cell *cell = &cells[i];
        enum column column = i % COLUMNS;
        size_t spare = table->widths[column] - cell->width;
        bool is_number = column >= COLUMN_PID && column <= COLUMN_ATTEMPTS;

        if (cell->end > start) {
            add_blanks(out, is_number ? blanks + spare : blanks);
            view_begin_colour(out, cell->colour);
            if (column == COLUMN_DETAIL)
                add_detail(table, table->text.data + start, cell->end - start, out);
            else
                buf_add(out, table->text.data + start, cell->end - start);
            view_end_colour(out, cell->colour);
            blanks = is_number ? GUTTER : spare + GUTTER;
        }
        if (column == COLUMN_DETAIL) {
            buf_putc(out, '\n');
            blanks = 0;
        }
        start = cell->end;
    }
    buf_clear(&table->text);
    buf_clear(&table->cells);
}

void table_free(struct table *table)
{
    buf_free(&table->text);
    buf_free(&table->cells);
}
