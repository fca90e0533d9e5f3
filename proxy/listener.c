#include "proxy/listener.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "proxy/network.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define ACCEPTS_PER_CALL 256
#define REFUSALS_AT_ONCE 500

struct arrival {
    struct loop *loop;
    serve_fn *serve;
    int fd;
    union address peer;
};

enum status listener_open(struct listener *listener, const char *address, serve_fn *serve,
                          struct error *err)
{
    struct addresses resolved;
    TRY(address_resolve(address, NULL, &resolved, err));
    const union address *own = &resolved.items[0];
    int fd = socket(own->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    *listener = (struct listener){.fd = fd, .serve = serve};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, &own->any, address_size(own)) != 0 || listen(fd, SOMAXCONN) != 0)
        return error_set(err, CH_NETWORK_ERROR, "Cannot listen on %s: %s", address,
                         strerror(errno));
    socket_tune(fd); /* Accepted sockets inherit it. */
    return ST_OK;
}

static void on_arrival(void *argument)
{
    struct arrival *arrival = argument;
    struct proxy *proxy = arrival->loop->proxy;
    int64_t most = proxy->settings->max_connections, others = atomic_load(&proxy->connections);
    struct error refusal;
    if (others >= most)
        error_fill(&refusal, CH_TOO_MANY_SIMULTANEOUS_QUERIES,
                   "chgate has max_connections = %lld clients already", (long long)most);
    if (others >= most + REFUSALS_AT_ONCE)
        close(arrival->fd);
    else
        arrival->serve(arrival->loop, arrival->fd, &arrival->peer,
                       others >= most ? &refusal : NULL);
    free(arrival);
}

void client_open(struct channel *channel, struct loop *loop, int fd, void (*on_ready)(void *owner),
                 void *owner)
{
    SSL_CTX *context = atomic_load(&loop->proxy->network)->listener_tls;
    atomic_fetch_add(&loop->proxy->connections, 1);
    channel_open(channel, loop, fd, on_ready, owner);
    if (!context)
        return;
    channel_secure(channel, SSL_new(context));
    SSL_set_accept_state(channel->tls);
}

void client_close(struct channel *channel, struct loop *loop)
{
    atomic_fetch_sub(&loop->proxy->connections, 1);
    channel_close(channel);
}

void listener_accept(struct listener *listener, struct proxy *proxy)
{
    for (int i = 0; i < ACCEPTS_PER_CALL; i++) {
        struct arrival arrival = {
            &proxy->loops[listener->dealt % proxy->loop_count], listener->serve, -1, {{0}}};
        socklen_t size = sizeof arrival.peer;
        arrival.fd = accept4(listener->fd, &arrival.peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (arrival.fd < 0 && (errno == EMFILE || errno == ENFILE)) {
            log_error("accept", "%s", strerror(errno));
            clock_sleep(0.2); /* The socket stays readable, and this thread would spin. */
        }
        if (arrival.fd < 0)
            return;
        listener->dealt++;
        loop_post(arrival.loop, on_arrival,
                  memcpy(memory_alloc(sizeof arrival), &arrival, sizeof arrival));
    }
}
