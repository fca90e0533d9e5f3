/* proxy/network.h: the upstreams and certificates in force, and which upstream is in use.
 *
 * All requests go to one server, so that a client reads what it wrote. When that fails, the next
 * healthy one takes over, and keeps the traffic after the first is back. Safe from any thread. */
#ifndef PROXY_NETWORK_H
#define PROXY_NETWORK_H
#include "proxy/address.h"
#include "proxy/tls.h"

struct endpoint {
    const char *name; /* host:port */
    const char *host;
    const char *default_port;
    SSL_CTX *tls; /* NULL for a plain one. */
    const struct addresses *_Atomic addresses;
};

struct upstream {
    const char *url;
    struct endpoint http;
    struct endpoint native; /* Its name is NULL if there is none. */
    atomic_bool healthy;
};

struct network {
    struct {
        struct upstream *items;
        size_t count;
    } upstreams;
    struct strings urls;
    struct upstream *_Atomic current;
    struct affinity *sessions;
    SSL_CTX *listener_tls; /* NULL for plain listeners. */
    struct upstream_trust trust;
};

/* previous, which may be NULL, supplies the upstream in use, their health and the sessions. */
MUST_CHECK enum status network_open(struct arena *arena, const struct settings *settings,
                                    const struct network *previous, struct network **out,
                                    struct error *err);

struct upstream *network_current(struct network *network);
/* Marks it unhealthy, and returns the one in use now, or NULL if none is healthy. */
struct upstream *network_fail_over(struct network *network, struct upstream *failed);
/* The server that has this session, healthy or not, until the session would have expired there. */
struct upstream *network_for_session(struct network *network, struct span session_id,
                                     double timeout_seconds);

/* Blocks on DNS. Keeps the old addresses if it fails. */
void endpoint_resolve(struct arena *arena, struct endpoint *endpoint);
#endif
