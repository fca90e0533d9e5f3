#include "proxy/channel.h"

#include <errno.h>
#include <event2/event.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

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
    if (channel->tls) /* A read may be waiting to write, and a write to read. */
        channel->readable = channel->writable = true;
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

void channel_secure(struct channel *channel, SSL *tls)
{
    channel->tls = tls;
    SSL_set_fd(tls, channel->fd);
}

/* may_go_on is the readiness flag to clear if the call would block. */
static enum io tls_outcome(struct channel *channel, int result, bool *may_go_on)
{
    if (result == 1)
        return IO_MOVED;
    int reason = SSL_get_error(channel->tls, result);
    ERR_clear_error();
    if (reason != SSL_ERROR_WANT_READ && reason != SSL_ERROR_WANT_WRITE)
        return reason == SSL_ERROR_ZERO_RETURN ? IO_END : IO_BROKEN;
    *may_go_on = false;
    return IO_BLOCKED;
}

enum io channel_handshake(struct channel *channel)
{
    return tls_outcome(channel, SSL_do_handshake(channel->tls), &channel->readable);
}

/* A record at a time, until the room is used or none is left. A failure shows again next time. */
static enum io read_tls(struct channel *channel, char *space, size_t room, size_t *got)
{
    enum io io = IO_MOVED;
    for (size_t part; io == IO_MOVED && *got < room; *got += io == IO_MOVED ? part : 0)
        io = tls_outcome(channel, SSL_read_ex(channel->tls, space + *got, room - *got, &part),
                         &channel->readable);
    return *got ? IO_MOVED : io;
}

static enum io read_plain(struct channel *channel, char *space, size_t room, size_t *got)
{
    ssize_t result = recv(channel->fd, space, room, 0);
    if (result < 0) {
        channel->readable = errno != EAGAIN;
        return errno == EAGAIN ? IO_BLOCKED : IO_BROKEN;
    }
    *got = (size_t)result;
    if (result && *got < room) /* A short read has emptied the socket: no need to ask again. */
        channel->readable = channel->hung_up;
    return result ? IO_MOVED : IO_END;
}

static enum io write_tls(struct channel *channel, struct span data, size_t *written)
{
    enum io io = IO_MOVED;
    for (size_t part; io == IO_MOVED && *written < data.size; *written += io == IO_MOVED ? part : 0)
        io = tls_outcome(
            channel, SSL_write_ex(channel->tls, data.data + *written, data.size - *written, &part),
            &channel->writable);
    return *written ? IO_MOVED : io == IO_END ? IO_BROKEN : io;
}

void channel_close(struct channel *channel)
{
    if (!channel_is_open(channel))
        return;
    event_free(channel->event);
    SSL_free(channel->tls);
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
    if (channel->tls && SSL_is_init_finished(channel->tls) && SSL_shutdown(channel->tls) < 0)
        ERR_clear_error();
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
    size_t got = 0;
    enum io io = (channel->tls ? read_tls : read_plain)(channel, space, room, &got);
    buffer->size += got;
    if (got == room && buffer->capacity < LARGEST_READ_SIZE)
        buffer_grow(buffer, 0);
    return io;
}

enum io channel_write(struct channel *channel, struct span first, struct span second,
                      size_t *written)
{
    *written = 0;
    if (!channel->writable)
        return IO_BLOCKED;
    if (channel->tls)
        return write_tls(channel, first.size ? first : second, written);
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

void flow_release_idle(struct flow *flow)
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

static struct buffer take_spare(struct spare_buffers *spares)
{
    char *data =
        spares->count ? spares->items[--spares->count] : memory_resize(NULL, FIRST_READ_SIZE);
    return (struct buffer){.data = data, .capacity = FIRST_READ_SIZE};
}

static void keep_spare(struct spare_buffers *spares, struct buffer *buffer)
{
    if (buffer->capacity == FIRST_READ_SIZE && spares->count < COUNT_OF(spares->items))
        spares->items[spares->count++] = buffer->data;
    else
        buffer_free(buffer);
}

void flow_borrow(struct flow *flow, struct loop *loop)
{
    flow->prefix = take_spare(&loop->spares);
    flow->input = take_spare(&loop->spares);
}

void flow_give_back(struct flow *flow, struct loop *loop)
{
    keep_spare(&loop->spares, &flow->input);
    keep_spare(&loop->spares, &flow->prefix);
    *flow = (struct flow){0};
}
