#include "log.h"

#include "common/text.h"

#include <stdio.h>
#include <string.h>

static void (*redirect)(void *context, const char *line, size_t size);
static void *redirect_context;

static void write_line(const char *prefix, const char *text, size_t size)
{
    AUTO_BUF struct buf line = {};

    buf_puts(&line, prefix);
    text_add_printable(&line, text, size);
    buf_putc(&line, '\n');
    if (line.failed)
        return;
    if (redirect)
        redirect(redirect_context, line.data, line.len);
    else
        fwrite(line.data, 1, line.len, stderr);
}

void log_message(const char *format, ...)
{
    AUTO_BUF struct buf text = {};
    va_list args;

    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    if (!text.failed)
        write_line("supervised: ", text.data, text.len);
}

void log_lines(const char *text)
{
    while (*text) {
        const char *end = strchrnul(text, '\n');

        write_line("", text, (size_t)(end - text));
        text = end + (*end != '\0');
    }
}

void log_redirect(void (*write)(void *context, const char *line, size_t size), void *context)
{
    redirect = write;
    redirect_context = context;
}
