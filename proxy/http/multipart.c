#include "proxy/http/multipart.h"

#include "base/text.h"
#include "proxy/http/head.h"

struct part {
    struct span whole; /* From its delimiter to the next. */
    struct span content;
    struct span field; /* Its name. Empty for a file. */
};

/* The value of `key=` among a header's parameters. */
static struct span attribute(struct span header, const char *key)
{
    size_t key_size = strlen(key);
    for (const char *mark; header.size && (mark = memchr(header.data, ';', header.size));) {
        header = span_trim(span_after(header, (size_t)(mark - header.data) + 1));
        if (header.size <= key_size || strncasecmp(header.data, key, key_size) != 0)
            continue;
        bool quoted = header.data[key_size] == '"';
        struct span value = span_after(header, key_size + quoted);
        const char *end = memchr(value.data, quoted ? '"' : ';', value.size);
        return (struct span){value.data, end ? (size_t)(end - value.data) : value.size};
    }
    return (struct span){0};
}

struct span multipart_boundary(struct span content_type)
{
    static const char type[] = "multipart/form-data";
    bool is_form =
        content_type.size > strlen(type) && strncasecmp(content_type.data, type, strlen(type)) == 0;
    return is_form ? attribute(content_type, "boundary=") : (struct span){0};
}

/* Where the next line that starts with "--boundary" begins, or the body's size. */
static size_t find_delimiter(struct span body, size_t from, struct span boundary)
{
    for (const char *found; from < body.size; from = (size_t)(found - body.data) + 1) {
        found = memmem(body.data + from, body.size - from, boundary.data, boundary.size);
        if (!found)
            break;
        size_t at = (size_t)(found - body.data);
        if (at >= 2 && found[-1] == '-' && found[-2] == '-' && (at == 2 || found[-3] == '\n'))
            return at - 2;
    }
    return body.size;
}

static bool next_part(struct span *body, struct span boundary, struct part *part)
{
    *body = span_after(*body, find_delimiter(*body, 0, boundary));
    if (!body->size)
        return false;
    size_t size = find_delimiter(*body, boundary.size + 2, boundary);
    *part = (struct part){.whole = {body->data, size}, .content = {body->data, size}};
    struct header header;
    bool in_content = false;
    while (!in_content && header_next(&part->content, &header)) {
        in_content = header.line.size <= 2;
        if (span_is_nocase(header.name, "Content-Disposition") &&
            !attribute(header.value, "filename=").data)
            part->field = attribute(header.value, "name=");
    }
    if (!in_content)
        part->field = (struct span){0};
    if (size < body->size && part->content.size >= 2)
        part->content.size -= 2; /* That CRLF belongs to the delimiter. */
    *body = span_after(*body, size);
    return true;
}

void multipart_read_query(struct span body, struct span boundary, struct buffer *out)
{
    for (struct part part; next_part(&body, boundary, &part);)
        if (span_is_nocase(part.field, "query"))
            buffer_append(out, part.content.data, part.content.size);
}

struct span query_parameter_name(struct span field)
{
    static const char prefix[] = "param_";
    bool is_parameter =
        field.size > strlen(prefix) && memcmp(field.data, prefix, strlen(prefix)) == 0;
    return is_parameter ? span_after(field, strlen(prefix)) : (struct span){0};
}

bool multipart_next_parameter(struct span *body, struct span boundary, struct span *name,
                              struct span *value)
{
    for (struct part part; next_part(body, boundary, &part);) {
        *name = query_parameter_name(part.field);
        *value = part.content;
        if (name->size)
            return true;
    }
    return false;
}

void multipart_replace_query(struct span body, struct span boundary, struct span sql,
                             bool keeps_parameters, struct buffer *out)
{
    buffer_printf(out, "--%.*s\r\nContent-Disposition: form-data; name=\"query\"\r\n\r\n",
                  (int)boundary.size, boundary.data);
    buffer_append(out, sql.data, sql.size);
    buffer_append_string(out, "\r\n");
    for (struct part part; next_part(&body, boundary, &part);)
        if (!span_is_nocase(part.field, "query") &&
            (keeps_parameters || !query_parameter_name(part.field).size))
            buffer_append(out, part.whole.data, part.whole.size);
}
