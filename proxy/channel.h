/* proxy/channel.h: a non-blocking socket on a loop. It is registered once, edge-triggered, and
 * remembers whether it can be read or written, so that relaying costs no system call but the
 * reads and writes themselves. */
#ifndef PROXY_CHANNEL_H
#define PROXY_CHANNEL_H
#include "proxy/loop.h"

enum io {
    IO_MOVED,
    IO_BLOCKED, /* on_ready is called when that changes. */
    IO_END,     /* The peer sends no more. */
    IO_BROKEN,
};

/* Zeroed, it is closed. */
struct channel {
    struct event *event;
    struct ssl_st *tls; /* NULL for a plain socket. */
    int fd;
    bool readable;
    bool writable;
    bool yielded;
    bool hung_up; /* The peer has closed its side; there may be bytes left to read. */
    void (*on_ready)(void *owner);
    void *owner;
};

/* Takes the socket. The channel must not move afterwards. */
void channel_open(struct channel *channel, struct loop *loop, int fd, void (*on_ready)(void *owner),
                  void *owner);
/* Takes tls, which is set to accept or to connect. Reads and writes then do the handshake. */
void channel_secure(struct channel *channel, struct ssl_st *tls);
enum io channel_handshake(struct channel *channel);
void channel_close(struct channel *channel); /* Safe to repeat. */
void channel_reset(struct channel *channel); /* Closes so that the peer sees an error. */
void channel_end_writing(struct channel *channel);
/* Has on_ready called again once the loop has served the others. */
void channel_yield(struct channel *channel);

static inline bool channel_is_open(const struct channel *channel)
{
    return channel->event != NULL;
}

/* Appends to the buffer, which grows to a limit while the peer keeps filling it. */
enum io channel_read(struct channel *channel, struct buffer *buffer);
enum io channel_write(struct channel *channel, struct span first, struct span second,
                      size_t *written);

/* Bytes on their way from one channel to another. `prefix` goes out first, then input[sent, ready).
 * What lies past `ready` has not been understood yet. */
struct flow {
    struct buffer prefix;
    struct buffer input;
    size_t sent;
    size_t ready;
};

static inline bool flow_has_output(const struct flow *flow)
{
    return flow->prefix.size || flow->sent < flow->ready;
}

static inline struct span flow_unparsed(const struct flow *flow)
{
    return (struct span){flow->input.data + flow->ready, flow->input.size - flow->ready};
}

enum io flow_fill(struct flow *flow, struct channel *from);
enum io flow_flush(struct flow *flow, struct channel *to);
void flow_skip(struct flow *flow, size_t size); /* Drops input[sent, ready + size). */
void flow_cut(struct flow *flow, size_t size);  /* Drops only input[ready, ready + size). */
void flow_release_idle(struct flow *flow);      /* Frees the buffers that hold nothing. */
void flow_free(struct flow *flow);
/* For a flow that lives for one request: it starts and ends with the loop's spare buffers. */
void flow_borrow(struct flow *flow, struct loop *loop);
void flow_give_back(struct flow *flow, struct loop *loop);
#endif
