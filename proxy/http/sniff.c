#include "proxy/http/sniff.h"

#include "base/text.h"
#include "base/url.h"
#include "parser/recognize.h"
#include "proxy/decode.h"
#include "proxy/http/multipart.h"

/* Enough to tell an INSERT, so that its data is not decompressed. */
#define FIRST_SNIFF_SIZE (4 * KIB)
/* A compression frame of the usual size must arrive whole before any of it can be read. */
#define MAX_HELD_BODY (MAX_STATEMENT_SIZE + 256 * KIB)

static bool is_query_endpoint(const struct request_head *head)
{
    return (head->path.size == 1 || span_is_nocase(head->path, "/query")) &&
           word_in(head->method, "POST GET HEAD");
}

static bool append_body(const struct request_head *head, struct span body, size_t limit,
                        struct buffer *text)
{
    struct span encoding = head->content_encoding;
    struct span boundary = multipart_boundary(head->content_type);
    if (boundary.size) {
        multipart_read_query(body, boundary, text);
        return true;
    }
    bool framed = head_parameter_is_on(head, "decompress");
    bool encoded = encoding.size && !span_is_nocase(encoding, "none");
    if (!encoded && !framed) {
        buffer_append(text, body.data, body.size < limit ? body.size : limit);
        return true;
    }
    if (!encoded || !framed)
        return framed ? decode_frames(body, limit, text)
                      : decode_content(encoding, body, limit, text);
    struct buffer frames = {0};
    bool sound = decode_content(encoding, body, MAX_HELD_BODY, &frames) &&
                 decode_frames(buffer_span(&frames), limit, text);
    buffer_free(&frames);
    return sound;
}

static enum route sniff_up_to(const struct request_head *head, struct span body, bool complete,
                              size_t limit, struct buffer *text)
{
    size_t from_url = text->size;
    bool sound = !body.size || append_body(head, body, limit, text);
    bool cut = text->size - from_url >= limit;
    enum verdict verdict = recognize(buffer_span(text), complete && !cut);
    if (verdict == VERDICT_FORWARD || (!sound && verdict == VERDICT_UNDECIDED))
        return ROUTE_FORWARD;
    if (cut && limit == FIRST_SNIFF_SIZE) {
        text->size = from_url;
        return sniff_up_to(head, body, complete, MAX_STATEMENT_SIZE + 1, text);
    }
    if (cut || body.size > MAX_HELD_BODY)
        return verdict == VERDICT_UNDECIDED ? ROUTE_FORWARD : ROUTE_TOO_LARGE;
    if (!sound) /* What did decode may be a shorter statement that means something else. */
        return ROUTE_UNREADABLE;
    return complete ? ROUTE_STATEMENT : ROUTE_WAIT;
}

enum route http_sniff(const struct request_head *head, struct span body, bool complete,
                      struct buffer *text)
{
    if (!is_query_endpoint(head))
        return ROUTE_FORWARD;
    struct span query = head_parameter(head, "query");
    text->size = 0;
    if (query.size) {
        text->size = url_decode_into(buffer_reserve(text, query.size), query, true);
        if (recognize_upload(buffer_span(text)))
            return ROUTE_UPLOAD;
        if (!multipart_boundary(head->content_type).size)
            buffer_append(text, "\n", 1);
    }
    return sniff_up_to(head, body, complete, FIRST_SNIFF_SIZE, text);
}
