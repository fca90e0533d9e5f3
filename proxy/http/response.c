/* The upstream's response. Its head goes to the client line by line, because progress headers
 * trickle for as long as the query runs. */
#include "base/error.h"
#include "base/text.h"
#include "proxy/http/session.h"

/* Advertises less than the real idle timeout, so that a client never reuses a connection that we
 * are closing. */
#define KEEP_ALIVE "Connection: Keep-Alive\r\nKeep-Alive: timeout=30\r\n"
#define ASSUMED_KEEP_ALIVE_SECONDS 3

static int on_response_head(llhttp_t *parser)
{
    struct response *response = parser->data;
    const int has_no_body = 1;
    bool bodiless = response->to_head_request || parser->status_code < 200;
    response->failed = parser->status_code >= 400 || response->status_override;
    response->ends_at_close = !bodiless && llhttp_message_needs_eof(parser);
    if (response->ends_at_close || (parser->flags & F_CONNECTION_CLOSE) || !parser->http_minor)
        response->keep_alive_seconds = 0;
    return bodiless ? has_no_body : HPE_OK;
}

static int on_response_end(llhttp_t *parser)
{
    struct response *response = parser->data;
    response->complete = parser->status_code >= 200;
    return response->complete ? HPE_PAUSED : HPE_OK;
}

static const llhttp_settings_t response_callbacks = {.on_headers_complete = on_response_head,
                                                     .on_message_complete = on_response_end};

void response_begin(struct exchange *exchange)
{
    struct response *response = &exchange->response;
    llhttp_init(&response->parser, HTTP_RESPONSE, &response_callbacks);
    response->parser.data = response;
    response->keep_alive_seconds = ASSUMED_KEEP_ALIVE_SECONDS;
}

static void write_status(struct exchange *exchange, int status)
{
    static const struct {
        int status;
        const char *reason;
    } reasons[] = {{200, "OK"},
                   {302, "Found"},
                   {400, "Bad Request"},
                   {401, "Unauthorized"},
                   {403, "Forbidden"},
                   {404, "Not Found"},
                   {408, "Request Timeout"},
                   {413, "Content Too Large"},
                   {431, "Request Header Fields Too Large"},
                   {501, "Not Implemented"},
                   {502, "Bad Gateway"},
                   {503, "Service Unavailable"}};
    const char *reason = "Internal Server Error";
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].status == status)
            reason = reasons[i].reason;
    if (!exchange->response.started)
        buffer_printf(&exchange->down.prefix, "HTTP/1.1 %d %s\r\n", status, reason);
}

static void end_head(struct exchange *exchange)
{
    buffer_append_string(&exchange->down.prefix,
                         exchange->keep_alive ? KEEP_ALIVE "\r\n" : "Connection: Close\r\n\r\n");
}

void response_write_own(struct exchange *exchange, int status, const char *headers,
                        struct span body)
{
    struct buffer *out = &exchange->down.prefix;
    write_status(exchange, status);
    exchange->response.started = true;
    exchange->response.failed = status >= 400;
    buffer_printf(out, "%sX-Content-Type-Options: nosniff\r\nContent-Length: %zu\r\n", headers,
                  body.size);
    end_head(exchange);
    if (!exchange->response.to_head_request)
        buffer_append(out, body.data, body.size);
}

void response_write_error(struct exchange *exchange, int status, const struct error *err)
{
    struct arena *arena = arena_new();
    const char *headers = arena_printf(
        arena, "%sContent-Type: text/plain; charset=UTF-8\r\nX-ClickHouse-Exception-Code: %d\r\n",
        status == 401 ? "WWW-Authenticate: Basic realm=\"ClickHouse server HTTP API\"\r\n" : "",
        err->code);
    response_write_own(exchange, status, headers,
                       span_of(arena_printf(arena, "%s\n", error_render(arena, err))));
    arena_free(arena);
}

