/* proxy/http/head.h: reading and rewriting an HTTP request's head. No I/O; spans borrow the head.
 * llhttp checks the same bytes for framing. */
#ifndef PROXY_HTTP_HEAD_H
#define PROXY_HTTP_HEAD_H
#include "base/buffer.h"

/* ClickHouse takes a URL of 1 MiB. */
#define MAX_HEAD_SIZE (MIB + 256 * KIB)

/* A field that is absent has NULL data. */
struct request_head {
    struct span method;
    struct span target;
    struct span path;
    struct span query;   /* After the '?'. */
    struct span version; /* "HTTP/1.1" */
    struct span fields;  /* The header lines, each with its CRLF. */
    struct span content_encoding;
    struct span content_type;
    bool expects_continue;
    bool has_hop_names; /* Connection lists other headers to drop. */
};

enum head_scan { HEAD_PARTIAL, HEAD_WHOLE, HEAD_MALFORMED };

/* Looks for the blank line, going on from *scanned. Then *scanned is the head's size. */
enum head_scan head_find_end(struct span input, size_t *scanned);

/* Returns what is wrong with the head, or NULL. */
const char *head_parse(struct span text, struct request_head *head);

struct header {
    struct span line; /* With its CRLF. */
    struct span name;
    struct span value;
};

/* Takes one whole line off the front. The name is empty if the line has no colon. */
bool header_next(struct span *lines, struct header *header);
bool header_is_hop_by_hop(struct span name);

/* The first of that name. A parameter's value is still percent-encoded. */
struct span head_header(const struct request_head *head, const char *name);
struct span head_parameter(const struct request_head *head, const char *name);
bool head_parameter_is_on(const struct request_head *head, const char *name);
bool parameter_is_named(struct span encoded_name, const char *names);

/* The header lines for the upstream: without hop-by-hop ones and those in dropped, and with the
 * client's true address. */
void head_write_fields(const struct request_head *head, const char *dropped, const char *peer,
                       struct buffer *out);

bool head_has_login(const struct request_head *head);
/* Whether the server would see an empty password, by whichever carrier it prefers. */
bool head_is_passwordless(const struct request_head *head);
#endif
