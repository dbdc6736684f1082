#include "config/launch.h"

#include "config/address.h"
#include "config/files.h"
#include "config/words.h"

#include <errno.h>
#include <string.h>

static void add_string(struct buf *strings, const char *text)
{
    buf_add(strings, text, strlen(text) + 1);
}

/* A vector of the strings that follow one another in the buffer, or nullptr. */
static string_vector to_vector(const struct buf *strings)
{
    size_t count = 0;

    if (strings->failed || !strings->data)
        return nullptr;
    for (size_t at = 0; at < strings->len; at += strlen(strings->data + at) + 1)
        count++;

    char **vector = malloc((count + 1) * sizeof(*vector) + strings->len);
    if (!vector)
        return nullptr;
    char *text = memcpy(vector + count + 1, strings->data, strings->len);
    for (size_t i = 0; i < count; i++, text += strlen(text) + 1)
        vector[i] = text;
    vector[count] = nullptr;
    return vector;
}

static int add_words(const struct command *command, const struct variables *variables,
                     struct buf *words, struct buf *why)
{
    if (command->form == COMMAND_WORDS)
        return words_split(command->text, variables, words, why);
    if (command->form == COMMAND_SHELL) {
        add_string(words, "/bin/sh");
        add_string(words, "-c");
        add_string(words, command->text);
    } else {
        for (const char *const *word = command->argv; *word; word++)
            add_string(words, *word);
    }
    return words->failed ? buf_fail(why, -ENOMEM, "out of memory") : 0;
}

static void add_search_paths(struct buf *paths, const char *program, const char *search)
{
    do {
        size_t size = strcspn(search, ":");

        buf_add(paths, size ? search : ".", size ? size : 1);
        buf_putc(paths, '/');
        add_string(paths, program);
        search += size;
    } while (*search++);
}

int launch_command(const struct spec *child, const struct command *command, char *const *envp,
                   struct launch *launch, struct buf *why)
{
    const struct variables variables = variables_of(envp);
    AUTO_BUF struct buf words = {};
    AUTO_BUF struct buf paths = {};
    int error = add_words(command, &variables, &words, why);

    if (error < 0)
        return error;
    const char *program = buf_str(&words);
    if (!*program)
        return buf_fail(why, -EINVAL, "the program's name is empty");

    if (!strchr(program, '/')) {
        const char *search = variables.find(variables.context, "PATH", 4);

        add_search_paths(&paths, program, search ? search : DEFAULT_PATH);
    } else if (*program == '/' || child->settings->directory || !command->folder) {
        add_string(&paths, program);
    } else {
        /* Interpreters find their own files by argv[0], so it has to lead to the program too. */
        struct buf moved = {};
        size_t first = strlen(program) + 1;

        path_resolve(&paths, command->folder, program);
        buf_putc(&paths, '\0');
        buf_add(&moved, paths.data, paths.len);
        buf_add(&moved, program + first, words.len - first);
        buf_free(&words);
        words = moved;
    }

    bool varies =
        command->form == COMMAND_WORDS && command->text[strcspn(command->text, " \t$")] == '$';
    struct launch made = { to_vector(&words), to_vector(&paths), varies ? command->text : nullptr };
    if (!made.argv || !made.paths) {
        launch_free(&made);
        return buf_fail(why, -ENOMEM, "out of memory");
    }
    *launch = made;
    return 0;
}

void launch_free(struct launch *launch)
{
    free(launch->argv);
    free(launch->paths);
    *launch = (struct launch){};
}

void launch_add_program(const struct launch *launch, const char *path, struct buf *out)
{
    if (launch->typed)
        buf_add(out, launch->typed, strcspn(launch->typed, " \t"));
    else
        buf_puts(out, path);
}

int launch_probe(const struct check *probe, char *const *envp, struct probe_target **target,
                 struct buf *why)
{
    const struct variables variables = variables_of(envp);
    const char *place = probe->text + strcspn(probe->text, " ");
    AUTO_BUF struct buf text = {};

    place += *place == ' ';
    buf_add(&text, probe->text, (size_t)(place - probe->text));
    int error = words_value(place, &variables, &text, why);
    return error ? error : address_parse_probe(buf_str(&text), probe->folder, target, why);
}
