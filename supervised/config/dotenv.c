#include "config/dotenv.h"

#include "config/files.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

/* Wider than a shell's names, as Java and .NET programs read such names as `log.level`. */
static size_t name_length(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("_.-", text[length])))
        length++;
    return length;
}

/* What follows `NAME=`, blanks included; nullptr if the text does not begin so. */
static char *after_name(const char *text)
{
    size_t size = name_length(text);
    char *sign = file_skip_blanks(text + size);

    return size && *sign == '=' ? sign + 1 : nullptr;
}

static int assign(const char *name, const char *value, const struct assigner *assigner,
                  struct buf *why)
{
    const struct variables *variables = assigner->variables.find ? &assigner->variables : nullptr;
    AUTO_BUF struct buf entry = {};
    AUTO_BUF struct buf cause = {};
    size_t size = name_length(name);

    buf_add(&entry, name, size);
    buf_putc(&entry, '=');
    int error = words_value(value, variables, &entry, &cause);
    if (error)
        return buf_fail(why, error, "in the value of %.*s, %s", (int)size, name, buf_str(&cause));
    return assigner->assign ? assigner->assign(assigner->context, buf_str(&entry), size, why) : 0;
}

/* Whether a value goes on as in `A=1 B=2` or `A="1",B="2"`, which other supervisors take. */
static bool holds_second_variable(const char *value)
{
    const char *quote = words_closing_quote(value);
    const char *rest = quote ? quote : value;
    const char *sign = strchr(rest, '=');
    const char *name = sign;

    if (!sign)
        return false;
    while (name > rest && (isupper((unsigned char)name[-1]) || isdigit((unsigned char)name[-1]) ||
                           name[-1] == '_'))
        name--;
    return name > rest && isupper((unsigned char)*name) && strchr(" \t,", name[-1]);
}

int dotenv_assign(const char *text, const struct assigner *assigner, struct buf *why)
{
    const char *quote = words_closing_quote(text);
    const char *name = text + (quote && !quote[1]);
    const char *value = after_name(name);

    if (!value)
        return buf_fail(why, -EINVAL, "expected NAME=value, with a name of A-Z, a-z, 0-9 and _");
    if (name > text) {
        AUTO_BUF struct buf quoted = {};

        buf_putc(&quoted, *text);
        buf_puts(&quoted, value);
        if (quoted.failed)
            return buf_fail(why, -ENOMEM, "out of memory");
        return assign(name, buf_str(&quoted), assigner, why);
    }
    value = file_skip_blanks(value);
    if (holds_second_variable(value))
        return buf_fail(why, -EINVAL,
                        "this looks like several variables; give each its own `env` line, or put "
                        "the one value in quotes");
    return assign(name, value, assigner, why);
}

/* Where a value ends, with `rest` at the end of its last line; nullptr if a quote is left open. */
static char *find_value_end(char *value, char **rest)
{
    if (*value == '"' || *value == '\'') {
        char *quote = (char *)words_closing_quote(value);

        if (!quote)
            return nullptr;
        char *after = file_skip_blanks(quote + 1);
        *rest = strchrnul(quote, '\n');
        return after == *rest || *after == '#' ? quote + 1 : *rest;
    }

    char *end = value;
    *rest = strchrnul(value, '\n');
    while (end < *rest && !(*end == '#' && isblank((unsigned char)end[-1])))
        end++;
    return file_trim_end(value, end);
}

/* Reads one line, or several for a quoted value, and moves `text` and `line` past them. */
static int parse_line(char **text, const struct assigner *assigner, uint32_t *line, struct buf *why)
{
    char *name = file_skip_blanks(*text);
    char *rest = strchrnul(name, '\n');
    bool exported = strncmp(name, "export", 6) == 0 && isblank((unsigned char)name[6]);

    if (exported && !after_name(name))
        name = file_skip_blanks(name + 6);

    char *value = after_name(name);
    char *end = value ? find_value_end(value = file_skip_blanks(value), &rest) : nullptr;
    const char *idle = exported ? file_skip_blanks(name + name_length(name)) : name;
    uint32_t lines = 1;

    if (value && !end)
        return buf_fail(why, -EINVAL, "in the value of %.*s, the quote %c is not closed",
                        (int)name_length(name), name, *value);
    if (!value && idle != rest && *idle != '#')
        return buf_fail(why, -EINVAL, "expected NAME=value");
    for (const char *at = name; at < rest; at++)
        lines += *at == '\n';
    *text = rest + (*rest != '\0');
    if (value) {
        *end = '\0';
        int error = assign(name, value, assigner, why);
        if (error)
            return error;
    }
    *line += lines;
    return 0;
}

int dotenv_parse(char *text, size_t size, const struct assigner *assigner, uint32_t *line,
                 struct buf *why)
{
    const char *cause = file_clean_text(text, size, line);
    int error = 0;

    if (cause)
        return buf_fail(why, -EINVAL, "%s", cause);
    *line = 1;
    while (*text && !error)
        error = parse_line(&text, assigner, line, why);
    return error;
}