static int64_t number_after(struct span value, const char *key, int64_t absent)
{
    size_t size = strlen(key);
    for (size_t at = 0; at + size <= value.size; at++)
        if (value.data[at] == *key && memcmp(value.data + at, key, size) == 0)
            return span_count(span_after(value, at + size));
    return absent;
}

/* "timeout=30, max=9999" */
static void note_keep_alive(struct response *response, struct span value)
{
    int64_t seconds = number_after(value, "timeout=", ASSUMED_KEEP_ALIVE_SECONDS);
    bool is_last_use = number_after(value, "max=", INT64_MAX) <= 1;
    response->keep_alive_seconds = is_last_use ? 0 : (int)(seconds < 3600 ? seconds : 3600);
}

static void take_status_line(struct exchange *exchange, struct span line)
{
    struct response *response = &exchange->response;
    response->in_head = true;
    response->is_interim = response->parser.status_code < 200;
    if (response->parser.status_code != 200) {
        response->status_override = 0; /* The server's own error is the one to tell. */
        response->extra_headers.size = 0;
    }
    if (response->status_override)
        write_status(exchange, response->status_override);
    else if (!response->started)
        buffer_append(&exchange->down.prefix, line.data, line.size);
    response->started |= !response->is_interim;
}

static void take_header(struct exchange *exchange, const struct header *header)
{
    struct response *response = &exchange->response;
    if (span_is_nocase(header->name, "Keep-Alive"))
        note_keep_alive(response, header->value);
    bool replaced =
        response->extra_headers.size && span_is_nocase(header->name, "X-ClickHouse-Summary");
    if (!replaced && !header_is_hop_by_hop(header->name))
        buffer_append(&exchange->down.prefix, header->line.data, header->line.size);
}

static void take_blank_line(struct exchange *exchange)
{
    struct response *response = &exchange->response;
    response->in_head = false;
    if (response->is_interim) {
        buffer_append_string(&exchange->down.prefix, "\r\n");
        return;
    }
    response->in_body = true;
    exchange->keep_alive &= !response->ends_at_close && exchange->request_complete;
    buffer_append(&exchange->down.prefix, response->extra_headers.data,
                  response->extra_headers.size);
    end_head(exchange);
}

/* Returns how many bytes belong to this response, or SIZE_MAX if they are not HTTP. */
static size_t frame(struct response *response, struct span input)
{
    llhttp_errno_t result = llhttp_execute(&response->parser, input.data, input.size);
    if (result == HPE_PAUSED)
        return (size_t)(llhttp_get_error_pos(&response->parser) - input.data);
    return result == HPE_OK ? input.size : SIZE_MAX;
}

static bool frames_message(struct span name)
{
    return span_is_nocase(name, "Content-Length") || span_is_nocase(name, "Transfer-Encoding") ||
           span_is_nocase(name, "Connection");
}

static bool parse_head(struct exchange *exchange)
{
    struct response *response = &exchange->response;
    struct flow *down = &exchange->down;
    struct span rest = flow_unparsed(down);
    struct header header;
    while (!response->in_body && header_next(&rest, &header)) {
        bool is_blank = header.line.size <= 2;
        /* llhttp is slow on each byte, so it is given only the headers that affect framing. */
        if ((!response->in_head || is_blank || frames_message(header.name)) &&
            frame(response, header.line) == SIZE_MAX)
            return false;
        if (!response->in_head)
            take_status_line(exchange, header.line);
        else if (is_blank)
            take_blank_line(exchange);
        else
            take_header(exchange, &header);
    }
    flow_skip(down, flow_unparsed(down).size - rest.size);
    return response->in_body || rest.size <= MAX_HEAD_SIZE;
}

bool response_parse(struct exchange *exchange)
{
    struct response *response = &exchange->response;
    if (!response->in_body && !parse_head(exchange))
        return false;
    if (!response->in_body || response->complete)
        return true;
    size_t size = frame(response, flow_unparsed(&exchange->down));
    if (size == SIZE_MAX)
        return false;
    exchange->down.ready += size;
    return true;
}
