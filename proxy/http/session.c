#include "proxy/http/session.h"

#include "base/clock.h"
#include "base/error.h"
#include "proxy/http/http.h"

#include <stdlib.h>

#define IDLE_SECONDS 120
#define LINGER_SECONDS 5
#define STEPS_PER_TURN 64

static void begin_exchange(struct http_session *session)
{
    session->exchange = memory_alloc(sizeof *session->exchange);
    flow_borrow(&session->exchange->up, session->loop);
    flow_borrow(&session->exchange->down, session->loop);
    request_begin(session->exchange);
    session->state = SESSION_HEAD;
    session->deadline =
        loop_after(session->loop, (double)session->loop->proxy->settings->header_seconds);
}

static void end_exchange(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    if (!exchange)
        return;
    proxy_count_pending(session->loop->proxy, &exchange->pending, 0);
    statement_task_abandon(exchange->task);
    channel_close(&exchange->upload);
    upstream_close(exchange->link);
    flow_give_back(&exchange->down, session->loop);
    flow_give_back(&exchange->up, session->loop);
    buffer_free(&exchange->own_head);
    buffer_free(&exchange->body);
    buffer_free(&exchange->response.extra_headers);
    free(exchange);
    session->exchange = NULL;
}

static void go_idle(struct http_session *session)
{
    end_exchange(session);
    session->state = SESSION_HEAD;
    session->deadline = session->loop->now + IDLE_SECONDS;
}

static void destroy(struct http_session *session)
{
    end_exchange(session);
    client_close(&session->client, session->loop);
    LIST_REMOVE(&session->ticker, link);
    free(session);
}

/* Closing with unread input would reset the connection, and the client could lose the answer. */
enum step http_session_linger(struct http_session *session)
{
    end_exchange(session);
    channel_end_writing(&session->client);
    session->state = SESSION_LINGER;
    session->deadline = session->loop->now + LINGER_SECONDS;
    return STEP_AGAIN;
}

static enum step finish_exchange(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    if (exchange->began > 0)
        count_request(&session->loop->counters, exchange->body_is_ours, exchange->response.failed,
                      clock_steady() - exchange->began);
    if (!exchange->keep_alive || !exchange->request_complete ||
        session->loop->phase != LOOP_SERVING)
        return http_session_linger(session);
    struct buffer pipelined = {0};
    if (exchange->up.ready < exchange->up.input.size) {
        pipelined = exchange->up.input;
        exchange->up.input = (struct buffer){0};
        buffer_drop_front(&pipelined, exchange->up.ready);
    }
    go_idle(session);
    if (pipelined.size) {
        begin_exchange(session);
        buffer_free(&session->exchange->up.input);
        session->exchange->up.input = pipelined;
    }
    return STEP_AGAIN;
}

void http_session_fail(struct http_session *session, int status, const struct error *err)
{
    struct exchange *exchange = session->exchange;
    upstream_close(exchange->link);
    exchange->link = NULL;
    exchange->keep_alive &= exchange->request_complete;
    response_write_error(exchange, status ? status : error_http_status(err), err);
    session->state = SESSION_REPLY;
}

enum step http_session_refuse(struct http_session *session, int status, const char *problem)
{
    struct error err;
    error_fill(&err, CH_BAD_ARGUMENTS, "Bad HTTP request: %s", problem);
    session->exchange->keep_alive = false;
    http_session_fail(session, status, &err);
    return STEP_AGAIN;
}

static enum step step_head(struct http_session *session)
{
    if (!session->exchange && !session->client.readable)
        return STEP_WAIT;
    if (!session->exchange)
        begin_exchange(session);
    enum step step = request_step_head(session);
    if (step == STEP_WAIT && !session->exchange->up.input.size)
        go_idle(session);
    return step;
}

static enum step step_linger(struct http_session *session)
{
    session->loop->scratch.size = 0;
    return step_of(channel_read(&session->client, &session->loop->scratch));
}

