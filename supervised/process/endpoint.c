#include "process/endpoint.h"

#include <errno.h>
#include <string.h>

int endpoint_of(const struct address *address, struct endpoint *out)
{
    struct endpoint endpoint;

    memset(&endpoint, 0, sizeof(endpoint));
    endpoint.any.sa_family = address->family;
    if (address->family == AF_INET) {
        endpoint.size = sizeof(endpoint.ipv4);
        endpoint.ipv4.sin_port = htons(address->port);
        memcpy(&endpoint.ipv4.sin_addr, address->ip, sizeof(endpoint.ipv4.sin_addr));
    } else if (address->family == AF_INET6) {
        endpoint.size = sizeof(endpoint.ipv6);
        endpoint.ipv6.sin6_port = htons(address->port);
        memcpy(&endpoint.ipv6.sin6_addr, address->ip, sizeof(endpoint.ipv6.sin6_addr));
    } else {
        size_t size = strlen(address->path) + 1;
        if (size > sizeof(endpoint.local.sun_path))
            return -ENAMETOOLONG;
        endpoint.size = sizeof(endpoint.local);
        memcpy(endpoint.local.sun_path, address->path, size);
    }
    *out = endpoint;
    return 0;
}
