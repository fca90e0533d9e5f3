/* An exchange's way to the upstream and back: which server, failing over, and moving the bytes. */
#include "base/error.h"
#include "base/text.h"
#include "proxy/http/session.h"

void relay_choose_upstream(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    struct network *network = atomic_load(&session->loop->proxy->network);
    exchange->upstream = network_current(network);
    struct span id = network->upstreams.count > 1 ? head_parameter(&exchange->head, "session_id")
                                                  : (struct span){0};
    if (!id.size)
        return;
    struct span timeout = head_parameter(&exchange->head, "session_timeout");
    exchange->upstream = network_for_session(network, id, (double)span_count(timeout));
    exchange->stays_with_upstream = true;
}

static void take_link(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    upstream_close(exchange->link);
    exchange->link =
        upstream_take(session->loop, exchange->upstream, http_session_advance, session);
}

void relay_begin(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    exchange->collecting = false;
    buffer_free(&exchange->body);
    take_link(session);
    response_begin(exchange);
    session->state = SESSION_RELAY;
}

void relay_forward(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    const struct request_head *head = &exchange->head;
    struct buffer *out = &exchange->up.prefix;
    /* The embedded server aborts on a failed login that waits for its 100 Continue. */
    if (session->loop->proxy->embedded)
        request_send_continue(session);
    buffer_append(out, head->method.data, (size_t)(head->fields.data - head->method.data));
    head_write_fields(head, exchange->continue_sent ? "Expect" : "", session->peer, out);
    buffer_append(out, "\r\n", 2);
    exchange->up.sent = exchange->head_size;
    relay_begin(session);
}

static enum step upstream_failed(struct http_session *session, const struct error *err)
{
    struct exchange *exchange = session->exchange;
    if (exchange->response.in_body)
        return http_session_linger(session); /* Cut on that side, so cut on this one. */
    http_session_fail(session, 502, err);
    return STEP_AGAIN;
}

static enum step move_request(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    struct upstream_link *link = exchange->link;
    if (exchange->upstream_deaf)
        return STEP_WAIT;
    if (flow_has_output(&exchange->up)) {
        enum io io = flow_flush(&exchange->up, &link->channel);
        if (io == IO_BROKEN && link->reused && !exchange->anything_sent) {
            take_link(session);
            return STEP_AGAIN;
        }
        if (exchange->pending && !flow_has_output(&exchange->up)) {
            flow_release_idle(&exchange->up);
            proxy_count_pending(session->loop->proxy, &exchange->pending, 0);
        }
        exchange->anything_sent |= io == IO_MOVED;
        exchange->upstream_deaf = io == IO_BROKEN;
        link->channel.readable |= exchange->upstream_deaf;
        return io == IO_BLOCKED ? STEP_WAIT : STEP_AGAIN;
    }
    if (exchange->body_is_ours)
        return STEP_WAIT;
    if (!exchange->request_complete)
        return request_read_body(session);
    /* The server may cancel a query whose client has gone, so it should know. */
    if (session->client.hung_up && !exchange->client_ended) {
        exchange->client_ended = true;
        channel_end_writing(&link->channel);
    }
    return STEP_WAIT;
}

static enum step end_relay(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    bool clean = (exchange->request_complete || exchange->body_is_ours) &&
                 !flow_has_output(&exchange->up) && !exchange->client_ended &&
                 !flow_unparsed(&exchange->down).size;
    upstream_give_back(exchange->link, clean ? exchange->response.keep_alive_seconds : 0);
    exchange->link = NULL;
    session->state = SESSION_REPLY;
    return STEP_AGAIN;
}

static enum step move_response(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    struct response *response = &exchange->response;
    if (flow_has_output(&exchange->down))
        return STEP_WAIT;
    struct error err;
    enum io io = flow_fill(&exchange->down, &exchange->link->channel);
    if (io == IO_BLOCKED)
        return STEP_WAIT;
    if (io == IO_MOVED && response_parse(exchange))
        return response->complete ? end_relay(session) : STEP_AGAIN;
    /* Reset: clients would take a plain close for the end of the body, or even of the head. */
    if (response->in_head || (io == IO_BROKEN && response->ends_at_close)) {
        channel_reset(&session->client);
        return STEP_CLOSE;
    }
    error_fill(&err, CH_NETWORK_ERROR, "ClickHouse at %s %s. The query may or may not have run",
               exchange->link->endpoint->name,
               io == IO_MOVED ? "did not answer in HTTP"
                              : "closed the connection without an answer");
    return upstream_failed(session, &err);
}

enum step relay_step(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    if (!exchange->link->connected) {
        struct error err;
        enum io io = upstream_connect(exchange->link, &err);
        if (io != IO_BROKEN)
            return step_of(io);
        /* Nothing has been sent, so another server may take it. */
        struct upstream *other =
            network_fail_over(atomic_load(&session->loop->proxy->network), exchange->upstream);
        if (!other || exchange->stays_with_upstream)
            return upstream_failed(session, &err);
        exchange->upstream = other;
        take_link(session);
        return STEP_AGAIN;
    }
    enum step request = move_request(session);
    if (request == STEP_CLOSE || session->state != SESSION_RELAY || !exchange->link->connected)
        return request;
    enum step response = move_response(session);
    return response == STEP_WAIT ? request : response;
}
