/* proxy/listener.h: accepts connections and deals them to the loops in turn. */
#ifndef PROXY_LISTENER_H
#define PROXY_LISTENER_H
#include "proxy/address.h"
#include "proxy/loop.h"

/* Runs on the loop's thread, and takes the socket. */
typedef void serve_fn(struct loop *loop, int fd, const union address *peer);

struct listener {
    int fd;
    serve_fn *serve;
    size_t dealt;
};

MUST_CHECK enum status listener_open(struct listener *listener, const char *address,
                                     serve_fn *serve, struct error *err);
/* Call when fd is readable. */
void listener_accept(struct listener *listener, struct loop *loops, size_t loop_count);
#endif
