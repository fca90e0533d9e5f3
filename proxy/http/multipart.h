/* proxy/http/multipart.h: the query and its parameters, as fields of a multipart/form-data body. No
 * I/O. */
#ifndef PROXY_HTTP_MULTIPART_H
#define PROXY_HTTP_MULTIPART_H
#include "base/buffer.h"

/* Empty unless the Content-Type is multipart/form-data. */
struct span multipart_boundary(struct span content_type);

/* Appends the query fields, joined as the server joins them. The body may be cut anywhere. */
void multipart_read_query(struct span body, struct span boundary, struct buffer *out);

/* "day" for the field or URL parameter "param_day". Empty for any other. */
struct span query_parameter_name(struct span field);
/* Takes the body up to and with its next query parameter. */
bool multipart_next_parameter(struct span *body, struct span boundary, struct span *name,
                              struct span *value);

/* Appends the whole body, with one query field that holds sql in place of its own. */
void multipart_replace_query(struct span body, struct span boundary, struct span sql,
                             bool keeps_parameters, struct buffer *out);
#endif
