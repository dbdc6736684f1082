/* Finds the status code in an HTTP/1 reply that arrives in pieces. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* All zeroes is a reply of which nothing has come. */
struct http_reply {
    int16_t result;
    int16_t code;
    uint8_t column; /* in the line, counted only as far as it matters */
    bool interim;   /* passing over the headers of a 1xx reply */
};

/* Takes more of the reply. Returns its status code, 0 while that is not known, or -EPROTO if this
 * is not HTTP. Once it is not 0, the answer stays. */
int http_reply_feed(struct http_reply *reply, const char *bytes, size_t size);
