/* The one table of commands, which parsing, help and completion all read. */
#pragma once

#include "supervisectl/request.h"

enum { MOST_OPERANDS = 2 };

enum command_trait {
    TAKES_NAMES = 1 << 0,    /* any number of them */
    TAKES_SPEC = 1 << 1,     /* --KEY VALUE for the file's keys, and a program after -- */
    TAKES_OWN_NAME = 1 << 2, /* inside a child, NAME and --epoch default to its own */
    REFUSES_HOSTS = 1 << 3,  /* -H means nothing to it */
    REFUSES_JSON = 1 << 4,   /* its output has a format of its own */
};

struct command {
    const char *name;
    const char *heading; /* of the part of the help that it opens, or nullptr */
    int (*run)(const struct request *request); /* returns the exit code */
    enum param_id operands[MOST_OPERANDS];
    size_t required;  /* of the operands */
    uint32_t options; /* PARAM_BIT()s */
    unsigned traits;
    const char *summary;
    const char *details;  /* whole lines */
    const char *examples; /* whole lines, without the program's name */
};

/* Ends with a row that has no name. */
extern const struct command commands[];

/* nullptr, with a hint in `why`, if there is none. */
const struct command *command_find(const char *name, struct buf *why);

/* status.c */
int status_run(const struct request *request);
int health_run(const struct request *request);
int metrics_run(const struct request *request);

/* verbs.c */
int start_run(const struct request *request);
int in_turn_run(const struct request *request);
int scale_run(const struct request *request);
int reload_run(const struct request *request);
int start_child_run(const struct request *request);

/* calls.c */
int call_run(const struct request *request);
int verdict_run(const struct request *request);
int query_run(const struct request *request);
int await_run(const struct request *request);
int stop_child_run(const struct request *request);

/* streams.c */
int events_run(const struct request *request);
int logs_run(const struct request *request);
int observe_run(const struct request *request);
int activity_run(const struct request *request);

/* proxy.c */
int proxy_run(const struct request *request);

/* help.c */
int help_run(const struct request *request);

/* Prints the help for a command, or for nullptr the overview. Returns the exit code. */
int help_print(const struct command *command);

/* Adds the command's name, operands and options on one line. */
void help_add_synopsis(struct buf *out, const struct command *command);

/* complete.c */
int complete_run(const struct request *request);
