/* proxy/http/sniff.h: puts a request's SQL together as the server would, and asks whether it is
 * ours. No I/O. */
#ifndef PROXY_HTTP_SNIFF_H
#define PROXY_HTTP_SNIFF_H
#include "proxy/http/head.h"

enum route {
    ROUTE_FORWARD,
    ROUTE_WAIT,       /* More of the body is needed. */
    ROUTE_STATEMENT,  /* text holds all of it. */
    ROUTE_UPLOAD,     /* text holds all of it, and the body is its data. */
    ROUTE_TOO_LARGE,  /* Starts like our statement, so it is refused. */
    ROUTE_UNREADABLE, /* Starts like our statement, but cannot be decoded. */
};

/* body is what has arrived so far, without chunk framing. Overwrites text. */
enum route http_sniff(const struct request_head *head, struct span body, bool complete,
                      struct buffer *text);
#endif
