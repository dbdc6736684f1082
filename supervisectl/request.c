#include "supervisectl/request.h"

#include "common/text.h"
#include "supervisectl/commands.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <string.h>

enum { OPERAND = 1, FIRST_LONG = UCHAR_MAX + 1 }; /* what getopt_long() returns */

struct parser {
    struct request *request;
    int argc;
    char **argv;
    struct buf *why;
    enum param_id lacking; /* the option whose value is missing */
    char letters[2 * PARAM_END + 3];
    struct option options[PARAM_END];
};

bool request_has(const struct request *request, enum param_id option)
{
    return request->given & PARAM_BIT(option);
}

static int start_parser(struct parser *parser)
{
    struct request *request = parser->request;
    struct option *option = parser->options;
    /* Operands come in their place, because the command decides what later options mean. */
    char *letter = stpcpy(parser->letters, "-:");

    for (enum param_id id = 0; id < PARAM_END; id++) {
        const struct param *param = &param_table[id];

        if (param->option)
            *option++ = (struct option){ param->option, param->value != nullptr, nullptr,
                                         FIRST_LONG + (int)id };
        if (param->letter)
            *letter++ = param->letter;
        if (param->letter && param->value)
            *letter++ = ':';
    }
    optind = 0;
    *request = (struct request){
        .params = json_object(),
        .operands = calloc((size_t)parser->argc + 1, sizeof *request->operands),
    };
    if (!request->params || !request->operands)
        return buf_fail(parser->why, -ENOMEM, "out of memory");
    return 0;
}

static enum param_id param_of(int found)
{
    for (enum param_id id = 0; id < PARAM_END; id++)
        if (found && (found == param_table[id].letter || found == FIRST_LONG + (int)id))
            return id;
    return PARAM_NONE;
}

static int check_choice(const struct param *param, const char *text, struct buf *why)
{
    size_t size = strlen(text);

    for (const char *word = param->choices; *word;) {
        size_t length = strcspn(word, " ");

        if (length == size && strncmp(word, text, size) == 0)
            return 0;
        word += length + (word[length] != '\0');
    }
    return buf_fail(why, -EINVAL, "`%s` is not one of: %s", text, param->choices);
}

static int set_param(struct request *request, enum param_id id, const char *text, struct buf *why)
{
    const struct param *param = &param_table[id];
    AUTO_BUF struct buf cause = {};

    if (!param->key)
        return 0;
    bool listed = !param->choices || id == PARAM_SIGNAL || check_choice(param, text, &cause) == 0;
    if (listed && json_object_set_new(request->params, param->key, param->parse(text, &cause)) == 0)
        return 0;
    return buf_fail(why, -EINVAL, "bad %s%s: %s", param->option ? "--" : "",
                    param->option ?: param->value, buf_str(&cause));
}

static int decode_socket(struct request *request, const char *hex, struct buf *why)
{
    struct buf *path = &request->decoded_socket;

    for (; *hex; hex += 2) {
        if (!isxdigit((unsigned char)hex[0]) || !isxdigit((unsigned char)hex[1]))
            return buf_fail(why, -EINVAL, "bad --socket-hex: it takes pairs of hex digits");
        buf_putc(path, (char)strtol((char[]){ hex[0], hex[1], '\0' }, nullptr, 16));
    }
    request->options.socket = buf_str(path);
    return path->failed ? buf_fail(why, -ENOMEM, "out of memory") : 0;
}

static int take_option(struct request *request, enum param_id id, const char *text, struct buf *why)
{
    request->given |= PARAM_BIT(id);
    switch (id) {
    case PARAM_SOCKET:
        request->options.socket = text;
        return *text ? 0 : buf_fail(why, -EINVAL, "bad --socket: it is empty");
    case PARAM_SOCKET_HEX:
        request->options.socket = nullptr;
        return decode_socket(request, text, why);
    case PARAM_HOST:
        return options_add_host(&request->options, text, why);
    case PARAM_JSON:
        request->options.json = true;
        return 0;
    default:
        return set_param(request, id, text, why);
    }
}

