#include "proxy/http/head.h"

#include "base/text.h"
#include "base/url.h"

#include <openssl/evp.h>

#define LONGEST_KNOWN_NAME 64

enum head_scan head_find_end(struct span input, size_t *scanned)
{
    for (const char *end; (end = memchr(input.data + *scanned, '\n', input.size - *scanned));) {
        size_t at = (size_t)(end - input.data);
        *scanned = at + 1;
        if (at == 0 || end[-1] != '\r')
            return HEAD_MALFORMED;
        if (at >= 2 && end[-2] == '\n')
            return HEAD_WHOLE;
    }
    *scanned = input.size;
    return HEAD_PARTIAL;
}

bool header_next(struct span *lines, struct header *header)
{
    const char *end = lines->size ? memchr(lines->data, '\n', lines->size) : NULL;
    if (!end)
        return false;
    struct span line = {lines->data, (size_t)(end - lines->data) + 1};
    const char *colon = memchr(line.data, ':', line.size);
    size_t name_size = colon ? (size_t)(colon - line.data) : 0;
    *header =
        (struct header){line, {line.data, name_size}, span_trim(span_after(line, name_size + 1))};
    *lines = span_after(*lines, line.size);
    return true;
}

bool header_is_hop_by_hop(struct span name)
{
    /* Transfer-Encoding stays, since bodies are relayed with their framing. */
    return span_is_nocase(name, "Connection") || span_is_nocase(name, "Keep-Alive") ||
           span_is_nocase(name, "Proxy-Connection") || span_is_nocase(name, "TE") ||
           span_is_nocase(name, "Upgrade") || span_is_nocase(name, "Proxy-Authorization");
}

static const char *parse_request_line(struct span line, struct request_head *head)
{
    const char *first = memchr(line.data, ' ', line.size);
    const char *last = memrchr(line.data, ' ', line.size);
    if (!first || last - first < 2)
        return "the request line is not METHOD TARGET VERSION";
    head->method = (struct span){line.data, (size_t)(first - line.data)};
    head->target = head->path = (struct span){first + 1, (size_t)(last - first - 1)};
    head->version = span_trim(span_after(line, (size_t)(last - line.data)));
    if (!span_is_nocase(head->version, "HTTP/1.1") && !span_is_nocase(head->version, "HTTP/1.0"))
        return "only HTTP/1.1 and HTTP/1.0 are spoken";
    bool unescaped = false;
    for (size_t i = 0; i < head->target.size; i++)
        unescaped |= (unsigned char)head->target.data[i] <= ' ';
    if (unescaped)
        return "the URL holds a space or control character";
    const char *mark = memchr(head->target.data, '?', head->target.size);
    if (mark) {
        head->path.size = (size_t)(mark - head->target.data);
        head->query = span_after(head->target, head->path.size + 1);
    }
    return NULL;
}

static const char *note_header(const struct header *header, struct request_head *head,
                               bool *chunked)
{
    struct span name = header->name, value = header->value;
    if (!name.size || span_trim(name).size != name.size ||
        memchr(header->line.data, '\r', header->line.size - 2))
        return "a header line is malformed";
    if (span_is_nocase(name, "Transfer-Encoding")) {
        if (*chunked || !span_is_nocase(value, "chunked") || head->version.data[7] == '0')
            return "Transfer-Encoding may only be 'chunked', once, in HTTP/1.1";
        *chunked = true;
    } else if (span_is_nocase(name, "Content-Encoding") && !head->content_encoding.data) {
        head->content_encoding = value;
    } else if (span_is_nocase(name, "Content-Type") && !head->content_type.data) {
        head->content_type = value;
    } else if (span_is_nocase(name, "Expect")) {
        head->expects_continue = span_is_nocase(value, "100-continue");
    } else if (span_is_nocase(name, "Connection")) {
        head->has_hop_names |= !word_in(value, "keep-alive close");
    }
    return NULL;
}

