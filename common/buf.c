#include "common/buf.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { SMALLEST = 64 };

char *buf_grow(struct buf *buf, size_t size)
{
    size_t cap = MAX(MAX(buf->cap * 2, buf->len + size + 1), (size_t)SMALLEST);
    char *data = size < SIZE_MAX / 4 ? realloc(buf->data, cap) : nullptr;
    if (!data) {
        buf->failed = true;
        return nullptr;
    }
    buf->data = data;
    buf->cap = cap;
    return data + buf->len;
}

void buf_number(struct buf *buf, int64_t number)
{
    char digits[sizeof "-9223372036854775808"];
    char *first = digits + sizeof digits;
    int64_t rest = number;

    do
        *--first = (char)('0' + llabs(rest % 10));
    while (rest /= 10);
    if (number < 0)
        *--first = '-';
    buf_add(buf, first, (size_t)(digits + sizeof digits - first));
}

void buf_vprintf(struct buf *buf, const char *format, va_list args)
{
    for (size_t need = 0; buf_reserve(buf, need);) {
        va_list copy;

        va_copy(copy, args);
        int size = vsnprintf(buf->data + buf->len, buf->cap - buf->len, format, copy);
        va_end(copy);
        if (size < 0) {
            buf->failed = true;
            return;
        }
        need = (size_t)size;
        if (need < buf->cap - buf->len) {
            buf->len += need;
            return;
        }
    }
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    buf_vprintf(buf, format, args);
    va_end(args);
}

int buf_fail(struct buf *why, int code, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    buf_vprintf(why, format, args);
    va_end(args);
    return code;
}

const char *buf_str(struct buf *buf)
{
    if (!buf->data)
        return buf->failed ? "out of memory" : "";
    buf->data[buf->len] = '\0';
    return buf->data;
}

char *buf_take(struct buf *buf)
{
    char *text = nullptr;

    if (!buf->failed && buf_reserve(buf, 0)) {
        text = buf->data;
        text[buf->len] = '\0';
        buf->data = nullptr;
    }
    buf_free(buf);
    return text;
}

void buf_drop(struct buf *buf, size_t size)
{
    buf->len -= size;
    if (size && buf->len)
        memmove(buf->data, buf->data + size, buf->len);
}

void buf_clear(struct buf *buf)
{
    buf->len = 0;
    buf->failed = false;
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){};
}
