/* proxy/http/multipart.h: the `query` fields of a multipart/form-data body. No I/O. */
#ifndef PROXY_HTTP_MULTIPART_H
#define PROXY_HTTP_MULTIPART_H
#include "base/buffer.h"

/* Empty unless the Content-Type is multipart/form-data. */
struct span multipart_boundary(struct span content_type);

/* Appends the query fields, joined as the server joins them. The body may be cut anywhere. */
void multipart_read_query(struct span body, struct span boundary, struct buffer *out);

/* Appends the whole body, with one query field that holds sql in place of its own. */
void multipart_replace_query(struct span body, struct span boundary, struct span sql,
                             struct buffer *out);
#endif
