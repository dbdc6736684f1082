/* An address in the form that bind() and connect() take. */
#pragma once

#include "spec/spec.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

struct endpoint {
    socklen_t size;
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
        struct sockaddr_un local;
    };
};

/* Returns 0, or -ENAMETOOLONG for a path that no socket can have. */
int endpoint_of(const struct address *address, struct endpoint *out);
