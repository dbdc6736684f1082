#include "supervisectl/options.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

/* ssh hands a host or user name on to the shell of a ProxyCommand, so it is not enough that the
 * word as a whole is no option. */
static bool is_host(const char *host)
{
    /* A percent sign begins an IPv6 zone, but in an ssh:// address it could spell anything. */
    if (!*host || (strchr(host, '%') && strchr(host, '/')))
        return false;
    for (const char *at = host; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("._-+@:/[]%", *at))
            return false;
        if (*at == '-' && (at == host || strchr("@/[", at[-1])))
            return false;
    }
    return true;
}

int options_add_host(struct options *options, const char *host, struct buf *why)
{
    if (!is_host(host))
        return buf_fail(why, -EINVAL,
                        "`%s` is not a host: give [USER@]HOST or ssh://[USER@]HOST:PORT, and "
                        "options for ssh in SUPERVISED_SSH",
                        host);
    for (size_t i = 0; i < options->host_count; i++)
        if (strcmp(options->hosts[i], host) == 0)
            return 0;

    const char **hosts = reallocarray(options->hosts, options->host_count + 1, sizeof *hosts);
    if (!hosts)
        return buf_fail(why, -ENOMEM, "out of memory");
    hosts[options->host_count++] = host;
    options->hosts = hosts;
    return 0;
}

void options_free(struct options *options)
{
    free(options->hosts);
    *options = (struct options){};
}
