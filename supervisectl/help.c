#include "supervisectl/commands.h"

#include "supervisectl/view.h"

#include <ctype.h>
#include <string.h>

enum { HELP_COLUMN = 24 };

static const char overview_examples[] = "status\n"
                                        "logs app/db -f\n"
                                        "restart --rolling app/web\n"
                                        "reload --dry-run\n"
                                        "-H web1 -H web2 events\n";

static const char exit_codes[] =
    "\nExit codes: 0 success, 1 refused, 2 usage, 3 the answer is no, 4 no daemon,\n"
    "5 timed out. See `supervisectl help COMMAND` and supervisectl(1).\n";

static void add_operands(struct buf *out, const struct command *command)
{
    buf_puts(out, command->name);
    for (size_t i = 0; i < MOST_OPERANDS && command->operands[i]; i++)
        buf_printf(out, i < command->required ? " %s%s" : " [%s%s]",
                   param_table[command->operands[i]].value,
                   command->traits & TAKES_NAMES ? "..." : "");
}

void help_add_synopsis(struct buf *out, const struct command *command)
{
    add_operands(out, command);
    for (enum param_id id = 0; id < PARAM_END; id++) {
        const struct param *param = &param_table[id];

        if (!(command->options & PARAM_BIT(id)) || !param->help)
            continue;
        if (param->letter)
            buf_printf(out, " [-%c", param->letter);
        else
            buf_printf(out, " [--%s", param->option);
        buf_printf(out, "%s%s]", param->value ? " " : "", param->value ?: "");
    }
    if (command->traits & TAKES_SPEC)
        buf_puts(out, " [--KEY VALUE]... [-- PROGRAM ARG...]");
}

/* Ends the line that began at `start` with its explanation. */
static void explain(struct buf *out, size_t start, const char *text)
{
    size_t width = out->len - start;

    buf_printf(out, "%*s %s\n", width < HELP_COLUMN ? (int)(HELP_COLUMN - width) : 0, "", text);
}

static void add_options(struct buf *out, uint32_t options)
{
    const char *heading = "\nOptions:\n";

    for (enum param_id id = 0; id < PARAM_END; id++) {
        const struct param *param = &param_table[id];

        if (!(options & PARAM_BIT(id)) || !param->help)
            continue;
        buf_puts(out, heading);
        heading = "";
        size_t start = out->len;
        if (param->letter)
            buf_printf(out, "  -%c, ", param->letter);
        else
            buf_puts(out, "      ");
        buf_printf(out, "--%s %s", param->option, param->value ?: "");
        explain(out, start, param->help);
    }
}

static void add_examples(struct buf *out, const char *lines)
{
    buf_puts(out, "\nExamples:\n");
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1)
        buf_printf(out, "  supervisectl %.*s\n", (int)(end - lines), lines);
}

static void add_overview(struct buf *out)
{
    buf_puts(out, "Usage: supervisectl [-s SOCKET] [-H HOST]... [--json] COMMAND [ARGUMENT]...\n");
    for (const struct command *command = commands; command->name; command++) {
        if (command->heading)
            buf_printf(out, "\n%s:\n", command->heading);
        if (!command->summary)
            continue;
        size_t start = out->len;
        buf_puts(out, "  ");
        add_operands(out, command);
        explain(out, start, command->summary);
    }
    add_options(out, GLOBAL_PARAMS);
    add_examples(out, overview_examples);
    buf_puts(out, exit_codes);
}

static void add_command(struct buf *out, const struct command *command)
{
    buf_puts(out, "Usage: supervisectl ");
    help_add_synopsis(out, command);
    buf_puts(out, "\n\n");
    if (command->summary)
        buf_printf(out, "%c%s.\n", toupper(command->summary[0]), command->summary + 1);
    buf_puts(out, command->details);
    add_options(out, command->options);
    add_examples(out, command->examples);
}

int help_print(const struct command *command)
{
    AUTO_BUF struct buf out = {};

    if (command)
        add_command(&out, command);
    else
        add_overview(&out);
    return view_print(&out) ? EXIT_OK : EXIT_REFUSED;
}

int help_run(const struct request *request)
{
    AUTO_BUF struct buf why = {};
    const struct command *command = nullptr;

    if (request->operand_count && !(command = command_find(request->operands[0], &why))) {
        view_complain(nullptr, "%s", buf_str(&why));
        return EXIT_USAGE;
    }
    return help_print(command);
}
