#include "config/words.h"

#include "common/text.h"
#include "spec/spec.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

enum { MAX_NESTING = 16, MAX_WORDS_SIZE = 1024 * 1024 };

enum mode { BARE_WORDS, BARE_VALUE, QUOTED };

struct scanner {
    const char *at;
    const struct variables *variables;
    bool single; /* a single value, not words */
    struct buf *out;
    struct buf *why;
    size_t limit; /* for out->len */
    int count;
    int nesting;
    bool in_word;
    bool skipping; /* in a default that is not needed */
};

static int scan(struct scanner *scanner, enum mode mode, char closer);

static const char *find_entry(const void *context, const char *name, size_t size)
{
    for (char *const *entry = context; entry && *entry; entry++)
        if (**entry == *name && strncmp(*entry, name, size) == 0 && (*entry)[size] == '=')
            return *entry + size + 1;
    return nullptr;
}

struct variables variables_of(char *const *envp)
{
    return (struct variables){ find_entry, envp };
}

static void emit(struct scanner *scanner, const char *bytes, size_t size)
{
    if (scanner->skipping)
        return;
    buf_add(scanner->out, bytes, size);
    scanner->in_word = true;
}

static void end_word(struct scanner *scanner)
{
    if (scanner->skipping || !scanner->in_word)
        return;
    buf_putc(scanner->out, '\0');
    scanner->in_word = false;
    scanner->count++;
}

static void emit_variable(struct scanner *scanner, enum mode mode, const char *value)
{
    while (*value) {
        size_t size = mode == BARE_WORDS ? strcspn(value, " \t\n") : strlen(value);

        if (size)
            emit(scanner, value, size);
        else
            end_word(scanner);
        value += size ? size : 1;
    }
}

static int scan_default(struct scanner *scanner, enum mode mode, bool needed)
{
    bool skipping = scanner->skipping;

    if (++scanner->nesting > MAX_NESTING)
        return buf_fail(scanner->why, -EINVAL, "`${` is nested more than %d deep", MAX_NESTING);
    scanner->skipping = skipping || !needed;
    int error = scan(scanner, mode, '}');
    scanner->skipping = skipping;
    scanner->nesting--;
    return error;
}

/* After a `$` that a name or a brace follows. */
static int scan_variable(struct scanner *scanner, enum mode mode)
{
    const struct variables *variables = scanner->skipping ? nullptr : scanner->variables;
    bool braces = *scanner->at == '{';
    const char *name = scanner->at + braces;
    size_t size = text_variable_length(name);
    const char *after = name + size;
    bool colon = *after == ':';
    bool has_default = braces && after[colon] == '-';

    if (braces && (size == 0 || (*after != '}' && !has_default)))
        return buf_fail(scanner->why, -EINVAL,
                        "`${` must begin ${NAME} or ${NAME:-default}; write \\$ for a dollar sign");

    const char *value = variables ? variables->find(variables->context, name, size) : "$";
    scanner->at = has_default ? after + colon + 1 : after + braces;
    if (has_default) {
        bool needed = !value || (colon && !*value);
        int error = scan_default(scanner, mode, needed);

        if (error || needed)
            return error;
    }
    if (!value)
        return buf_fail(scanner->why, -EINVAL,
                        "the variable `%.*s` is not set; set it, give it a default with "
                        "${NAME:-default}, or write \\$ for a dollar sign",
                        (int)size, name);
    emit_variable(scanner, mode, value);
    return 0;
}

/* After a backslash: takes \n, \r, \t or \xHH, and returns whether it was one of them. */
static bool scan_code(struct scanner *scanner)
{
    const char *at = scanner->at;
    bool hex = *at == 'x' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
    char byte = (char)(*at == 'n' ? '\n' : *at == 'r' ? '\r' : *at == 't' ? '\t' : '\0');

    if (hex)
        byte = (char)strtol((char[]){ at[1], at[2], '\0' }, nullptr, 16);
    if (!byte)
        return false;
    emit(scanner, &byte, 1);
    scanner->at += hex ? 3 : 1;
    return true;
}

/* At the quote of $'...', in which a backslash escapes as in C. */
static int scan_escaped(struct scanner *scanner)
{
    emit(scanner, "", 0);
    for (scanner->at++; *scanner->at;) {
        char byte = *scanner->at++;

        if (byte == '\'')
            return 0;
        if (byte != '\\')
            emit(scanner, &byte, 1);
        else if (*scanner->at && strchr("\\'\"", *scanner->at))
            emit(scanner, scanner->at++, 1);
        else if (!scan_code(scanner))
            return buf_fail(scanner->why, -EINVAL,
                            "$'...' takes only \\n, \\r, \\t, \\\\, \\' and \\x01 to \\xff");
    }
    return buf_fail(scanner->why, -EINVAL, "the quote $' is not closed");
}

static int scan_dollar(struct scanner *scanner, enum mode mode)
{
    const char *dollar = scanner->at - 1;

    if (*scanner->at == '{' || text_variable_length(scanner->at))
        return scan_variable(scanner, mode);
    if (*scanner->at == '\'' && mode == BARE_WORDS)
        return scan_escaped(scanner);
    if (*scanner->at == '(' && mode != QUOTED)
        return buf_fail(scanner->why, -EINVAL, "`$(` needs a shell; use `shell`, or quote it");
    scanner->at += *scanner->at == '$';
    emit(scanner, dollar, (size_t)(scanner->at - dollar));
    return 0;
}

static void scan_backslash(struct scanner *scanner, enum mode mode)
{
    char next = *scanner->at;

    if (next && (mode == BARE_WORDS || strchr(mode == QUOTED ? "\"\\$`" : "$", next))) {
        scanner->at++;
        if (next != '\n')
            emit(scanner, &next, 1);
    } else if (mode != QUOTED || !scanner->single || !scan_code(scanner)) {
        emit(scanner, "\\", 1);
    }
}

