/* Commands and checks. They are resolved at each start, so here only their syntax is looked at. */
#include "config/loader.h"

#include "common/text.h"
#include "common/value.h"
#include "config/address.h"
#include "config/files.h"
#include "config/words.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

enum { HIGHEST_READY_FD = 255 };

static int no_memory(struct loader *loader)
{
    return buf_fail(&loader->why, -ENOMEM, "out of memory");
}

static struct command *new_command(const struct slot *slot, enum command_form form,
                                   const char *text, size_t size)
{
    /* Only a program given by a relative path needs the folder, and few are. */
    size_t plain = strcspn(text, " \t/$'\"\\");
    bool relative = form == COMMAND_WORDS && slot->folder && *text != '/' && plain < size &&
                    !strchr(" \t", text[plain]);
    struct command *command = piece_new(slot->pieces, sizeof(*command) + size + 1);

    if (!command || (relative && !(command->folder = piece_text(slot->pieces, slot->folder))))
        return nullptr;
    command->form = form;
    command->text = memcpy(command + 1, text, size);
    return command;
}

static int parse_argv(struct loader *loader, const char *const *argv, const struct slot *slot)
{
    size_t count = 0;

    if (!argv[0] || !*argv[0])
        return buf_fail(&loader->why, -EINVAL, "the program's name is empty");
    while (argv[count])
        count++;

    struct command *command =
        piece_new(slot->pieces, sizeof(*command) + (count + 1) * sizeof(*argv));
    if (!command)
        return no_memory(loader);
    const char **copy = (const char **)(command + 1);
    for (size_t i = 0; i < count; i++)
        if (!(copy[i] = piece_text(slot->pieces, argv[i])))
            return no_memory(loader);
    command->form = COMMAND_ARGV;
    command->argv = copy;
    *(const struct command **)slot->field = command;
    return 0;
}

/* Whether quotes around a whole command hold its arguments too, as in "sleep 5", and not just a
 * path with a blank in it, as in "/opt/my app/run". */
static bool quotes_hold_arguments(const char *text, const char *folder)
{
    const char *quote = words_closing_quote(text);
    size_t first = strcspn(text, " \t");

    if (!quote || quote[1] || !text[first] || memchr(text, '$', first))
        return false;
    if (!memchr(text, '/', first))
        return true;

    AUTO_FREE char *whole = strndup(text + 1, (size_t)(quote - text) - 1);
    AUTO_BUF struct buf path = {};
    struct stat status;

    path_resolve(&path, folder, whole ? whole : "");
    if (!whole || stat(buf_str(&path), &status) == 0)
        return false;
    whole[first - 1] = '\0';
    buf_clear(&path);
    path_resolve(&path, folder, whole);
    return stat(buf_str(&path), &status) == 0 && S_ISREG(status.st_mode);
}

static int verify_words(struct loader *loader, const char *text)
{
    if (*text == '[' && *file_skip_blanks(text + 1) == '"' && strstr(text, "\"]"))
        return buf_fail(&loader->why, -EINVAL, "write words as in a shell, not as a JSON list");

    int count = words_split(text, nullptr, &loader->scratch, &loader->why);
    if (count >= 0 && !*buf_str(&loader->scratch))
        return buf_fail(&loader->why, -EINVAL, "the program's name is empty");
    return count < 0 ? count : 0;
}

static int parse_line(struct loader *loader, enum command_form form, const char *text,
                      const struct slot *slot, const struct command **out)
{
    bool unwrap = quotes_hold_arguments(text, slot->folder);

    if (unwrap && *text == '"' && strchr(text, '\\'))
        return buf_fail(&loader->why, -EINVAL, "remove the quotes around the whole command");

    struct command *command =
        new_command(slot, form, text + unwrap, strlen(text) - (unwrap ? 2 : 0));
    if (!command)
        return no_memory(loader);

    int error = form == COMMAND_WORDS ? verify_words(loader, command->text) : 0;
    if (!error)
        *out = command;
    return error;
}

int commands_parse(struct loader *loader, const struct entry *entry, const struct slot *slot)
{
    enum command_form form = slot->key->type == TYPE_SHELL ? COMMAND_SHELL : COMMAND_WORDS;

    if (entry->is_argv)
        return parse_argv(loader, entry->argv, slot);
    if (key_id(slot->key) == KEY_STOP_COMMAND && value_is(entry->text, "none"))
        return 0;
    return parse_line(loader, form, entry->text, slot, slot->field);
}