static void limit_pending(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    struct proxy *proxy = session->loop->proxy;
    if (proxy_count_pending(proxy, &exchange->pending,
                            exchange->up.input.capacity + exchange->body.capacity))
        return;
    struct error err;
    proxy_refuse_pending(proxy, &err);
    exchange->keep_alive = false;
    http_session_fail(session, 503, &err);
}

static enum step take_step(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    if (!exchange)
        return session->state == SESSION_LINGER ? step_linger(session) : step_head(session);
    if (flow_has_output(&exchange->down)) {
        enum io io = flow_flush(&exchange->down, &session->client);
        if (io == IO_BROKEN)
            return STEP_CLOSE;
        if (io == IO_MOVED)
            session->deadline = session->loop->now + STALL_SECONDS;
    }
    if (session->state <= SESSION_SNIFF)
        limit_pending(session);
    switch (session->state) {
    case SESSION_HEAD:
        return step_head(session);
    case SESSION_SNIFF:
        return request_step_sniff(session);
    case SESSION_WORK:
        return http_statement_step(session);
    case SESSION_RELAY:
        return relay_step(session);
    case SESSION_REPLY:
        return flow_has_output(&session->exchange->down) ? STEP_WAIT : finish_exchange(session);
    case SESSION_LINGER:
        break;
    }
    return STEP_CLOSE;
}

void http_session_advance(void *owner)
{
    struct http_session *session = owner;
    enum step step = STEP_AGAIN;
    for (int steps = 0; step == STEP_AGAIN && steps < STEPS_PER_TURN; steps++)
        step = take_step(session);
    if (step == STEP_CLOSE)
        destroy(session);
    else if (step == STEP_AGAIN) /* A fast stream must not starve the loop's other connections. */
        channel_yield(&session->client);
}

static bool waits_for_client(const struct http_session *session)
{
    const struct exchange *exchange = session->exchange;
    if (!exchange || (session->state != SESSION_RELAY && session->state != SESSION_WORK))
        return true;
    return flow_has_output(&exchange->down) ||
           (!exchange->request_complete && !flow_has_output(&exchange->up) && !exchange->body.size);
}

static void on_tick(struct ticker *ticker)
{
    struct http_session *session = CONTAINER_OF(ticker, struct http_session, ticker);
    struct loop *loop = session->loop;
    struct exchange *exchange = session->exchange;
    if (!waits_for_client(session))
        session->deadline = loop->now + STALL_SECONDS;
    if (loop->now >= session->deadline && exchange && session->state <= SESSION_SNIFF) {
        http_session_refuse(session, 408, "it took too long to arrive");
        session->deadline = loop->now + LINGER_SECONDS;
    }
    if (loop->now >= session->deadline || loop->phase == LOOP_CLOSING ||
        (loop->phase == LOOP_DRAINING && !exchange)) {
        destroy(session);
        return;
    }
    if (!exchange)
        return;
    exchange->keep_alive &= loop->phase == LOOP_SERVING;
    if (exchange->task && loop->phase == LOOP_DRAINING)
        stop_request(&exchange->task->caller.left);
    /* libevent does not tell a reset from plain readiness, so one that came with the last bytes
     * would go unnoticed. */
    session->client.readable = true;
    if (session->state == SESSION_RELAY && exchange->link->connected)
        exchange->link->channel.readable = true;
    http_session_advance(session);
}

void http_serve(struct loop *loop, int fd, const union address *peer, const struct error *refusal)
{
    struct http_session *session = memory_alloc(sizeof *session);
    *session = (struct http_session){.ticker.tick = on_tick,
                                     .loop = loop,
                                     .deadline = loop->now + IDLE_SECONDS,
                                     .is_remote = !address_is_loopback(peer)};
    address_host(peer, session->peer);
    LIST_INSERT_HEAD(&loop->tickers, &session->ticker, link);
    client_open(&session->client, loop, fd, http_session_advance, session);
    if (!refusal)
        return;
    begin_exchange(session);
    http_session_fail(session, 503, refusal);
}
