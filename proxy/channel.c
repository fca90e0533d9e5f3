#include "proxy/channel.h"

#include <errno.h>
#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

#define FIRST_READ_SIZE (8 * KIB)
#define LARGEST_READ_SIZE (128 * KIB)

static void on_event(int fd, short events, void *context)
{
    (void)fd;
    struct channel *channel = context;
    if (channel->yielded) { /* A timer that fires takes the whole event off the loop. */
        event_remove_timer(channel->event);
        event_add(channel->event, NULL);
    }
    channel->yielded = false;
    channel->hung_up |= (events & EV_CLOSED) != 0;
    channel->readable |= (events & (EV_READ | EV_CLOSED)) != 0;
    channel->writable |= (events & EV_WRITE) != 0;
    channel->on_ready(channel->owner);
}

void channel_open(struct channel *channel, struct loop *loop, int fd, void (*on_ready)(void *owner),
                  void *owner)
{
    *channel = (struct channel){.fd = fd, .on_ready = on_ready, .owner = owner};
    channel->event = event_new(loop->base, fd, EV_READ | EV_WRITE | EV_CLOSED | EV_ET | EV_PERSIST,
                               on_event, channel);
    event_add(channel->event, NULL);
}

void channel_close(struct channel *channel)
{
    if (!channel_is_open(channel))
        return;
    event_free(channel->event);
    close(channel->fd);
    *channel = (struct channel){0};
}

void channel_reset(struct channel *channel)
{
    if (channel_is_open(channel))
        setsockopt(channel->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    channel_close(channel);
}

void channel_end_writing(struct channel *channel)
{
    shutdown(channel->fd, SHUT_WR);
}

void channel_yield(struct channel *channel)
{
    /* A timer fires after the next poll; event_active would run before it. */
    event_add(channel->event, &(struct timeval){0});
    channel->yielded = true;
}

enum io channel_read(struct channel *channel, struct buffer *buffer)
{
    if (!channel->readable)
        return IO_BLOCKED;
    char *space = buffer_reserve(buffer, buffer->capacity ? KIB : FIRST_READ_SIZE);
    size_t room = buffer->capacity - buffer->size;
    ssize_t got = recv(channel->fd, space, room, 0);
    if (got == 0)
        return IO_END;
    if (got < 0) {
        channel->readable = errno != EAGAIN;
        return errno == EAGAIN ? IO_BLOCKED : IO_BROKEN;
    }
    buffer->size += (size_t)got;
    if ((size_t)got < room) /* A short read has emptied the socket: no need to ask again. */
        channel->readable = channel->hung_up;
    else if (buffer->capacity < LARGEST_READ_SIZE)
        buffer_grow(buffer, 0);
    return IO_MOVED;
}

enum io channel_write(struct channel *channel, struct span first, struct span second,
                      size_t *written)
{
    *written = 0;
    if (!channel->writable)
        return IO_BLOCKED;
    struct iovec parts[] = {{(void *)first.data, first.size}, {(void *)second.data, second.size}};
    struct iovec *only = &parts[first.size ? 0 : 1];
    ssize_t put = first.size && second.size
                      ? sendmsg(channel->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                                MSG_NOSIGNAL)
                      : send(channel->fd, only->iov_base, only->iov_len, MSG_NOSIGNAL);
    if (put < 0 && errno != EAGAIN)
        return IO_BROKEN;
    *written = put < 0 ? 0 : (size_t)put;
    channel->writable = *written == first.size + second.size;
    return put < 0 ? IO_BLOCKED : IO_MOVED;
}

enum io flow_fill(struct flow *flow, struct channel *from)
{
    if (from->readable && flow->sent && flow->sent == flow->ready) {
        buffer_drop_front(&flow->input, flow->sent);
        flow->sent = flow->ready = 0;
    }
    return channel_read(from, &flow->input);
}

enum io flow_flush(struct flow *flow, struct channel *to)
{
    struct span body = {buffer_span(&flow->input).data + flow->sent, flow->ready - flow->sent};
    if (flow->prefix.size && body.size <= 2 * KIB) { /* A copy is cheaper than a vectored write. */
        buffer_append(&flow->prefix, body.data, body.size);
        flow->sent = flow->ready;
        body.size = 0;
    }
    size_t written;
    enum io io = channel_write(to, buffer_span(&flow->prefix), body, &written);
    size_t of_prefix = written < flow->prefix.size ? written : flow->prefix.size;
    buffer_drop_front(&flow->prefix, of_prefix);
    flow->sent += written - of_prefix;
    return io;
}

void flow_skip(struct flow *flow, size_t size)
{
    flow->ready += size;
    flow->sent = flow->ready;
}

void flow_cut(struct flow *flow, size_t size)
{
    buffer_append(&flow->prefix, buffer_span(&flow->input).data + flow->sent,
                  flow->ready - flow->sent);
    flow_skip(flow, size);
}

void flow_rest(struct flow *flow)
{
    if (!flow->prefix.size)
        buffer_free(&flow->prefix);
    if (flow->sent < flow->input.size)
        return;
    buffer_free(&flow->input);
    flow->sent = flow->ready = 0;
}

void flow_free(struct flow *flow)
{
    buffer_free(&flow->prefix);
    buffer_free(&flow->input);
    *flow = (struct flow){0};
}
