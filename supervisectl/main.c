#include "common/clock.h"
#include "common/closed_streams.h"
#include "supervisectl/commands.h"
#include "supervisectl/view.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static int report_usage(const struct command *command, const char *cause)
{
    AUTO_BUF struct buf synopsis = {};

    view_complain(nullptr, "%s", cause);
    if (command) {
        help_add_synopsis(&synopsis, command);
        fprintf(stderr, "Usage: supervisectl %s\n", buf_str(&synopsis));
    } else {
        fputs("`supervisectl --help` lists the commands and options.\n", stderr);
    }
    return EXIT_USAGE;
}

static int print_version(void)
{
    AUTO_BUF struct buf out = {};

    buf_puts(&out, "supervisectl " VERSION "\n");
    return view_print(&out) ? EXIT_OK : EXIT_REFUSED;
}

int main(int argc, char **argv)
{
    __attribute__((cleanup(request_free))) struct request request = {};
    AUTO_BUF struct buf why = {};

    closed_streams_fill(O_RDONLY); /* so that a write still fails */
    /* Left alone, jansson would open /dev/urandom. Every key that it hashes is the daemon's. */
    json_object_seed((size_t)clock_monotonic());

    if (request_parse(&request, argc, argv, &why) < 0)
        return report_usage(request.command, buf_str(&why));
    if (request_has(&request, PARAM_HELP))
        return help_print(request.command);
    if (request_has(&request, PARAM_VERSION))
        return print_version();
    return request.command->run(&request);
}
