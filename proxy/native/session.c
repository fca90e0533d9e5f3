#include "proxy/native/session.h"

#include "base/error.h"
#include "proxy/native/native.h"

#include <stdlib.h>

#define PONG_SECONDS 5
#define CLOSING_SECONDS 5
/* A running query reports progress ten times a second. */
#define QUIET_SECONDS 0.5
#define STEPS_PER_TURN 64
/* While a statement runs, the client has nothing to send but a marker and a Cancel. */
#define MAX_INPUT_WHILE_PAUSED (64 * KIB)

static void destroy(struct native_session *session)
{
    native_statement_abandon(session);
    upstream_close_gently(session->link);
    client_close(&session->client, session->loop);
    flow_free(&session->up);
    flow_free(&session->down);
    native_codec_free(&session->codec);
    proxy_count_pending(session->loop->proxy, &session->pending, 0);
    buffer_free(&session->login);
    buffer_free(&session->held);
    LIST_REMOVE(&session->ticker, link);
    free(session);
}

void native_session_connect(struct native_session *session)
{
    session->link =
        upstream_dial(session->loop, &session->upstream->native, native_session_advance, session);
    session->state = NATIVE_RELAYING;
}

static void release_held(struct native_session *session)
{
    buffer_append(&session->down.prefix, session->held.data, session->held.size);
    buffer_free(&session->held);
    session->deadline = 0;
}

void native_session_end(struct native_session *session, const struct error *err)
{
    flow_cut(&session->down, 0);
    if (session->codec.mode == NATIVE_PROBING)
        release_held(session);
    else if (err)
        write_exception(&session->down.prefix, err);
    native_statement_abandon(session);
    upstream_close_gently(session->link);
    session->link = NULL;
    session->state = NATIVE_CLOSING;
    session->deadline = session->loop->now + CLOSING_SECONDS;
}

static void end_with_problem(struct native_session *session, const char *problem)
{
    struct error err;
    error_fill(&err, CH_UNEXPECTED_PACKET_FROM_CLIENT, "%s", problem ? problem : "");
    native_session_end(session, problem ? &err : NULL);
}

static bool parse_client(struct native_session *session)
{
    struct flow *up = &session->up;
    if (up->ready == up->input.size)
        return false;
    if (session->state != NATIVE_RELAYING)
        return native_statement_read_client(session);
    struct native_step step =
        native_from_client(&session->codec, up->input.data + up->ready, up->input.size - up->ready);
    if (step.starts_query)
        counter(&session->loop->counters, step.action == NATIVE_STATEMENT
                                              ? COUNTER_NATIVE_STATEMENTS
                                              : COUNTER_NATIVE_FORWARDED);
    if (step.action == NATIVE_PASS)
        up->ready += step.size;
    else if (step.action == NATIVE_LOGIN)
        native_login(session, &step);
    else if (step.action == NATIVE_STATEMENT)
        native_statement_begin(session, &step);
    else if (step.action == NATIVE_REFUSE)
        end_with_problem(session, step.problem);
    return step.action != NATIVE_WAIT;
}

static bool parse_server(struct native_session *session)
{
    struct flow *down = &session->down;
    if (down->ready == down->input.size)
        return false;
    if (session->state == NATIVE_ASKING)
        return native_statement_read_server(session);
    char *data = down->input.data + down->ready;
    struct native_step step =
        native_from_server(&session->codec, data, down->input.size - down->ready);
    if (step.action == NATIVE_PASS) {
        down->ready += step.size;
        session->deadline = 0;
    } else if (step.action == NATIVE_HOLD) {
        buffer_append(&session->held, data, step.size);
        flow_cut(down, step.size);
        flow_cut(&session->up, 0);
        write_number(&session->up.prefix, CLIENT_PING);
        session->deadline = session->loop->now + PONG_SECONDS;
    } else if (step.action == NATIVE_RELEASE) {
        flow_cut(down, step.size);
        release_held(session);
    } else if (step.action == NATIVE_REFUSE) {
        native_session_end(session, NULL);
    }
    return step.action != NATIVE_WAIT;
}

static bool is_connected(const struct native_session *session)
{
    return session->link && session->link->connected;
}

static enum io move_up(struct native_session *session)
{
    struct flow *up = &session->up;
    bool is_paused = session->state != NATIVE_RELAYING || session->codec.mode == NATIVE_PROBING;
    enum io io = IO_BLOCKED;
    if (!flow_has_output(up) && !session->client_ended &&
        (!is_paused || flow_unparsed(up).size < MAX_INPUT_WHILE_PAUSED))
        io = flow_fill(up, &session->client);
    if (io == IO_END && session->state == NATIVE_RELAYING && is_connected(session)) {
        session->client_ended = true; /* It may still be reading. */
        channel_end_writing(&session->link->channel);
        return IO_MOVED;
    }
    if (io > IO_BLOCKED)
        return io;
    while (session->state != NATIVE_CLOSING && parse_client(session))
        io = IO_MOVED;
    size_t pending = flow_unparsed(up).size + session->codec.screen.sent.size;
    if (!proxy_count_pending(session->loop->proxy, &session->pending, pending)) {
        struct error err;
        proxy_refuse_pending(session->loop->proxy, &err);
        native_session_end(session, &err);
        flow_free(up);
        return IO_MOVED;
    }
    if (!is_connected(session) || !flow_has_output(up))
        return io;
    enum io written = flow_flush(up, &session->link->channel);
    session->link->channel.readable |= written == IO_BROKEN; /* It may have said why. */
    return written == IO_MOVED ? IO_MOVED : io;
}

