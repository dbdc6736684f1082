#include "config/problems.h"

#include "common/text.h"

#include <errno.h>
#include <string.h>

enum { MAX_ERRORS = 1000 };

struct problem {
    const struct origin *origin;
    uint32_t line;
    size_t text; /* its offset in `texts` */
};

PRINTF_LIKE(5, 0)
static void add(struct problems *problems, const struct origin *origin, uint32_t line,
                const char *prefix, const char *format, va_list args)
{
    struct problem problem = { origin, line, problems->texts.len };

    buf_puts(&problems->texts, prefix);
    buf_vprintf(&problems->texts, format, args);
    buf_putc(&problems->texts, '\0');
    if (!problems->texts.failed)
        buf_add(&problems->list, &problem, sizeof(problem));
    problems->no_memory |= problems->texts.failed || problems->list.failed;
}

void problems_error(struct problems *problems, const struct origin *origin, uint32_t line,
                    const char *format, ...)
{
    va_list args;

    if (problems_full(problems))
        return;
    problems->errors++;
    va_start(args, format);
    add(problems, origin, line, "", format, args);
    va_end(args);
}

void problems_warn(struct problems *problems, const struct origin *origin, uint32_t line,
                   const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add(problems, origin, line, "warning: ", format, args);
    va_end(args);
}

bool problems_full(const struct problems *problems)
{
    return problems->errors >= MAX_ERRORS || problems->no_memory;
}

static int by_place(const void *left, const void *right)
{
    const struct problem *a = left, *b = right;

    if (a->origin->order != b->origin->order)
        return a->origin->order < b->origin->order ? -1 : 1;
    if (a->line != b->line)
        return a->line < b->line ? -1 : 1;
    return a->text < b->text ? -1 : 1;
}

static void add_line(struct buf *report, const struct problem *problem, const char *text)
{
    const char *file = problem->origin->name;

    if (file) {
        text_add_printable(report, file, strlen(file));
        if (problem->line)
            buf_printf(report, ":%u", problem->line);
        buf_puts(report, ": ");
    }
    text_add_printable(report, text, strlen(text));
    buf_putc(report, '\n');
}

int problems_finish(struct problems *problems, struct buf *report)
{
    struct problem *list = (struct problem *)problems->list.data;
    size_t count = problems->list.len / sizeof(*list);
    int result = problems->no_memory ? -ENOMEM : problems->errors ? -EINVAL : 0;

    if (count)
        qsort(list, count, sizeof(*list), by_place);
    for (size_t i = 0; i < count; i++)
        add_line(report, &list[i], problems->texts.data + list[i].text);
    if (problems->no_memory)
        buf_puts(report, "out of memory while reading the configuration\n");
    else if (problems_full(problems))
        buf_printf(report, "stopped after %d errors; there may be more\n", MAX_ERRORS);
    buf_free(&problems->list);
    buf_free(&problems->texts);
    return result;
}
