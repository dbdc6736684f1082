/* The lines of an INI file. inih finds the keys; it never sees a header, a comment or a whole long
 * line, because it would cut them short without a word. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Set `next` to text that file_clean_text() has passed. It is taken apart in place. */
struct ini_reader {
    char *next;
    uint32_t line; /* of the last line taken */
    size_t indent; /* of the last key */
};

enum ini_kind { INI_END, INI_SECTION, INI_KEY, INI_BAD_SECTION, INI_BAD_LINE };

struct ini_item {
    enum ini_kind kind;
    uint32_t line;
    char *name;        /* the key, or what stands between the brackets */
    char *value;       /* the rest of the line, until ini_value() */
    const char *error; /* or nullptr */
};

enum ini_syntax {
    INI_VALUE, /* a blank and `;` or `#` begin a comment, outside quotes */
    INI_WORDS, /* only `#` does */
    INI_WHOLE, /* nothing does */
};

/* The next header or key. After a key, call ini_value(). */
struct ini_item ini_next(struct ini_reader *reader);

/* Joins the value's continuation lines and drops its comment, or sets the item's `error`. */
void ini_value(struct ini_reader *reader, struct ini_item *item, enum ini_syntax syntax);
