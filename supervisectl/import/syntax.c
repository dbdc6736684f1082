#include "supervisectl/import/syntax.h"

#include "common/text.h"
#include "supervisectl/import/quote.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define BLANKS " \t\r\n"

enum { MAX_VARIABLES = 1000 };

/* Takes one word from `at`, and returns what follows it; nullptr if a quote or an escape is open.
 */
static const char *take_word(const char *at, struct buf *word)
{
    char quote = '\0';

    for (; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (*at == quote) {
            quote = '\0';
        } else if (!quote && (*at == '"' || *at == '\'')) {
            quote = *at;
        } else if (*at == '\\' && (!quote || (quote == '"' && (at[1] == '"' || at[1] == '\\')))) {
            if (*++at == '\0')
                return nullptr;
            buf_putc(word, *at);
        } else if (*at == MARK_WHOLE && !quote) {
            buf_putc(word, MARK_SPLIT);
        } else {
            buf_putc(word, *at);
        }
    }
    return quote ? nullptr : at;
}

int syntax_command(const char *text, struct buf *out, struct buf *why)
{
    AUTO_BUF struct buf word = {};
    bool first = true;

    while (*(text += strspn(text, BLANKS))) {
        buf_clear(&word);
        text = take_word(text, &word);
        if (!text)
            return buf_fail(why, -EINVAL,
                            "a quote or a backslash in its command is left open (for supervisord, "
                            "` ;` and ` #` start a comment even within quotes)");
        if (first && word.len == 0)
            break;
        if (!first)
            buf_putc(out, ' ');
        quote_word(out, buf_str(&word), first);
        first = false;
    }
    return first ? buf_fail(why, -EINVAL, "its command is empty") : 0;
}

void syntax_note_pasted(struct writer *writer, struct place place, const char *command)
{
    if (strstr(command, "\xc2\xa0") || strstr(command, " \xe2\x80\x9c"))
        writer_note(writer, place,
                    "the command has a no-break space or a curly quote, which is ordinary text "
                    "there and here");
}

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || (byte && strchr("_/.+-():" MARKS, byte));
}

/* The tokens of an environment: a quoted string with its quotes, a word, or any other one byte.
 * The token is empty at the end. False if a quote is open. */
static bool take_token(const char **text, struct buf *token)
{
    const char *at = *text + strspn(*text, BLANKS);

    buf_clear(token);
    while (*at == '#') {
        at = strchrnul(at, '\n');
        at += strspn(at, BLANKS);
    }
    const char *end = at;

    if (*at == '"' || *at == '\'') {
        end = strchr(at + 1, *at);
        if (!end)
            return false;
        end++;
    } else if (is_word_byte(*at)) {
        while (is_word_byte(*end) || *end == '"' || *end == '\'')
            end++;
    } else if (*at) {
        end++;
    }
    buf_add(token, at, (size_t)(end - at));
    *text = end;
    return true;
}

static const char *keep_unquoted(struct writer *writer, struct buf *token)
{
    char *text = writer_keep(writer, token);

    text += strspn(text, "\"'");
    for (size_t size = strlen(text); size > 0 && strchr("\"'", text[size - 1]); size--)
        text[size - 1] = '\0';
    return text;
}

static void set_variable(struct writer *writer, struct variable **list, const char *name,
                         const char *value)
{
    while (*list && strcmp((*list)->name, name) != 0)
        list = &(*list)->next;
    if (!*list)
        *list = writer_alloc(writer, sizeof(**list));
    (*list)->name = name;
    (*list)->value = value;
}

int syntax_environment(struct writer *writer, struct place place, const char *text,
                       struct variable **list, struct buf *why)
{
    AUTO_BUF struct buf token = {};
    struct variable *found = nullptr;
    const char *name = nullptr;

    for (size_t count = 0; take_token(&text, &token); count++) {
        if (token.len == 0) {
            *list = found;
            return 0;
        }
        if (count == MAX_VARIABLES)
            return buf_fail(why, -EINVAL, "its environment has over %d variables", MAX_VARIABLES);
        const char *next = writer_keep(writer, &token);

        if (!take_token(&text, &token) || strcmp(buf_str(&token), "=") != 0 ||
            !take_token(&text, &token) || token.len == 0)
            break;
        name = next;
        set_variable(writer, &found, name, keep_unquoted(writer, &token));

        bool cut = *text == '#';

        if (!take_token(&text, &token))
            break;
        if (cut || (token.len > 0 && strcmp(buf_str(&token), ",") != 0))
            writer_note(writer, place,
                        "supervisord ignores what follows the value of `%s`, and so does this "
                        "file: was a quote or a comma forgotten?",
                        name);
    }
    return buf_fail(why, -EINVAL, "its environment is not a list of NAME=\"value\" with commas%s%s",
                    name ? ", from the value of " : "", name ? name : "");
}

const char *variable_value(const struct variable *list, const char *name)
{
    for (; list; list = list->next)
        if (strcmp(list->name, name) == 0)
            return list->value;
    return nullptr;
}

static bool refers_to(const char *value, const char *name)
{
    size_t size = strlen(name);

    while ((value = strchr(value, MARK_WHOLE)))
        if (text_variable_length(++value) == size && strncmp(value, name, size) == 0)
            return true;
    return false;
}

/* Whether another variable that has yet to be written needs the old value of this one. */
static bool is_needed(const struct variable **waiting, size_t count, size_t index)
{
    for (size_t i = 0; i < count; i++)
        if (i != index && refers_to(waiting[i]->value, waiting[index]->name))
            return true;
    return false;
}

static void write_variable(struct writer *writer, struct place place,
                           const struct variable *variable)
{
    AUTO_BUF struct buf value = {};

    quote_assignment(&value, variable->name, variable->value);
    if (variable->name[strspn(variable->name, NAME_BYTES ".")] != '\0')
        writer_note(writer, place, "a variable is left out, as `%s` is not a valid name",
                    variable->name);
    else if (value.len > IMPORT_MAX_VALUE)
        writer_note(writer, place, "`%s` is left out: it is longer than 64 KiB", variable->name);
    else
        writer_key(writer, "env", "%s", writer_keep(writer, &value));
}

void variables_write(struct writer *writer, struct place place, const struct variable *list)
{
    size_t count = 0;

    for (const struct variable *variable = list; variable; variable = variable->next)
        count++;
    const struct variable **waiting = writer_alloc(writer, count * sizeof(void *));

    for (size_t i = 0; list; list = list->next)
        waiting[i++] = list;
    for (; count > 0; count--) {
        size_t next = 0;

        while (next < count && is_needed(waiting, count, next))
            next++;
        if (next == count) {
            next = 0;
            writer_note(writer, place, "the variables below see the new value of `%s`, not the old",
                        waiting[0]->name);
        }
        write_variable(writer, place, waiting[next]);
        memmove(waiting + next, waiting + next + 1, (count - next - 1) * sizeof(void *));
    }
}
