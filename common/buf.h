/* A growing byte buffer. All zeroes is an empty one, which owns no memory.
 *
 * A failed allocation drops that addition and sets `failed`, so a caller may add many pieces and
 * check once. */
#pragma once

#include "common/util.h"

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct buf {
    char *data;
    size_t len;
    size_t cap;
    bool failed;
};

/* Frees a local buffer when it leaves its scope. */
#define AUTO_BUF __attribute__((cleanup(buf_free)))

/* For buf_reserve(), when there is no room. */
char *buf_grow(struct buf *buf, size_t size);

/* Room for `size` more bytes and a NUL, or nullptr. The caller fills it and raises `len`. */
static inline char *buf_reserve(struct buf *buf, size_t size)
{
    return buf->cap - buf->len > size ? buf->data + buf->len : buf_grow(buf, size);
}

static inline void buf_add(struct buf *buf, const void *bytes, size_t size)
{
    char *room = size ? buf_reserve(buf, size) : nullptr;

    if (room) {
        memcpy(room, bytes, size);
        buf->len += size;
    }
}

static inline void buf_puts(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

static inline void buf_putc(struct buf *buf, char byte)
{
    buf_add(buf, &byte, 1);
}

/* In decimal, at a tenth of the cost of buf_printf(). */
void buf_number(struct buf *buf, int64_t number);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
void buf_vprintf(struct buf *buf, const char *format, va_list args) PRINTF_LIKE(2, 0);

/* Adds the cause of a failure to `why` and returns `code`, for `return buf_fail(...)`. */
int buf_fail(struct buf *why, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* The contents as a C string, valid until the next change. Never nullptr. */
const char *buf_str(struct buf *buf);

/* Empties the buffer and hands its contents over as a C string; nullptr if anything failed. */
char *buf_take(struct buf *buf);

/* Removes the first `size` bytes. */
void buf_drop(struct buf *buf, size_t size);

/* Empties the buffer and forgets a failure, but keeps the memory. */
void buf_clear(struct buf *buf);

void buf_free(struct buf *buf);