static json_t *spec_of(struct request *request)
{
    if (!json_object_get(request->params, "spec"))
        json_object_set_new(request->params, "spec", json_object());
    return json_object_get(request->params, "spec");
}

/* --KEY VALUE or --KEY=VALUE. The daemon knows the keys; one that is repeated becomes an array. */
static int take_key(struct parser *parser, const char *word)
{
    size_t length = strcspn(word, "=");
    AUTO_FREE char *key = strndup(word, length);
    json_t *spec = spec_of(parser->request);

    if (!word[length] && (optind == parser->argc || strcmp(parser->argv[optind], "--") == 0))
        return buf_fail(parser->why, -EINVAL, "--%s needs a value", word);

    json_t *value = json_string(word[length] ? word + length + 1 : parser->argv[optind++]);
    json_t *earlier = json_object_get(spec, key);
    int result;
    if (json_is_array(earlier))
        result = json_array_append_new(earlier, value);
    else
        result =
            json_object_set_new(spec, key, earlier ? json_pack("[Oo]", earlier, value) : value);
    return result < 0 ? buf_fail(parser->why, -EINVAL, "bad --%s: it is not UTF-8", word) : 0;
}

static int take_unknown(struct parser *parser)
{
    const struct command *command = parser->request->command;
    const char *word = parser->argv[optind - 1];

    if (optopt >= FIRST_LONG)
        return buf_fail(parser->why, -EINVAL, "--%s takes no value",
                        param_table[param_of(optopt)].option);
    if (optopt)
        return buf_fail(parser->why, -EINVAL, "unknown option -%c", optopt);
    if (command && command->traits & TAKES_SPEC)
        return take_key(parser, word + 2);

    AUTO_FREE char *option = strndup(word + 2, strcspn(word + 2, "="));
    struct suggestion suggestion = { .word = option ?: "" };
    uint32_t allowed = GLOBAL_PARAMS | (command ? command->options : 0);
    for (enum param_id id = 0; id < PARAM_END; id++)
        if (allowed & PARAM_BIT(id) && param_table[id].help)
            text_suggest(&suggestion, param_table[id].option);
    buf_printf(parser->why, "unknown option --%s", suggestion.word);
    if (suggestion.best)
        buf_printf(parser->why, "; did you mean --%s?", suggestion.best);
    return -EINVAL;
}

static int take_operand(struct request *request, const char *word, struct buf *why)
{
    if (request->command)
        request->operands[request->operand_count++] = word;
    else
        request->command = command_find(word, why);
    return request->command ? 0 : -EINVAL;
}

static int take_program(struct parser *parser)
{
    json_t *spec = spec_of(parser->request);

    if (json_object_get(spec, "command"))
        return buf_fail(parser->why, -EINVAL, "give --command or words after --, not both");
    json_object_set_new(spec, "command", json_array());
    for (int i = optind; i < parser->argc; i++)
        if (json_array_append_new(json_object_get(spec, "command"), json_string(parser->argv[i])))
            return buf_fail(parser->why, -EINVAL, "`%s` is not UTF-8", parser->argv[i]);
    return 0;
}

/* What follows -- is never an option. */
static int take_rest(struct parser *parser)
{
    struct request *request = parser->request;
    int error = 0;

    for (; optind < parser->argc && !error; optind++) {
        if (request->command && request->command->traits & TAKES_SPEC && request->operand_count)
            return take_program(parser);
        error = take_operand(request, parser->argv[optind], parser->why);
    }
    return error;
}

/* Returns 1 if there may be more, 0 at the end, or -errno. */
static int take_next(struct parser *parser)
{
    int found = getopt_long(parser->argc, parser->argv, parser->letters, parser->options, nullptr);
    int error;

    if (found == -1)
        return 0;
    if (found == OPERAND) {
        error = take_operand(parser->request, optarg, parser->why);
    } else if (found == '?') {
        error = take_unknown(parser);
    } else if (found == ':') {
        parser->lacking = param_of(optopt);
        error = buf_fail(parser->why, -EINVAL, "--%s needs a value",
                         param_table[parser->lacking].option);
    } else {
        error = take_option(parser->request, param_of(found), optarg, parser->why);
    }
    return error ?: 1;
}

