#include "proxy/upstream.h"

#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define CONNECT_SECONDS 10
#define PARTING_SECONDS 10
/* The pool drops a connection before the server does, because a request sent just as the server
 * closes could not be retried. The loop's clock may lag a second at either end. */
#define RETIRE_EARLY_SECONDS 2

/* Returns errno, or 0 if an attempt is under way. */
static int start_attempt(struct upstream_link *link, void (*on_ready)(void *), void *owner)
{
    const union address *address = &link->addresses->items[link->address];
    link->channel.on_ready = on_ready;
    link->channel.owner = owner;
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    socket_tune(fd);
    if (connect(fd, &address->any, address_size(address)) != 0 && errno != EINPROGRESS) {
        int failure = errno;
        close(fd);
        return failure;
    }
    channel_open(&link->channel, link->loop, fd, on_ready, owner);
    link->expires = link->loop->now + CONNECT_SECONDS;
    return 0;
}

struct upstream_link *upstream_dial(struct loop *loop, const struct endpoint *endpoint,
                                    void (*on_ready)(void *owner), void *owner)
{
    struct upstream_link *link = memory_alloc(sizeof *link);
    *link = (struct upstream_link){.channel = {.on_ready = on_ready, .owner = owner},
                                   .loop = loop,
                                   .endpoint = endpoint,
                                   .addresses = atomic_load(&endpoint->addresses)};
    return link;
}

static enum io reach(struct upstream_link *link, const char **problem)
{
    struct channel *channel = &link->channel;
    void (*on_ready)(void *) = channel->on_ready;
    void *owner = channel->owner;
    *problem = "its name does not resolve";
    while (link->address < link->addresses->count) {
        int failure = ETIMEDOUT;
        if (!channel_is_open(channel))
            failure = start_attempt(link, on_ready, owner);
        else if (channel->writable)
            getsockopt(channel->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
        else if (link->loop->now < link->expires)
            return IO_BLOCKED;
        if (!failure)
            return channel->writable ? IO_MOVED : IO_BLOCKED;
        *problem = strerror(failure);
        channel_close(channel);
        link->address++;
    }
    return IO_BROKEN;
}

static enum io handshake(struct upstream_link *link, const char **problem)
{
    if (!link->channel.tls)
        channel_secure(&link->channel, tls_new_client(link->endpoint->tls, link->endpoint->host));
    enum io io = channel_handshake(&link->channel);
    long verdict = SSL_get_verify_result(link->channel.tls);
    *problem =
        verdict == X509_V_OK ? "the TLS handshake failed" : X509_verify_cert_error_string(verdict);
    return io == IO_END || (io == IO_BLOCKED && link->loop->now >= link->expires) ? IO_BROKEN : io;
}

enum io upstream_connect(struct upstream_link *link, struct error *err)
{
    const char *problem = "";
    enum io io = link->channel.tls ? IO_MOVED : reach(link, &problem);
    if (io == IO_MOVED && link->endpoint->tls)
        io = handshake(link, &problem);
    link->connected = io == IO_MOVED;
    if (io == IO_BROKEN) {
        counter(&link->loop->counters, COUNTER_UPSTREAM_ERRORS);
        error_fill(err, CH_NETWORK_ERROR, "chgate cannot reach ClickHouse at %s: %s",
                   link->endpoint->name, problem);
    }
    return io;
}

void upstream_close(struct upstream_link *link)
{
    if (link)
        channel_close(&link->channel);
    free(link);
}

static void evict(struct upstream_link *link)
{
    LIST_REMOVE(link, in_pool);
    upstream_close(link);
}

/* Any event on an idle connection means that the server has closed it. */
static void on_idle_event(void *owner)
{
    struct upstream_link *link = owner;
    link->loop->scratch.size = 0;
    if (link->channel.readable && channel_read(&link->channel, &link->loop->scratch) != IO_BLOCKED)
        evict(link);
}

struct upstream_link *upstream_take(struct loop *loop, const struct upstream *upstream,
                                    void (*on_ready)(void *owner), void *owner)
{
    struct upstream_link *link = LIST_FIRST(&loop->idle_links);
    while (link && link->endpoint != &upstream->http)
        link = LIST_NEXT(link, in_pool);
    if (!link)
        return upstream_dial(loop, &upstream->http, on_ready, owner);
    LIST_REMOVE(link, in_pool);
    link->reused = true;
    link->channel.on_ready = on_ready;
    link->channel.owner = owner;
    return link;
}

void upstream_give_back(struct upstream_link *link, int keep_alive_seconds)
{
    if (keep_alive_seconds <= RETIRE_EARLY_SECONDS) {
        upstream_close(link);
        return;
    }
    link->expires = link->loop->now + keep_alive_seconds - RETIRE_EARLY_SECONDS;
    link->channel.on_ready = on_idle_event;
    link->channel.owner = link;
    LIST_INSERT_HEAD(&link->loop->idle_links, link, in_pool);
    on_idle_event(link);
}

static void on_parting_event(void *owner)
{
    struct upstream_link *link = owner;
    link->loop->scratch.size = 0;
    enum io io = channel_read(&link->channel, &link->loop->scratch);
    if (io == IO_MOVED)
        channel_yield(&link->channel);
    else if (io != IO_BLOCKED)
        evict(link);
}

void upstream_close_gently(struct upstream_link *link)
{
    if (!link || !link->connected) {
        upstream_close(link);
        return;
    }
    channel_end_writing(&link->channel);
    link->endpoint = NULL; /* So that nobody takes it from the pool. */
    link->expires = link->loop->now + PARTING_SECONDS;
    link->channel.on_ready = on_parting_event;
    link->channel.owner = link;
    LIST_INSERT_HEAD(&link->loop->idle_links, link, in_pool);
    on_parting_event(link);
}

void upstream_retire_idle(struct loop *loop)
{
    for (struct upstream_link *link = LIST_FIRST(&loop->idle_links), *next; link; link = next) {
        next = LIST_NEXT(link, in_pool);
        if (loop->now >= link->expires || loop->phase != LOOP_SERVING)
            evict(link);
    }
}
