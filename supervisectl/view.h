/* The daemon's records as text for people. All that is added to `out` is safe on a terminal. */
#pragma once

#include "common/json.h"

/* In the terminal's own order, which is also that of curses. */
enum colour { PLAIN, RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN, FAINT };

/* Whether stdout is a terminal that wants colour. */
bool view_has_colour(void);

/* Whether the locale's name promises UTF-8. */
bool view_has_unicode(void);

/* A record's string, "" if it has none. Not made safe. */
const char *view_string(const json_t *record, const char *key);

/* A record's integer, 0 if it has none. */
json_int_t view_integer(const json_t *record, const char *key);

/* Whether a record has this string under that key. */
bool view_is(const json_t *record, const char *key, const char *value);

/* The columns that safe text takes. */
size_t view_width(const char *text, size_t size);

/* What is added between these two is in that colour. */
void view_begin_colour(struct buf *out, enum colour colour);
void view_end_colour(struct buf *out, enum colour colour);

/* Adds any text, made safe, in a colour. */
void view_text(struct buf *out, const char *text, enum colour colour);

/* Adds an age in its two largest units: 0.4s, 12s, 3m07s, 2h05m, 41d03h. */
void view_age(struct buf *out, json_int_t milliseconds);

/* Adds a record's `time` as local time, and two blanks; nothing if it has none. */
void view_time(struct buf *out, const json_t *record, bool colour);

/* Adds how a run ended, from a record with `reason`: failed (signal KILL). */
void view_outcome(struct buf *out, const json_t *exit);

/* From a status row, whole or brief. The name is not made safe. */
const char *view_row_name(const json_t *row);
json_int_t view_row_pid(const json_t *row);

/* Where the row's other fields are: a whole row itself, or a brief one's object, which may be
 * nullptr.
 */
const json_t *view_notes(const json_t *row);

/* A status row's state. Here and below, its notes do for `row`. Not made safe. */
const char *view_state(const json_t *row);

/* The colour of that state. */
enum colour view_state_colour(const json_t *row);

/* Adds what there is to say of a status row: its detail, its last exit, a group's policy. */
void view_row_detail(struct buf *out, const json_t *row);

/* Each of these adds one record, with its `host` if it has one, and no newline. view_event() also
 * takes a gap, and what a remote stream reports of its link. */
void view_event(struct buf *out, const json_t *event, bool colour);
void view_lifecycle(struct buf *out, const json_t *record, bool colour);
void view_activity(struct buf *out, const json_t *record, bool colour);

/* Adds a line of a child's output. Tabs stay; so do its colours with `colour`, and without it they
 * are left out. Every other control shows as \xNN. */
void view_output(struct buf *out, const char *text, bool colour);

/* Adds a `log` record as NAME | text. */
void view_log(struct buf *out, const json_t *record, bool colour);

/* Writes the text to stdout and empties it. Returns false, having said why, if that fails. */
bool view_print(struct buf *text);

/* Writes `supervisectl: HOST: line` to stderr for each line, made safe. `host` may be nullptr. */
void view_complain(const char *host, const char *format, ...) PRINTF_LIKE(2, 3);
