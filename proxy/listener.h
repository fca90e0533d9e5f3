/* proxy/listener.h: accepts connections and deals them to the loops in turn. */
#ifndef PROXY_LISTENER_H
#define PROXY_LISTENER_H
#include "proxy/address.h"
#include "proxy/channel.h"

/* Runs on the loop's thread and takes the socket. If there is a refusal, it only sends that to the
 * client. */
typedef void serve_fn(struct loop *loop, int fd, const union address *peer,
                      const struct error *refusal);

/* What each protocol does first and last with a client's socket. */
void client_open(struct channel *channel, struct loop *loop, int fd, void (*on_ready)(void *owner),
                 void *owner);
void client_close(struct channel *channel, struct loop *loop);

struct listener {
    int fd;
    serve_fn *serve;
    size_t dealt;
};

MUST_CHECK enum status listener_open(struct listener *listener, const char *address,
                                     serve_fn *serve, struct error *err);
/* Call when fd is readable. */
void listener_accept(struct listener *listener, struct proxy *proxy);
#endif
