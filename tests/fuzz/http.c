/* The input as a request, and as a response that arrives in two pieces. */
#include "tests/fuzz/fuzz.h"

#include "proxy/http/multipart.h"
#include "proxy/http/session.h"
#include "proxy/http/sniff.h"

static void try_request(struct span input)
{
    struct request_head head;
    struct buffer out = {0};
    size_t head_size = 0;
    if (head_find_end(input, &head_size) != HEAD_WHOLE ||
        head_parse((struct span){input.data, head_size}, &head))
        return;
    struct span body = span_after(input, head_size),
                boundary = multipart_boundary(head.content_type);
    require(http_sniff(&head, body, true, &out) != ROUTE_WAIT);
    http_sniff(&head, body, false, &out);
    head_is_passwordless(&head);
    head_write_fields(&head, "", "peer", &out);
    if (boundary.size)
        multipart_replace_query(body, boundary, span_of("SELECT 1"), false, &out);
    buffer_free(&out);
}

static void try_response(struct span input)
{
    struct exchange exchange = {0};
    response_begin(&exchange);
    buffer_append(&exchange.down.input, input.data, input.size / 2);
    if (response_parse(&exchange) && !exchange.response.complete) {
        buffer_append(&exchange.down.input, input.data + input.size / 2,
                      input.size - input.size / 2);
        response_parse(&exchange);
    }
    require(exchange.down.ready <= input.size);
    flow_free(&exchange.down);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer request = {0};
    struct span input = {(const char *)data, size};
    if (size < 2)
        return 0;
    try_request(input);
    try_response(input);
    buffer_append_string(&request, "POST /?decompress=");
    buffer_append_string(&request, data[0] % 2 ? "1 HTTP/1.1\r\n" : "0 HTTP/1.1\r\n");
    buffer_append(&request, data + 1, size - 1);
    try_request(buffer_span(&request));
    buffer_free(&request);
    return 0;
}
