#include "common/json.h"

#include "common/text.h"

json_t *json_text(const char *bytes, size_t size)
{
    if (text_valid_prefix(bytes, size) == size)
        return json_stringn_nocheck(size ? bytes : "", size);

    AUTO_BUF struct buf clean = {};
    text_add_utf8(&clean, bytes, size);
    return clean.failed ? nullptr : json_stringn_nocheck(clean.data, clean.len);
}

static int add_piece(const char *bytes, size_t size, void *out)
{
    buf_add(out, bytes, size);
    return 0;
}

/* jansson hands over whole characters, and has escaped only the controls below a blank. */
static int add_inert_piece(const char *text, size_t size, void *out)
{
    size_t start = 0;

    for (size_t at = 0; at < size; at++) {
        uint32_t code = (unsigned char)text[at];
        size_t length = code < 0x7f ? 0 : text_decode(text + at, size - at, &code);

        if (length && text_is_control(code)) {
            buf_add(out, text + start, at - start);
            buf_printf(out, "\\u%04X", code);
            start = at + length;
        }
    }
    buf_add(out, text + start, size - start);
    return 0;
}

static void append(struct buf *out, const json_t *value, json_dump_callback_t add)
{
    if (json_dump_callback(value, add, out, JSON_COMPACT | JSON_ENCODE_ANY) < 0)
        out->failed = true;
}

void json_append(struct buf *out, const json_t *value)
{
    append(out, value, add_piece);
}

void json_append_inert(struct buf *out, const json_t *value)
{
    append(out, value, add_inert_piece);
}
