#include "proxy/address.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>

enum status address_resolve(const char *text, const char *default_port, struct addresses *addresses,
                            struct error *err)
{
    struct host_port parsed;
    if (!host_port_parse(text, &parsed) || (parsed.port < 0 && !default_port))
        return error_set(err, CH_BAD_ARGUMENTS, "'%s' is not HOST:PORT", text);
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)parsed.host.size, parsed.host.data);
    const char *port = parsed.port < 0 ? default_port : strrchr(text, ':') + 1;

    struct addrinfo *found;
    int failure = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return error_transient(err, CH_NETWORK_ERROR, "Cannot resolve '%s': %s", host,
                               gai_strerror(failure));
    addresses->count = 0;
    for (struct addrinfo *at = found; at && addresses->count < MAX_ADDRESSES; at = at->ai_next)
        memcpy(&addresses->items[addresses->count++], at->ai_addr, at->ai_addrlen);
    freeaddrinfo(found);
    return ST_OK;
}

socklen_t address_size(const union address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

bool address_is_loopback(const union address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(v6) ||
           (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

void address_host(const union address *address, char text[INET6_ADDRSTRLEN])
{
    if (address->any.sa_family == AF_INET)
        inet_ntop(AF_INET, &address->v4.sin_addr, text, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, &address->v6.sin6_addr, text, INET6_ADDRSTRLEN);
}

void socket_tune(int fd)
{
    const int on = 1, probe_seconds = 30;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &probe_seconds, sizeof probe_seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &probe_seconds, sizeof probe_seconds);
}
