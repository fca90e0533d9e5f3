/* connectors/http.h: blocking HTTP requests, for worker threads. Redirects are not followed. */
#ifndef CONNECTORS_HTTP_H
#define CONNECTORS_HTTP_H
#include "base/arena.h"
#include "base/stop.h"

#include <stdio.h>

struct http_client;

struct http_request {
    const char *method; /* NULL means POST. */
    const char *url;
    struct strings headers; /* "Name: value" */
    struct span body[2];    /* Sent one after the other. */
    FILE *body_file;        /* Sent after body, from its start. */
    /* libcurl sends a request again if a reused connection dies before the first byte of the
     * answer. This takes a new connection, so that it is sent at most once. */
    bool once;
    bool direct;          /* Ignore the proxy variables of the environment. */
    bool to_upstream;     /* Direct, and with the upstream's trust. */
    long timeout_seconds; /* 0: give up after the operator's limit on silence. */
    bool is_probe;        /* Give up after a quarter of that limit. */
    const struct stop *stop;
    bool defers_stop; /* A stop only shortens the limit on silence, to a few seconds. */
    /* Optional: signs it for S3. It then needs an x-amz-content-sha256 header. */
    const char *access_key_id;
    const char *secret_access_key;

    /* Each is optional. on_body replaces response.body; on_wait runs about 20 times a second.
     * A status other than ST_OK abandons the request. */
    void (*on_header)(void *context, struct span name, struct span value);
    enum status (*on_body)(void *context, long status, struct span data, struct error *err);
    enum status (*on_wait)(void *context, struct error *err);
    bool (*is_alive)(void *context); /* Asked during a silence. True counts as a sign of life. */
    void *context;
};

struct http_response {
    long status;
    struct span body; /* Terminated. Valid until the client's next request. */
};

void http_start_library(void); /* Once, before any thread starts. */

struct upstream_trust {
    const char *ca_file; /* NULL: the system's. */
    bool verifies;
};
/* Borrows trust for good. Any thread. */
void http_trust_upstreams(const struct upstream_trust *trust);

/* Keeps connections open until arena is freed. One thread at a time. */
struct http_client *http_client_new(struct arena *arena);

/* Any HTTP status is ST_OK. A network failure is ST_RETRY. */
MUST_CHECK enum status http_send(struct http_client *client, const struct http_request *request,
                                 struct http_response *response, struct error *err);
#endif
