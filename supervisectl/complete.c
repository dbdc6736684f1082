/* What may stand for the last word of a command line. The scripts in completions/ only ask this. */

#include "supervisectl/commands.h"
#include "supervisectl/session.h"
#include "supervisectl/view.h"

#include <string.h>

enum { OFFER_FILES = EXIT_ANSWER_IS_NO };

/* A daemon that is stuck must not take the user's shell with it. */
constexpr nsec_t PATIENCE = 3 * SEC;

/* One line: the word, and after a tab what it is. Names go as they are, to be typed, and a node's
 * name holds no control. */
static void offer(struct buf *out, const char *prefix, const char *word, const char *note)
{
    if (strncmp(word, prefix, strlen(prefix)) != 0)
        return;
    view_text(out, word, PLAIN);
    buf_putc(out, '\t');
    view_text(out, note, PLAIN);
    buf_putc(out, '\n');
}

static void offer_commands(struct buf *out, const char *prefix)
{
    for (const struct command *command = commands; command->name; command++)
        if (command->summary)
            offer(out, prefix, command->name, command->summary);
}

static void offer_options(struct buf *out, const char *prefix, const struct command *command)
{
    uint32_t allowed = GLOBAL_PARAMS | (command ? command->options : 0);
    AUTO_BUF struct buf word = {};

    for (enum param_id id = 0; id < PARAM_END; id++) {
        if (allowed & PARAM_BIT(id) && param_table[id].help) {
            buf_clear(&word);
            buf_printf(&word, "--%s", param_table[id].option);
            offer(out, prefix, buf_str(&word), param_table[id].help);
        }
    }
}

static void offer_choices(struct buf *out, const char *prefix, const char *choices)
{
    AUTO_FREE char *words = strdup(choices ?: "");
    char *rest = words;

    for (const char *word; rest && *rest && (word = strsep(&rest, " "));)
        offer(out, prefix, word, "");
}

static void on_nodes(struct peer *peer, const struct answer *answer)
{
    const json_t *nodes = json_object_get(answer->result, "nodes");

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *row = json_array_get(nodes, i);

        offer(&peer->session->out, peer->session->script->context, view_row_name(row),
              view_state(view_notes(row)));
    }
}

static void ask_for_nodes(struct peer *peer)
{
    peer->session->alarm = clock_monotonic() + PATIENCE;
    peer_call(peer, "status", json_pack("{sb}", "brief", true), on_nodes);
}

static void give_up(struct session *session)
{
    peer_lose(session->peers, "the daemon does not answer");
}

static enum param_id next_operand(const struct request *line)
{
    const struct command *command = line->command;

    if (!command)
        return PARAM_COMMAND;
    if (command->traits & TAKES_NAMES)
        return command->operands[0];
    return line->operand_count < MOST_OPERANDS ? command->operands[line->operand_count]
                                               : PARAM_NONE;
}

int complete_run(const struct request *request)
{
    __attribute__((cleanup(request_free))) struct request line = {};
    AUTO_BUF struct buf out = {};
    size_t count = request->operand_count ?: 1;
    const char *word = request->operands[count - 1] ?: "";
    AUTO_FREE const char **argv = calloc(count + 1, sizeof *argv);

    if (!argv)
        return EXIT_REFUSED;
    argv[0] = "supervisectl";
    memcpy(argv + 1, request->operands, (count - 1) * sizeof *argv);

    enum param_id wanted = request_skim(&line, (int)count, (char **)argv);
    if (!wanted && word[0] == '-')
        offer_options(&out, word, line.command);
    else if (!wanted)
        wanted = next_operand(&line);

    if (wanted == PARAM_SOCKET || wanted == PARAM_FILE)
        return OFFER_FILES;
    /* Not for another host: ssh might ask for a password in the middle of the user's line. */
    if (wanted == PARAM_NAME && !line.options.host_count)
        return session_run(
            &line, &(struct script){ .begin = ask_for_nodes, .alarm = give_up, .context = word });
    if (wanted == PARAM_COMMAND)
        offer_commands(&out, word);
    offer_choices(&out, word, param_table[wanted].choices);
    return view_print(&out) ? EXIT_OK : EXIT_REFUSED;
}
