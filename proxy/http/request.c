/* The client's request: its head, who may send it, and as much of its body as tells its route. */
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "parser/recognize.h"
#include "proxy/http/session.h"
#include "proxy/http/sniff.h"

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

void request_begin(struct exchange *exchange)
{
    llhttp_init(&exchange->parser, HTTP_REQUEST, &request_callbacks);
    exchange->parser.data = exchange;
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

static enum step accept_head(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    exchange->head_base = exchange->up.input.data;
    const char *problem =
        head_parse((struct span){exchange->head_base, exchange->head_size}, &exchange->head);
    if (problem || (problem = frame_head(exchange)))
        return http_session_refuse(session, 400, problem);
    exchange->up.ready = exchange->head_size;
    exchange->response.to_head_request = exchange->parser.method == HTTP_HEAD;
    exchange->collecting = true;
    session->state = SESSION_SNIFF;
    session->deadline = session->loop->now + STALL_SECONDS;
    struct error err;
    exchange->began = clock_steady();
    relay_choose_upstream(session);
    if (admit(session, &err) != ST_OK)
        http_session_fail(session, 0, &err);
    else if (http_is_own_path(&exchange->head))
        http_own_begin(session);
    return STEP_AGAIN;
}

enum step request_step_head(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    struct buffer *input = &exchange->up.input;
    if (exchange->head_size == input->size) {
        enum io io = channel_read(&session->client, input);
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
        return http_session_refuse(session, 400, "a line does not end in CRLF");
    if (exchange->head_size > MAX_HEAD_SIZE)
        return http_session_refuse(session, 431, "the URL and headers are too long");
    return scan == HEAD_WHOLE ? accept_head(session) : STEP_AGAIN;
}

enum step request_read_body(struct http_session *session)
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
    else if (result != HPE_OK && (exchange->response.started || exchange->task))
        return STEP_CLOSE;
    else if (result != HPE_OK)
        return http_session_refuse(session, 400, llhttp_get_error_reason(&exchange->parser));
    up->ready += input.size;
    return STEP_AGAIN;
}

void request_send_continue(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    if (exchange->head.expects_continue && !exchange->continue_sent)
        buffer_append_string(&exchange->down.prefix, "HTTP/1.1 100 Continue\r\n\r\n");
    exchange->continue_sent = true;
}

static enum step take_route(struct http_session *session, enum route route)
{
    struct error err;
    switch (route) {
    case ROUTE_FORWARD:
        relay_forward(session);
        break;
    case ROUTE_WAIT:
        request_send_continue(session);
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
        return http_session_refuse(session, 400, "the body does not decompress");
    }
    return STEP_AGAIN;
}

enum step request_step_sniff(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    struct flow *up = &exchange->up;
    if (!exchange->request_complete && (up->ready < up->input.size || exchange->sniffed_size)) {
        enum step step = request_read_body(session);
        if (step != STEP_AGAIN || session->state != SESSION_SNIFF)
            return step;
    }
    /* Scanning again only when the input has doubled keeps the work linear. */
    size_t held = up->ready - exchange->head_size;
    if (!exchange->request_complete && held + 1 < 2 * exchange->sniffed_size &&
        held < MAX_STATEMENT_SIZE)
        return STEP_AGAIN;
    if (held > 8 * MAX_STATEMENT_SIZE)
        return http_session_refuse(session, 400, "the body is mostly chunk framing");
    exchange->sniffed_size = held + 1;
    if (exchange->head_base != up->input.data) {
        exchange->head_base = up->input.data;
        head_parse((struct span){exchange->head_base, exchange->head_size}, &exchange->head);
    }
    return take_route(session, http_sniff(&exchange->head, buffer_span(&exchange->body),
                                          exchange->request_complete, &session->loop->scratch));
}
