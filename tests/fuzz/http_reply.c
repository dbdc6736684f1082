#include "process/checks/http_reply.h"

#include <errno.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data;
    struct http_reply whole = {};
    struct http_reply pieces = {};
    int code = http_reply_feed(&whole, bytes, size);
    int code_in_pieces = 0;

    for (size_t i = 0; i < size; i++)
        code_in_pieces = http_reply_feed(&pieces, bytes + i, 1);
    if (code != code_in_pieces)
        abort();
    if (code != 0 && code != -EPROTO && (code < 200 || code > 999))
        abort();
    return 0;
}
