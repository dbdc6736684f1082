/* A command line, parsed by the table of commands. */
#pragma once

#include "common/json.h"
#include "supervisectl/options.h"

#include <stdint.h>

/* Everything that a command line can give, as an operand or as an option. */
enum param_id {
    PARAM_NONE,

    PARAM_NAME,
    PARAM_EVENT,
    PARAM_SIGNAL,
    PARAM_COUNT,
    PARAM_FILE,
    PARAM_COMMAND,

    PARAM_ROLLING,
    PARAM_KIND,
    PARAM_DRY_RUN,
    PARAM_ACTION,
    PARAM_SINCE,
    PARAM_NO_FOLLOW,
    PARAM_LINES,
    PARAM_FOLLOW,
    PARAM_TIMESTAMPS,
    PARAM_EPOCH,
    PARAM_TIMEOUT,
    PARAM_SOCKET_HEX,

    PARAM_SOCKET, /* from here on, for every command */
    PARAM_HOST,
    PARAM_JSON,
    PARAM_HELP,
    PARAM_VERSION,
    PARAM_END,
};

#define PARAM_BIT(id) ((uint32_t)1 << (id))
#define GLOBAL_PARAMS (PARAM_BIT(PARAM_END) - PARAM_BIT(PARAM_SOCKET))

struct param {
    const char *option; /* without its dashes; nullptr for an operand */
    char letter;        /* or 0 */
    const char *value;  /* what stands for it in help; nullptr for a switch */
    const char *help;   /* nullptr hides it */
    const char *key;    /* in the method's params; NULL if it is the client's own */
    /* Returns nullptr with the cause in `why`. */
    json_t *(*parse)(const char *text, struct buf *why);
    const char *choices; /* words between blanks: all that it takes, or for a signal the usual */
};

extern const struct param param_table[PARAM_END];

struct request {
    struct options options;
    const struct command *command; /* nullptr if none was named */
    uint32_t given;                /* the bits of its options */
    json_t *params;                /* for the method; of several names, the first */
    const char **operands;
    size_t operand_count;
    struct buf decoded_socket;
};

/* Returns 0, or -errno with the cause in `why`. Either way, request_free() must follow. With --help
 * or --version, it does not matter what is missing. */
int request_parse(struct request *request, int argc, char **argv, struct buf *why);

/* Reads only the options and the operands, passing over what is wrong: for a line that is still
 * being typed. Returns the option that lacks its value at the end, or PARAM_NONE. */
enum param_id request_skim(struct request *request, int argc, char **argv);

bool request_has(const struct request *request, enum param_id option);

void request_free(struct request *request);
