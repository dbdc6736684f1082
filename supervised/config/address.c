#include "config/address.h"

#include "common/value.h"
#include "config/files.h"
#include "spec/build.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <string.h>

enum { LONGEST_SOCKET_PATH = 107 };

const char *address_after(const char *text, const char *word)
{
    size_t size = strlen(word);

    if (strncasecmp(text, word, size) != 0)
        return nullptr;
    text += size;
    if (strncmp(text, "://", 3) == 0)
        return text + 3;
    if (*text && *text != ':' && !isblank((unsigned char)*text))
        return nullptr;
    return file_skip_blanks(text + (*text == ':'));
}

static int parse_host(const char *text, size_t size, struct address *address, struct buf *why)
{
    char host[INET6_ADDRSTRLEN] = "";
    bool bracketed = size >= 2 && text[0] == '[' && text[size - 1] == ']';

    if (size < sizeof(host))
        memcpy(host, text + bracketed, bracketed ? size - 2 : size);
    address->family = bracketed ? AF_INET6 : AF_INET;
    address->localhost = value_is(host, "localhost");
    if (inet_pton(address->family, address->localhost ? "127.0.0.1" : host, address->ip) == 1)
        return 0;
    if (!bracketed && strchr(host, ':'))
        return buf_fail(why, -EINVAL, "an IPv6 address goes in brackets, as in [::1]:80");
    return buf_fail(why, -EINVAL,
                    "the host must be a numeric address or `localhost`, as names are not looked "
                    "up; a `command` probe can use one");
}

/* Reads HOST:PORT. `host` stands in where there is none, and so does `port` unless it is 0. */
static int parse_endpoint(const char *text, size_t size, const char *host, uint16_t port,
                          struct address *address, struct buf *why)
{
    const char *digits = text + size;

    while (digits > text && isdigit((unsigned char)digits[-1]))
        digits--;
    bool has_port = digits < text + size && (digits == text || digits[-1] == ':');
    size_t host_size = !has_port ? size : digits == text ? 0 : (size_t)(digits - text - 1);
    unsigned long number = has_port ? strtoul(digits, nullptr, 10) : port;

    if (size == 0 || number == 0 || number > UINT16_MAX)
        return buf_fail(why, -EINVAL, "expected ADDRESS:PORT, with a port from 1 to 65535");
    address->port = (uint16_t)number;
    if (host_size == 0 || (host_size == 1 && *text == '*'))
        return parse_host(host, strlen(host), address, why);
    return parse_host(text, host_size, address, why);
}

static void add_endpoint(struct buf *out, const struct address *address)
{
    char host[INET6_ADDRSTRLEN];

    inet_ntop(address->family, address->ip, host, sizeof(host));
    buf_printf(out, address->family == AF_INET6 ? "%s [%s]:%u" : "%s %s:%u",
               address->type == SOCK_DGRAM ? "udp" : "tcp", host, address->port);
}

/* Fills in all but the strings, and adds the canonical text. */
static int parse_socket(const char *text, const char *folder, const char *host,
                        struct address *address, struct buf *canonical, struct buf *why)
{
    const char *path = *text == '/' ? text : address_after(text, "unix");
    const char *udp = address_after(text, "udp");
    const char *tcp = address_after(text, "tcp");
    const char *endpoint = udp ? udp : tcp ? tcp : text;

    address->type = udp ? SOCK_DGRAM : SOCK_STREAM;
    if (path && (!*path || *path == '@'))
        return buf_fail(why, -EINVAL, "expected the path of a socket in the file system");
    if (path) {
        address->family = AF_UNIX;
        buf_puts(canonical, "unix ");
        path_resolve(canonical, folder, path);
        if (canonical->len - strlen("unix ") > LONGEST_SOCKET_PATH)
            return buf_fail(why, -ENAMETOOLONG, "a socket's whole path may have at most %d bytes",
                            LONGEST_SOCKET_PATH);
        return 0;
    }
    if (endpoint == text && strpbrk(text, " \t/"))
        return buf_fail(why, -EINVAL, "expected tcp ADDRESS:PORT, udp ADDRESS:PORT or unix PATH");

    int error = parse_endpoint(endpoint, strlen(endpoint), host, 0, address, why);
    if (!error)
        add_endpoint(canonical, address);
    return error;
}

static void set_text(struct address *address, const char *text)
{
    address->text = text;
    if (address->family == AF_UNIX)
        address->path = text + strlen("unix ");
}

int address_parse_listen(const char *text, const char *folder, struct piece **pieces,
                         const struct address **out, struct buf *why)
{
    AUTO_BUF struct buf canonical = {};
    struct address parsed = {};
    int error = parse_socket(text, folder, "0.0.0.0", &parsed, &canonical, why);

    if (error)
        return error;
    struct address *address = piece_new(pieces, sizeof(*address) + canonical.len + 1);
    if (!address || canonical.failed)
        return buf_fail(why, -ENOMEM, "out of memory");
    *address = parsed;
    set_text(address, memcpy(address + 1, buf_str(&canonical), canonical.len));
    *out = address;
    return 0;
}

/* Adds the canonical address, the Host header and the path, with a NUL between them. */
static int parse_url(const char *url, struct address *address, struct buf *strings, struct buf *why)
{
    if (strncasecmp(url, "http://", 7) == 0)
        url += 7;

    size_t host_size = strcspn(url, "/?#");
    const char *path = url + host_size;
    if (host_size && path[-1] == ':' && strncmp(path, "//", 2) == 0)
        return buf_fail(why, -EINVAL, "only http:// is spoken; use a `command` probe, with curl");
    if (memchr(url, '@', host_size))
        return buf_fail(why, -EINVAL, "a URL cannot hold a password; use a `command` probe");

    int error = parse_endpoint(url, host_size, "localhost", 80, address, why);
    if (error)
        return error;
    address->type = SOCK_STREAM;
    add_endpoint(strings, address);
    buf_putc(strings, '\0');
    if (address->localhost && !isalpha((unsigned char)*url))
        buf_printf(strings, "localhost:%u", address->port);
    else
        buf_add(strings, url, host_size);
    buf_putc(strings, '\0');
    buf_putc(strings, '/');
    for (path += *path == '/'; *path && *path != '#'; path++) {
        if (isgraph((unsigned char)*path))
            buf_putc(strings, *path);
        else
            buf_printf(strings, "%%%02X", (unsigned char)*path);
    }
    return 0;
}

int address_parse_probe(const char *text, const char *folder, struct probe_target **out,
                        struct buf *why)
{
    AUTO_BUF struct buf strings = {};
    struct address address = {};
    const char *url = address_after(text, "http");
    int error = url ? parse_url(url, &address, &strings, why)
                    : parse_socket(text, folder, "localhost", &address, &strings, why);

    if (error)
        return error;
    struct probe_target *target =
        strings.failed ? nullptr : malloc(sizeof(*target) + strings.len + 1);
    if (!target)
        return buf_fail(why, -ENOMEM, "out of memory");
    *target = (struct probe_target){ .address = address };
    set_text(&target->address, memcpy(target + 1, buf_str(&strings), strings.len + 1));
    if (url) {
        target->host = strchr(target->address.text, '\0') + 1;
        target->path = strchr(target->host, '\0') + 1;
    }
    *out = target;
    return 0;
}
