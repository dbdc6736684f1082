#include "common/json.h"

#include "common/text.h"

json_t *json_text(const char *bytes, size_t size)
{
    if (text_valid_prefix(bytes, size) == size)
        return json_stringn_nocheck(size ? bytes : "", size);

    AUTO_BUF struct buf clean = { 0 };
    text_add_utf8(&clean, bytes, size);
    return clean.failed ? NULL : json_stringn_nocheck(clean.data, clean.len);
}

static int add_piece(const char *bytes, size_t size, void *out)
{
    buf_add(out, bytes, size);
    return 0;
}

void json_append(struct buf *out, const json_t *value)
{
    if (json_dump_callback(value, add_piece, out, JSON_COMPACT | JSON_ENCODE_ANY) < 0)
        out->failed = true;
}
