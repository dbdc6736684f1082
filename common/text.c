#include "common/text.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

size_t text_decode(const char *bytes, size_t size, uint32_t *code)
{
    static const uint32_t lowest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    const unsigned char *at = (const unsigned char *)bytes;

    if (size == 0)
        return 0;
    if (at[0] < 0x80) {
        *code = at[0];
        return 1;
    }
    size_t length = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    if (at[0] < 0xc0 || at[0] > 0xf4 || length > size)
        return 0;
    uint32_t value = at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (at[i] & 0x3fU);
    }
    if (value < lowest[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
        return 0;
    *code = value;
    return length;
}

bool text_is_blank(uint32_t code)
{
    return code == ' ' || code == 0xa0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200b) ||
           code == 0x202f || code == 0x205f || code == 0x3000 || code == 0xfeff;
}

bool text_is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static size_t prefix(const char *bytes, size_t size, bool controls)
{
    size_t at = 0;

    while (at < size) {
        uint32_t code = (unsigned char)bytes[at];
        size_t length = code < 0x80 ? 1 : text_decode(bytes + at, size - at, &code);

        if (length == 0 || (controls ? code == 0 : text_is_control(code)))
            break;
        at += length;
    }
    return at;
}

size_t text_valid_prefix(const char *bytes, size_t size)
{
    return prefix(bytes, size, true);
}

static void add(struct buf *out, const char *bytes, size_t size, bool controls)
{
    for (size_t at = 0; at < size; at++) {
        size_t good = prefix(bytes + at, size - at, controls);

        buf_add(out, bytes + at, good);
        at += good;
        if (at < size && controls)
            buf_puts(out, "\xef\xbf\xbd");
        else if (at < size)
            buf_printf(out, "\\x%02x", (unsigned char)bytes[at]);
    }
}

void text_add_utf8(struct buf *out, const char *bytes, size_t size)
{
    add(out, bytes, size, true);
}

void text_add_printable(struct buf *out, const char *bytes, size_t size)
{
    add(out, bytes, size, false);
}

size_t text_variable_length(const char *text)
{
    size_t length = 0;

    if (isdigit((unsigned char)*text))
        return 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

enum { LONGEST_WORD = 255 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, substitutions and swaps of neighbours, whatever the letter case. It is
 * exact below `bound`, which the sizes must differ by less than: only that band is worked out. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size,
                            size_t bound)
{
    size_t rows[3][LONGEST_WORD + 2] = {};

    for (size_t j = 0; j <= MIN(b_size, bound); j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_size; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        size_t first = i > bound ? i - bound + 1 : 1;
        size_t last = MIN(b_size, i + bound - 1);
        size_t least = row[first - 1] = MIN(i, bound);

        row[last + 1] = bound;
        for (size_t j = first; j <= last; j++) {
            row[j] = MIN(above[j], row[j - 1]) + 1;
            row[j] = MIN(row[j], above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], rows[(i + 1) % 3][j - 2] + 1);
            least = MIN(least, row[j]);
        }
        if (least >= bound)
            return bound;
    }
    return rows[a_size % 3][b_size];
}

void text_suggest(struct suggestion *suggestion, const char *name)
{
    size_t word_size = strlen(suggestion->word);
    size_t name_size = strlen(name);
    size_t longer = MAX(word_size, name_size);
    size_t allowed = suggestion->best ? suggestion->distance : MIN(longer / 3, 3) + 1;

    if (longer > LONGEST_WORD || longer - MIN(word_size, name_size) >= allowed)
        return;
    size_t same = 0;
    while (same < MIN(word_size, name_size) && suggestion->word[same] == name[same])
        same++;
    size_t distance = edit_distance(suggestion->word + same, word_size - same, name + same,
                                    name_size - same, allowed);
    if (distance < allowed) {
        suggestion->best = name;
        suggestion->distance = distance;
    }
}