/* After an opening quote. */
static int scan_quoted(struct scanner *scanner, char quote)
{
    emit(scanner, "", 0);
    if (quote == '"')
        return scan(scanner, QUOTED, '"');

    const char *end = strchr(scanner->at, '\'');
    if (!end)
        return buf_fail(scanner->why, -EINVAL, "the quote ' is not closed");
    emit(scanner, scanner->at, (size_t)(end - scanner->at));
    scanner->at = end + 1;
    return 0;
}

static int refuse_operator(struct scanner *scanner, char byte)
{
    if (byte == ';')
        return buf_fail(scanner->why, -EINVAL,
                        "an unquoted `;` is ambiguous; use `shell` for several commands, `#` for a "
                        "comment, or quote it");
    if (byte == '`')
        return buf_fail(scanner->why, -EINVAL,
                        "a backtick needs a shell; use `shell`, or quote it");
    return buf_fail(scanner->why, -EINVAL, "`%c` needs a shell; use `shell`, or quote it", byte);
}

static int scan_special(struct scanner *scanner, enum mode mode, char closer, char byte)
{
    if (byte == '$')
        return scan_dollar(scanner, mode);
    if (byte == '"' && (mode == BARE_WORDS || closer == '}'))
        return scan_quoted(scanner, byte);
    if (byte == '\'' && (mode == BARE_WORDS || (mode == BARE_VALUE && closer == '}')))
        return scan_quoted(scanner, byte);
    if (mode == BARE_WORDS && strchr("|&;<>`", byte) && closer != '}')
        return refuse_operator(scanner, byte);

    if (byte == '\\')
        scan_backslash(scanner, mode);
    else if (mode == BARE_WORDS && isspace((unsigned char)byte))
        end_word(scanner);
    else
        emit(scanner, &byte, 1);
    return 0;
}

/* Whether the next bytes hold what a web page makes of a blank or an opening quote. */
static bool looks_pasted(const char *text, size_t size)
{
    return (memchr(text, 0xc2, size) && memmem(text, size, "\xc2\xa0", 2)) ||
           (text[size] == ' ' && strncmp(text + size + 1, "\xe2\x80\x9c", 3) == 0);
}

/* Reads up to and including `closer`, which is NUL for the end of the text. */
static int scan(struct scanner *scanner, enum mode mode, char closer)
{
    for (;;) {
        size_t plain = strcspn(scanner->at, "$\"'\\}|&;<>` \t\r\n");

        if (mode == BARE_WORDS && looks_pasted(scanner->at, plain))
            return buf_fail(
                scanner->why, -EINVAL,
                "there is a no-break space or a curly quote; retype it, or put it in plain quotes");
        if (plain)
            emit(scanner, scanner->at, plain);
        scanner->at += plain;
        if (scanner->out->len > scanner->limit)
            return buf_fail(scanner->why, -E2BIG, "it expands to more than the limit of %s",
                            scanner->limit < MAX_WORDS_SIZE ? "64 KiB" : "1 MiB");

        char byte = *scanner->at;
        if (byte == '\0' && closer)
            return buf_fail(scanner->why, -EINVAL, "%s is not closed",
                            closer == '}' ? "`${`" : "the quote \"");
        scanner->at += byte != '\0';
        if (byte == closer)
            return 0;

        int error = scan_special(scanner, mode, closer, byte);
        if (error)
            return error;
    }
}

static int finish(struct scanner *scanner, int error)
{
    if (!error && scanner->out->failed)
        return buf_fail(scanner->why, -ENOMEM, "out of memory");
    return error;
}

int words_split(const char *text, const struct variables *variables, struct buf *out,
                struct buf *why)
{
    struct scanner scanner = {
        .at = text + strspn(text, " \t\n"),
        .variables = variables,
        .out = out,
        .why = why,
        .limit = out->len + MAX_WORDS_SIZE,
    };
    size_t name = text_variable_length(scanner.at);

    if (name && scanner.at[name] == '=')
        return buf_fail(why, -EINVAL, "a leading `%.*s=` needs a shell; use `env`, or `shell`",
                        (int)name, scanner.at);

    int error = scan(&scanner, BARE_WORDS, '\0');
    end_word(&scanner);
    error = finish(&scanner, error);
    return error ? error : scanner.count;
}

int words_value(const char *text, const struct variables *variables, struct buf *out,
                struct buf *why)
{
    bool quoted = *text == '"' || *text == '\'';
    struct scanner scanner = {
        .at = text + quoted,
        .variables = variables,
        .single = true,
        .out = out,
        .why = why,
        .limit = out->len + MAX_VALUE,
    };
    int error = quoted ? scan_quoted(&scanner, *text) : scan(&scanner, BARE_VALUE, '\0');

    if (!error && *scanner.at)
        return buf_fail(why, -EINVAL,
                        "there is text after the closing quote; put quotes around the whole value");
    return finish(&scanner, error);
}

const char *words_closing_quote(const char *text)
{
    if (*text != '"' && *text != '\'')
        return nullptr;
    for (const char *at = text + 1; *at; at++) {
        if (*at == *text)
            return at;
        at += *text == '"' && *at == '\\' && at[1];
    }
    return nullptr;
}

void words_quote(struct buf *out, const char *text)
{
    buf_putc(out, '"');
    for (; *text; text++) {
        if (strchr("\"\\$", *text))
            buf_putc(out, '\\');
        buf_putc(out, *text);
    }
    buf_putc(out, '"');
}
