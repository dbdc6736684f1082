/* The command line, and the choice between checking a file, running a tree and being init. */
#include "host/host.h"
#include "host/machine.h"
#include "log.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

static const char usage[] =
    "Usage: supervised [-c FILE] [-s SOCKET] [--check] [-- COMMAND ARG...]\n";

static const char help[] =
    "\n"
    "Runs a tree of programs, restarts them by policy and stops them in order.\n"
    "\n"
    "  -c, --config FILE    the tree to run (default: " HOST_DEFAULT_FILE ")\n"
    "  -s, --socket SOCKET  where supervisectl connects\n"
    "      --check          report every error in the file, and start nothing\n"
    "  -h, --help           show this text\n"
    "  -V, --version        show the version\n"
    "  -- COMMAND ARG...    run COMMAND last, on this terminal; pass signals on to it\n"
    "                       and exit with its code. No file is read without -c.\n"
    "\n"
    "Signals: TERM, INT and QUIT stop the tree, and a second INT kills it.\n"
    "HUP reloads the file. USR1 reopens log files.\n"
    "\n"
    "Exit codes: 0 stopped on request, 2 usage, 70 the root gave up,\n"
    "78 bad configuration, 1 anything else.\n"
    "\n"
    "Examples:\n"
    "  supervised -c app.ini                 run a tree\n"
    "  supervised -c app.ini --check         check it first\n"
    "  supervised -- nginx -g 'daemon off;'  be the init of one program\n"
    "  supervised -c db.ini -- make test     run a command while a tree is up\n"
    "\n"
    "See supervised(8), supervised.ini(5) and supervisectl(1).\n";

enum task { TASK_RUN, TASK_HELP, TASK_VERSION, TASK_REFUSE };

static bool set_path(const char **path, char option)
{
    if (*path || *optarg == '\0') {
        log_message("-%c %s", option, *path ? "is given twice" : "needs a path, not an empty word");
        return false;
    }
    *path = optarg;
    return true;
}

static enum task parse_arguments(int argc, char **argv, struct daemon_options *options)
{
    static const struct option long_options[] = {
        { "config", required_argument, nullptr, 'c' },
        { "socket", required_argument, nullptr, 's' },
        { "check", no_argument, nullptr, 'k' },
        { "help", no_argument, nullptr, 'h' },
        { "version", no_argument, nullptr, 'V' },
        {},
    };
    struct config_source *source = &options->source;
    int end_of_options = optind;
    int option;

    while ((option = getopt_long(argc, argv, "+c:s:hV", long_options, nullptr)) != -1) {
        switch (option) {
        case 'c':
        case 's':
            if (!set_path(option == 'c' ? &source->file : &options->socket, (char)option))
                return TASK_REFUSE;
            break;
        case 'k':
            source->check_programs = true;
            break;
        case 'h':
            return TASK_HELP;
        case 'V':
            return TASK_VERSION;
        default:
            return TASK_REFUSE;
        }
        end_of_options = optind;
    }

    bool has_dashes = optind > end_of_options;
    if (optind < argc && !has_dashes) {
        log_message("unexpected `%s`: a file follows -c, and a command follows --", argv[optind]);
        return TASK_REFUSE;
    }
    if (optind < argc) {
        source->command = (const char *const *)argv + optind;
    } else if (!source->file) {
        /* With -c, a bare -- is an image's entry point that was given no command. */
        if (has_dashes) {
            log_message("a command must follow --");
            return TASK_REFUSE;
        }
        source->file = HOST_DEFAULT_FILE;
    }
    return TASK_RUN;
}

static int finish_printing(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    log_message("cannot write to stdout: %m");
    return EXIT_FAILURE;
}

static int check(const struct config_source *source)
{
    AUTO_BUF struct buf report = {};
    struct config config;
    int error = config_load(source, &config, &report);

    log_lines(buf_str(&report));
    if (error)
        return EXIT_BAD_CONFIG;
    config_free(&config);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct daemon_options options = {};

    if (machine_is_ours())
        machine_run(argc, argv);

    switch (parse_arguments(argc, argv, &options)) {
    case TASK_HELP:
        printf("%s%s", usage, help);
        return finish_printing();
    case TASK_VERSION:
        puts("supervised " VERSION);
        return finish_printing();
    case TASK_REFUSE:
        fprintf(stderr, "%sTry `supervised --help`.\n", usage);
        return EXIT_USAGE;
    case TASK_RUN:
        break;
    }
    if (options.source.check_programs)
        return check(&options.source);

    struct host host = {};
    return host_run(&host, &options);
}