const char *head_parse(struct span text, struct request_head *head)
{
    struct header header;
    *head = (struct request_head){0};
    text.size -= 2;
    const char *problem = header_next(&text, &header) ? parse_request_line(header.line, head)
                                                      : "the request is empty";
    head->fields = text;
    for (bool chunked = false; !problem && header_next(&text, &header);)
        problem = note_header(&header, head, &chunked);
    return problem;
}

struct span head_header(const struct request_head *head, const char *name)
{
    struct header header;
    for (struct span lines = head->fields; header_next(&lines, &header);)
        if (span_is_nocase(header.name, name))
            return header.value;
    return (struct span){0};
}

bool parameter_is_named(struct span encoded_name, const char *names)
{
    char name[LONGEST_KNOWN_NAME];
    if (encoded_name.size > sizeof name)
        return false;
    struct span decoded = {name, url_decode_into(name, encoded_name, true)};
    return word_in(decoded, names); /* The server ignores case here too. */
}

struct span head_parameter(const struct request_head *head, const char *name)
{
    struct span rest = head->query, key, value;
    while (url_next_parameter(&rest, &key, &value))
        if (parameter_is_named(key, name))
            return value;
    return (struct span){0};
}

bool head_parameter_is_on(const struct request_head *head, const char *name)
{
    struct span value = head_parameter(head, name);
    return value.size && word_in(value, "1 true");
}

/* A client must not have us drop the headers that frame its body. */
static bool named_by_connection(const struct request_head *head, struct span name)
{
    if (word_in(name, "Content-Length Transfer-Encoding Content-Encoding Content-Type Host "
                      "Authorization X-ClickHouse-User X-ClickHouse-Key"))
        return false;
    struct span list = head_header(head, "Connection");
    while (list.size) {
        const char *comma = memchr(list.data, ',', list.size);
        size_t size = comma ? (size_t)(comma - list.data) : list.size;
        struct span item = span_trim((struct span){list.data, size});
        if (item.size == name.size && strncasecmp(item.data, name.data, name.size) == 0)
            return true;
        list = span_after(list, size + (comma != NULL));
    }
    return false;
}

void head_write_fields(const struct request_head *head, const char *dropped, const char *peer,
                       struct buffer *out)
{
    struct header header;
    for (struct span lines = head->fields; header_next(&lines, &header);) {
        struct span name = header.name;
        if (!header_is_hop_by_hop(name) && !span_is_nocase(name, "X-Forwarded-For") &&
            !word_in(name, dropped) && !(head->has_hop_names && named_by_connection(head, name)))
            buffer_append(out, header.line.data, header.line.size);
    }
    buffer_append_string(out, "X-Forwarded-For: ");
    buffer_append_string(out, peer);
    buffer_append_string(out, "\r\n");
}

static bool basic_has_password(struct span authorization)
{
    static const char scheme[] = "Basic ";
    if (authorization.size < sizeof scheme || strncasecmp(authorization.data, scheme, 6) != 0)
        return authorization.size > 10 && strncmp(authorization.data, "Negotiate ", 10) == 0;
    struct span encoded = span_trim(span_after(authorization, 6));
    struct arena *arena = arena_new();
    char *pair = arena_alloc(arena, encoded.size + 1);
    int size = EVP_DecodeBlock((unsigned char *)pair, (const unsigned char *)encoded.data,
                               (int)encoded.size);
    const char *colon = size > 0 ? strchr(pair, ':') : NULL;
    bool has_password = colon && colon[1];
    arena_free(arena);
    return has_password;
}

bool head_has_login(const struct request_head *head)
{
    return head_header(head, "Authorization").data || head_header(head, "X-ClickHouse-User").data ||
           head_header(head, "X-ClickHouse-Key").data || head_parameter(head, "user").data ||
           head_parameter(head, "password").data;
}

bool head_is_passwordless(const struct request_head *head)
{
    struct span key = head_header(head, "X-ClickHouse-Key");
    struct span password = head_parameter(head, "password");
    if (key.data || head_header(head, "X-ClickHouse-User").data)
        return !key.size;
    if (password.data || head_parameter(head, "user").data)
        return !password.size;
    return !basic_has_password(head_header(head, "Authorization"));
}
