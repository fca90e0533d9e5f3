/* proxy/address.h: socket addresses. */
#ifndef PROXY_ADDRESS_H
#define PROXY_ADDRESS_H
#include "base/base.h"

#include <netinet/in.h>

#define MAX_ADDRESSES 8

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct addresses {
    union address items[MAX_ADDRESSES];
    size_t count;
};

/* "host:port" or "[v6]:port". Blocks on DNS. default_port may be NULL. */
MUST_CHECK enum status address_resolve(const char *text, const char *default_port,
                                       struct addresses *addresses, struct error *err);
socklen_t address_size(const union address *address);
bool address_is_loopback(const union address *address);
void address_host(const union address *address, char text[INET6_ADDRSTRLEN]);

/* No delay for small writes, and probes that notice a peer that has vanished. */
void socket_tune(int fd);
#endif