static const struct check_word {
    char word[9];
    enum check_kind kind;
    bool for_ready;
    bool for_health;
    const char *operand;
} check_words[] = {
    { "notify", CHECK_NOTIFY, true, false, nullptr },
    { "exit", CHECK_EXIT, true, false, nullptr },
    { "fd", CHECK_FD, true, false, "N" },
    { "watchdog", CHECK_WATCHDOG, false, true, nullptr },
    { "tcp", CHECK_CONNECT, true, true, "ADDRESS:PORT" },
    { "unix", CHECK_CONNECT, true, true, "PATH" },
    { "http", CHECK_HTTP, true, true, "URL" },
    { "command", CHECK_COMMAND, true, true, "WORDS" },
};

static bool is_allowed(const struct check_word *row, const struct key *key)
{
    return key_id(key) == KEY_READY ? row->for_ready : row->for_health;
}

static int refuse_check(struct loader *loader, char *text, const struct key *key)
{
    struct suggestion suggestion = { .word = text };

    text[strcspn(text, " \t")] = '\0';
    buf_puts(&loader->why, "expected none");
    for (const struct check_word *row = check_words; row < check_words + COUNT_OF(check_words);
         row++) {
        if (!is_allowed(row, key))
            continue;
        buf_printf(&loader->why, "%s%s%s%s", row->kind == CHECK_COMMAND ? " or " : ", ", row->word,
                   row->operand ? " " : "", row->operand ? row->operand : "");
        text_suggest(&suggestion, row->word);
    }
    if (suggestion.best && suggestion.distance)
        buf_printf(&loader->why, "; did you mean `%s`?", suggestion.best);
    return -EINVAL;
}

static int parse_operand(struct loader *loader, const char *operand, const struct slot *slot,
                         struct check *check)
{
    AUTO_FREE struct probe_target *target = nullptr;
    int64_t fd = 0;
    int error;

    switch (check->kind) {
    case CHECK_COMMAND:
        return parse_line(loader, COMMAND_WORDS, operand, slot, &check->command);
    case CHECK_FD:
        error = value_integer(operand, 3, HIGHEST_READY_FD, &fd, &loader->why);
        check->fd = (int)fd;
        return error;
    default:
        if (address_after(check->text, "unix") && *operand != '/' && slot->folder &&
            !(check->folder = piece_text(slot->pieces, slot->folder)))
            return no_memory(loader);
        if (strchr(operand, '$'))
            return words_value(operand, nullptr, &loader->scratch, &loader->why);
        return launch_probe(check, nullptr, &target, &loader->why);
    }
}

/* The row that the text begins with, and what follows its word; or nullptr. */
static const struct check_word *find_check_word(const char *text, const char **operand)
{
    bool url = strncasecmp(text, "http://", 7) == 0 || strncasecmp(text, "https://", 8) == 0;

    for (size_t i = 0; i < COUNT_OF(check_words); i++) {
        const struct check_word *row = &check_words[i];

        *operand = url && row->kind == CHECK_HTTP ? text : address_after(text, row->word);
        if (*operand)
            return !row->operand == !**operand ? row : nullptr;
    }
    return nullptr;
}

int commands_parse_check(struct loader *loader, const char *text, const struct slot *slot)
{
    const char *quote = words_closing_quote(text);
    AUTO_FREE char *bare =
        quote && !quote[1] ? strndup(text + 1, (size_t)(quote - text) - 1) : strdup(text);
    const char *operand;

    if (!bare)
        return no_memory(loader);
    if (value_is(bare, "none"))
        return 0;

    const struct check_word *row = find_check_word(bare, &operand);
    if (!row || !is_allowed(row, slot->key))
        return refuse_check(loader, bare, slot->key);

    struct check *check =
        piece_new(slot->pieces, sizeof(*check) + sizeof(row->word) + strlen(operand) + 1);
    if (!check)
        return no_memory(loader);
    check->kind = row->kind;
    check->text = (char *)(check + 1);
    stpcpy(stpcpy(stpcpy((char *)(check + 1), row->word), *operand ? " " : ""), operand);

    int error = *operand ? parse_operand(loader, operand, slot, check) : 0;
    if (!error)
        *(const struct check **)slot->field = check;
    return error;
}