static enum io move_down(struct native_session *session)
{
    struct flow *down = &session->down;
    enum io io = IO_BLOCKED;
    if (is_connected(session) && !flow_has_output(down))
        io = flow_fill(down, &session->link->channel);
    if (io > IO_BLOCKED) {
        struct error err;
        error_fill(&err, CH_NETWORK_ERROR, "ClickHouse at %s closed the connection",
                   session->link->endpoint->name);
        /* Only then is the client known to be between packets. */
        native_session_end(session, session->task ? &err : NULL);
        return IO_MOVED;
    }
    while (session->state != NATIVE_CLOSING && parse_server(session))
        io = IO_MOVED;
    enum io written = flow_has_output(down) ? flow_flush(down, &session->client) : IO_BLOCKED;
    return written == IO_BLOCKED ? io : written;
}

/* Closing with unread input would reset the connection, and the client could lose the error. */
static enum io close_gently(struct native_session *session)
{
    if (flow_has_output(&session->down))
        return flow_flush(&session->down, &session->client);
    channel_end_writing(&session->client);
    session->loop->scratch.size = 0;
    return channel_read(&session->client, &session->loop->scratch);
}

static enum io take_step(struct native_session *session)
{
    struct error err;
    if (session->state == NATIVE_CLOSING)
        return close_gently(session);
    if (session->link && !session->link->connected &&
        upstream_connect(session->link, &err) == IO_BROKEN) {
        struct upstream *other =
            network_fail_over(atomic_load(&session->loop->proxy->network), session->upstream);
        if (!other) {
            native_session_end(session, &err);
            return IO_MOVED;
        }
        upstream_close(session->link);
        session->upstream = other;
        native_session_connect(session);
        return IO_MOVED;
    }
    enum io up = move_up(session);
    if (up > IO_BLOCKED)
        return up;
    enum io down = move_down(session);
    return down == IO_BLOCKED ? up : down;
}

void native_session_advance(void *owner)
{
    struct native_session *session = owner;
    enum io io = IO_MOVED;
    for (int steps = 0; io == IO_MOVED && steps < STEPS_PER_TURN; steps++) {
        io = take_step(session);
        session->moved |= io == IO_MOVED;
    }
    if (io == IO_MOVED)
        channel_yield(&session->client);
    else if (io != IO_BLOCKED)
        destroy(session);
}

static void on_tick(struct ticker *ticker)
{
    struct native_session *session = CONTAINER_OF(ticker, struct native_session, ticker);
    struct loop *loop = session->loop;
    bool is_late = session->deadline > 0 && loop->now >= session->deadline, moved = session->moved;
    session->moved = false;
    if (moved)
        session->last_moved = loop->now;
    bool is_idle = loop->now - session->last_moved > QUIET_SECONDS && !session->task &&
                   !flow_has_output(&session->down) && native_seems_answered(&session->codec);
    if ((is_late && session->codec.mode != NATIVE_PROBING) ||
        (is_late && session->state == NATIVE_CLOSING) || loop->phase == LOOP_CLOSING ||
        (loop->phase == LOOP_DRAINING && is_idle)) {
        destroy(session);
        return;
    }
    if (is_late)
        native_session_end(session, NULL);
    if (session->task && loop->phase == LOOP_DRAINING)
        stop_request(&session->task->caller.left);
    if (!moved && !session->deadline) {
        flow_release_idle(&session->up);
        flow_release_idle(&session->down);
        return;
    }
    /* A reset that came with the last bytes looks like plain readiness, so look once more. */
    session->client.readable = true;
    if (is_connected(session))
        session->link->channel.readable = true;
    native_session_advance(session);
}

void native_serve(struct loop *loop, int fd, const union address *peer, const struct error *refusal)
{
    struct native_session *session = memory_alloc(sizeof *session);
    *session = (struct native_session){
        .ticker.tick = on_tick,
        .loop = loop,
        .upstream = network_current(atomic_load(&loop->proxy->network)),
        .deadline = loop_after(loop, (double)loop->proxy->settings->header_seconds),
        .is_remote = !address_is_loopback(peer)};
    address_host(peer, session->peer);
    LIST_INSERT_HEAD(&loop->tickers, &session->ticker, link);
    client_open(&session->client, loop, fd, native_session_advance, session);
    if (refusal)
        native_session_end(session, refusal);
}
