/* proxy/upstream.h: connections to ClickHouse, and each loop's pool of idle HTTP ones. */
#ifndef PROXY_UPSTREAM_H
#define PROXY_UPSTREAM_H
#include "proxy/channel.h"
#include "proxy/network.h"

struct upstream_link {
    LIST_ENTRY(upstream_link) in_pool;
    struct channel channel;
    struct loop *loop;
    const struct endpoint *endpoint;
    const struct addresses *addresses;
    size_t address;
    bool connected;
    bool reused;
    double expires; /* Of the attempt to connect, or of its stay in the pool. */
};

/* A new connection, or with upstream_take an idle one if there is any. */
struct upstream_link *upstream_dial(struct loop *loop, const struct endpoint *endpoint,
                                    void (*on_ready)(void *owner), void *owner);
struct upstream_link *upstream_take(struct loop *loop, const struct upstream *upstream,
                                    void (*on_ready)(void *owner), void *owner);

/* IO_MOVED once it is connected. Call it on each event and tick until then. */
enum io upstream_connect(struct upstream_link *link, struct error *err);

/* keep_alive_seconds is how long the server said that it keeps an idle connection. */
void upstream_give_back(struct upstream_link *link, int keep_alive_seconds);
void upstream_close(struct upstream_link *link); /* Accepts NULL. */
/* The same, once the server has closed its side. Closing with unread input would reset the
 * connection, and the embedded server aborts when that happens between native queries. */
void upstream_close_gently(struct upstream_link *link);
void upstream_retire_idle(struct loop *loop);
#endif