static int check_options(const struct request *request, struct buf *why)
{
    const struct command *command = request->command;
    uint32_t allowed = GLOBAL_PARAMS | command->options;

    if (command->traits & REFUSES_HOSTS)
        allowed &= ~PARAM_BIT(PARAM_HOST);
    if (command->traits & REFUSES_JSON)
        allowed &= ~PARAM_BIT(PARAM_JSON);
    for (enum param_id id = 0; id < PARAM_END; id++)
        if (request->given & ~allowed & PARAM_BIT(id))
            return buf_fail(why, -EINVAL, "`%s` does not take --%s", command->name,
                            param_table[id].option);
    return 0;
}

/* A child's name and epoch mean something only to its own daemon. */
static const char *own_name(const struct request *request)
{
    const char *name = getenv("SUPERVISED_NAME");
    const char *socket = request->options.socket;

    if (!(request->command->traits & TAKES_OWN_NAME) || request->options.host_count ||
        (socket && strcmp(socket, getenv("SUPERVISED_SOCKET") ?: socket) != 0))
        return nullptr;
    return name && *name ? name : nullptr;
}

static int default_to_self(struct request *request, struct buf *why)
{
    const struct command *command = request->command;
    const char *name = own_name(request);

    if (!name)
        return 0;
    if (request->operand_count + 1 == command->required) {
        request->operands[1] = request->operands[0];
        request->operands[0] = name;
        request->operand_count++;
    }

    /* With it, what is left of an old run cannot speak for the new one. */
    const char *epoch = getenv("SUPERVISED_EPOCH");
    if (epoch && request->operand_count && strcmp(request->operands[0], name) == 0 &&
        command->options & ~request->given & PARAM_BIT(PARAM_EPOCH))
        return set_param(request, PARAM_EPOCH, epoch, why);
    return 0;
}

static int bind_operands(struct request *request, struct buf *why)
{
    const struct command *command = request->command;

    if (request->operand_count < command->required)
        return buf_fail(why, -EINVAL, "%s is missing",
                        param_table[command->operands[request->operand_count]].value);
    /* Backwards, so that the first of several names is the one that stays. */
    for (size_t i = request->operand_count; i-- > 0;) {
        size_t place = command->traits & TAKES_NAMES ? 0 : i;

        if (place >= MOST_OPERANDS || !command->operands[place])
            return buf_fail(why, -EINVAL, "too many arguments%s",
                            command->traits & TAKES_SPEC ? "; put -- before the program" : "");
        int error = set_param(request, command->operands[place], request->operands[i], why);
        if (error)
            return error;
    }
    if (command->traits & TAKES_SPEC && !spec_of(request))
        return buf_fail(why, -ENOMEM, "out of memory");
    return 0;
}

int request_parse(struct request *request, int argc, char **argv, struct buf *why)
{
    struct parser parser = { request, argc, argv, .why = why };
    int result = start_parser(&parser) ?: 1;

    while (result > 0)
        result = take_next(&parser);
    result = result ?: take_rest(&parser);
    if (result || request_has(request, PARAM_HELP) || request_has(request, PARAM_VERSION))
        return result;
    if (!request->command)
        return buf_fail(why, -EINVAL, "COMMAND is missing");
    result = check_options(request, why) ?: default_to_self(request, why);
    return result ?: bind_operands(request, why);
}

enum param_id request_skim(struct request *request, int argc, char **argv)
{
    AUTO_BUF struct buf ignored = {};
    struct parser parser = { request, argc, argv, .why = &ignored };

    if (start_parser(&parser) < 0)
        return PARAM_NONE;
    while (take_next(&parser) != 0)
        buf_clear(&ignored);
    take_rest(&parser);
    return parser.lacking;
}

void request_free(struct request *request)
{
    options_free(&request->options);
    json_decref(request->params);
    free(request->operands);
    buf_free(&request->decoded_socket);
}
