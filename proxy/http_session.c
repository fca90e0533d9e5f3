#include "proxy/http_session.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "parser/recognize.h"
#include "proxy/http.h"
#include "proxy/http_sniff.h"

#include <stdlib.h>

#define IDLE_SECONDS 120
#define STALL_SECONDS 300
#define LINGER_SECONDS 5
#define STEPS_PER_TURN 64

static int on_request_body(llhttp_t *parser, const char *data, size_t size)
{
    struct exchange *exchange = parser->data;
    if (exchange->collecting)
        buffer_append(&exchange->body, data, size);
    return HPE_OK;
}

static int on_request_head(llhttp_t *parser)
{
    struct exchange *exchange = parser->data;
    exchange->keep_alive = parser->http_minor == 1 && llhttp_should_keep_alive(parser);
    parser->upgrade = 0; /* The Upgrade header is dropped, so the body is framed as usual. */
    return HPE_OK;
}

static int on_request_end(llhttp_t *parser)
{
    ((struct exchange *)parser->data)->request_complete = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t request_callbacks = {.on_headers_complete = on_request_head,
                                                    .on_body = on_request_body,
                                                    .on_message_complete = on_request_end};

static void begin_exchange(struct http_session *session)
{
    struct exchange *exchange = session->exchange = memory_alloc(sizeof *exchange);
    llhttp_init(&exchange->parser, HTTP_REQUEST, &request_callbacks);
    exchange->parser.data = exchange;
    session->state = SESSION_HEAD;
    session->deadline =
        loop_after(session->loop, (double)session->loop->proxy->settings->header_seconds);
}

static void end_exchange(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    if (!exchange)
        return;
    errand_abandon(exchange->errand);
    channel_close(&exchange->upload);
    upstream_close(exchange->link);
    flow_free(&exchange->up);
    flow_free(&exchange->down);
    buffer_free(&exchange->own_head);
    buffer_free(&exchange->body);
    buffer_free(&exchange->response.extra_headers);
    free(exchange);
    session->exchange = NULL;
}

static void destroy(struct http_session *session)
{
    end_exchange(session);
    client_close(&session->client, session->loop);
    LIST_REMOVE(&session->ticker, link);
    free(session);
}

/* Closing with unread input would reset the connection, and the client could lose the answer. */
static enum step linger(struct http_session *session)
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
        tally_request(&session->loop->tallies, exchange->body_is_ours, exchange->response.failed,
                      clock_steady() - exchange->began);
    if (!exchange->keep_alive || !exchange->request_complete ||
        session->loop->phase != LOOP_SERVING)
        return linger(session);
    struct buffer pipelined = {0};
    if (exchange->up.ready < exchange->up.input.size) {
        pipelined = exchange->up.input;
        exchange->up.input = (struct buffer){0};
        buffer_drop_front(&pipelined, exchange->up.ready);
    }
    end_exchange(session);
    session->state = SESSION_HEAD;
    session->deadline = session->loop->now + IDLE_SECONDS;
    if (pipelined.size) {
        begin_exchange(session);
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

static enum step refuse(struct http_session *session, int status, const char *problem)
{
    struct error err;
    error_fill(&err, CH_BAD_ARGUMENTS, "Bad HTTP request: %s", problem);
    session->exchange->keep_alive = false;
    http_session_fail(session, status, &err);
    return STEP_AGAIN;
}

static enum step step_of(enum io io)
{
    return io == IO_MOVED ? STEP_AGAIN : io == IO_BLOCKED ? STEP_WAIT : STEP_CLOSE;
}

/* llhttp frames the request. It is shown "/" for the URL: it would refuse raw UTF-8 there, which
 * ClickHouse takes. */
static const char *frame_head(struct exchange *exchange)
{
    const struct request_head *head = &exchange->head;
    const char *after_target = head->target.data + head->target.size;
    const char *end = exchange->up.input.data + exchange->head_size;
    llhttp_t *parser = &exchange->parser;
    llhttp_execute(parser, head->method.data, head->method.size);
    llhttp_execute(parser, " /", 2);
    llhttp_errno_t result = llhttp_execute(parser, after_target, (size_t)(end - after_target));
    return result == HPE_OK || result == HPE_PAUSED ? NULL : llhttp_get_error_reason(parser);
}

static enum status admit(const struct http_session *session, struct error *err)
{
    const struct request_head *head = &session->exchange->head;
    if (!session->is_remote)
        return ST_OK;
    bool needs_no_login = span_is_nocase(head->method, "OPTIONS") ||
                          (span_is_nocase(head->method, "GET") &&
                           word_in(head->target, "/ /ping /play /dashboard")) ||
                          (http_is_own_path(head) && !head_has_login(head));
    return needs_no_login || !head_is_passwordless(head)
               ? ST_OK
               : proxy_admit_passwordless(session->loop->proxy, true, err);
}

static void choose_upstream(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    struct network *network = atomic_load(&session->loop->proxy->network);
    exchange->upstream = network_current(network);
    struct span id = network->upstreams.count > 1 ? head_parameter(&exchange->head, "session_id")
                                                  : (struct span){0};
    if (!id.size)
        return;
    struct span timeout = head_parameter(&exchange->head, "session_timeout");
    exchange->upstream =
        network_for_session(network, id, timeout.size ? (double)integer_of(timeout.data) : 0);
    exchange->stays_with_upstream = true;
}

static enum step accept_head(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    exchange->head_base = exchange->up.input.data;
    const char *problem =
        head_parse((struct span){exchange->head_base, exchange->head_size}, &exchange->head);
    if (problem || (problem = frame_head(exchange)))
        return refuse(session, 400, problem);
    exchange->up.ready = exchange->head_size;
    exchange->response.to_head_request = exchange->parser.method == HTTP_HEAD;
    exchange->collecting = true;
    session->state = SESSION_SNIFF;
    session->deadline = session->loop->now + STALL_SECONDS;
    struct error err;
    exchange->began = clock_steady();
    choose_upstream(session);
    if (admit(session, &err) != ST_OK)
        http_session_fail(session, 0, &err);
    else if (http_is_own_path(&exchange->head))
        http_own_begin(session);
    return STEP_AGAIN;
}

static enum step step_head(struct http_session *session)
{
    if (!session->exchange && !session->client.readable)
        return STEP_WAIT;
    if (!session->exchange)
        begin_exchange(session);
    struct exchange *exchange = session->exchange;
    struct buffer *input = &exchange->up.input;
    if (exchange->head_size == input->size) {
        enum io io = channel_read(&session->client, input);
        if (io == IO_BLOCKED && !input->size) {
            end_exchange(session);
            session->deadline = session->loop->now + IDLE_SECONDS;
        }
        if (io != IO_MOVED)
            return step_of(io);
    }
    if (input->size >= 2 && memcmp(input->data, "\r\n", 2) == 0) { /* Left over from a body. */
        buffer_drop_front(input, 2);
        exchange->head_size = 0;
        return STEP_AGAIN;
    }
    enum head_scan scan = head_find_end(buffer_span(input), &exchange->head_size);
    if (scan == HEAD_MALFORMED)
        return refuse(session, 400, "a line does not end in CRLF");
    if (exchange->head_size > MAX_HEAD_SIZE)
        return refuse(session, 431, "the URL and headers are too long");
    return scan == HEAD_WHOLE ? accept_head(session) : STEP_AGAIN;
}

enum step http_session_read_body(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    struct flow *up = &exchange->up;
    if (up->ready == up->input.size) {
        enum io io = flow_fill(up, &session->client);
        if (io != IO_MOVED)
            return step_of(io);
        session->deadline = session->loop->now + STALL_SECONDS;
    }
    struct span input = flow_unparsed(up);
    llhttp_errno_t result = llhttp_execute(&exchange->parser, input.data, input.size);
    if (result == HPE_PAUSED)
        input.size = (size_t)(llhttp_get_error_pos(&exchange->parser) - input.data);
    else if (result != HPE_OK && (exchange->response.started || exchange->errand))
        return STEP_CLOSE;
    else if (result != HPE_OK)
        return refuse(session, 400, llhttp_get_error_reason(&exchange->parser));
    up->ready += input.size;
    return STEP_AGAIN;
}

void http_session_send_continue(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    if (exchange->head.expects_continue && !exchange->continue_sent)
        buffer_append_string(&exchange->down.prefix, "HTTP/1.1 100 Continue\r\n\r\n");
    exchange->continue_sent = true;
}

void http_session_relay(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    exchange->collecting = false;
    exchange->body.size = 0;
    exchange->link =
        upstream_take(session->loop, exchange->upstream, http_session_advance, session);
    response_begin(exchange);
    session->state = SESSION_RELAY;
}

static void forward(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    const struct request_head *head = &exchange->head;
    struct buffer *out = &exchange->up.prefix;
    /* The embedded server aborts on a failed login that waits for its 100 Continue. */
    if (session->loop->proxy->embedded)
        http_session_send_continue(session);
    buffer_reserve(out, exchange->head_size + 64);
    buffer_append(out, head->method.data, (size_t)(head->fields.data - head->method.data));
    head_write_fields(head, exchange->continue_sent ? "Expect" : "", session->peer, out);
    buffer_append(out, "\r\n", 2);
    exchange->up.sent = exchange->head_size;
    http_session_relay(session);
}

static enum step take_route(struct http_session *session, enum route route)
{
    struct error err;
    switch (route) {
    case ROUTE_FORWARD:
        forward(session);
        break;
    case ROUTE_WAIT:
        http_session_send_continue(session);
        break;
    case ROUTE_STATEMENT:
    case ROUTE_UPLOAD:
        http_statement_begin(session, buffer_span(&session->loop->scratch), route == ROUTE_UPLOAD);
        break;
    case ROUTE_TOO_LARGE:
        error_fill(&err, CH_LIMIT_EXCEEDED,
                   "The statement is longer than %zu bytes. To upload a file, put the statement "
                   "in the URL's query parameter",
                   MAX_STATEMENT_SIZE);
        http_session_fail(session, 413, &err);
        break;
    case ROUTE_UNREADABLE:
        return refuse(session, 400, "the body does not decompress");
    }
    return STEP_AGAIN;
}

static enum step step_sniff(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    struct flow *up = &exchange->up;
    if (!exchange->request_complete && (up->ready < up->input.size || exchange->sniffed_size)) {
        enum step step = http_session_read_body(session);
        if (step != STEP_AGAIN || session->state != SESSION_SNIFF)
            return step;
    }
    /* Looking only when the input has doubled keeps the work linear. */
    size_t held = up->ready - exchange->head_size;
    if (!exchange->request_complete && held + 1 < 2 * exchange->sniffed_size &&
        held < MAX_STATEMENT_SIZE)
        return STEP_AGAIN;
    if (held > 8 * MAX_STATEMENT_SIZE)
        return refuse(session, 400, "the body is mostly chunk framing");
    exchange->sniffed_size = held + 1;
    if (exchange->head_base != up->input.data) {
        exchange->head_base = up->input.data;
        head_parse((struct span){exchange->head_base, exchange->head_size}, &exchange->head);
    }
    return take_route(session, http_sniff(&exchange->head, buffer_span(&exchange->body),
                                          exchange->request_complete, &session->loop->scratch));
}

static enum step upstream_failed(struct http_session *session, const struct error *err)
{
    struct exchange *exchange = session->exchange;
    if (exchange->response.in_body || exchange->response.in_head)
        return linger(session); /* Cut on that side, so cut on this one. */
    http_session_fail(session, 502, err);
    return STEP_AGAIN;
}

static enum step relay_request(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    struct upstream_link *link = exchange->link;
    if (exchange->upstream_deaf)
        return STEP_WAIT;
    if (flow_has_output(&exchange->up)) {
        enum io io = flow_flush(&exchange->up, &link->channel);
        if (io == IO_BROKEN && link->reused && !exchange->anything_sent) {
            upstream_close(link);
            exchange->link =
                upstream_take(session->loop, exchange->upstream, http_session_advance, session);
            return STEP_AGAIN;
        }
        exchange->anything_sent |= io == IO_MOVED;
        exchange->upstream_deaf = io == IO_BROKEN;
        link->channel.readable |= exchange->upstream_deaf;
        return io == IO_BLOCKED ? STEP_WAIT : STEP_AGAIN;
    }
    if (exchange->body_is_ours)
        return STEP_WAIT;
    if (!exchange->request_complete)
        return http_session_read_body(session);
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

static enum step relay_response(struct http_session *session)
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
    if (io == IO_BROKEN && response->ends_at_close) {
        channel_reset(&session->client); /* A plain close would pass for the body's end. */
        return STEP_CLOSE;
    }
    error_fill(&err, CH_NETWORK_ERROR, "ClickHouse at %s %s. The query may or may not have run",
               exchange->link->endpoint->name,
               io == IO_MOVED ? "did not answer in HTTP"
                              : "closed the connection without an answer");
    return upstream_failed(session, &err);
}

static enum step step_relay(struct http_session *session)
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
        upstream_close(exchange->link);
        exchange->upstream = other;
        exchange->link = upstream_take(session->loop, other, http_session_advance, session);
        return STEP_AGAIN;
    }
    enum step request = relay_request(session);
    if (request == STEP_CLOSE || session->state != SESSION_RELAY || !exchange->link->connected)
        return request;
    enum step response = relay_response(session);
    return response == STEP_WAIT ? request : response;
}

static enum step step_linger(struct http_session *session)
{
    session->loop->scratch.size = 0;
    return step_of(channel_read(&session->client, &session->loop->scratch));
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
    switch (session->state) {
    case SESSION_HEAD:
        return step_head(session);
    case SESSION_SNIFF:
        return step_sniff(session);
    case SESSION_WORK:
        return http_statement_step(session);
    case SESSION_RELAY:
        return step_relay(session);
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
        refuse(session, 408, "it took too long to arrive");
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
    if (exchange->errand && loop->phase == LOOP_DRAINING)
        stop_request(&exchange->errand->caller.left);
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
