/* connectors/bigquery/api.h: calls to BigQuery's REST API. Each must be safe to send twice. */
#ifndef CONNECTORS_BIGQUERY_API_H
#define CONNECTORS_BIGQUERY_API_H
#include "connectors/bigquery/auth.h"

struct bigquery {
    const struct source *source;
    const struct stop *stop;
    struct google_auth auth;
    const char *url; /* Up to "projects/". */
};

struct bigquery_call {
    const char *path;       /* From "projects/" on. */
    json_t *body;           /* NULL for a GET. */
    const char *permission; /* What it needs, to be named if it is denied. */

    long status;   /* Set even on failure; 0 if there was no answer. */
    json_t *reply; /* Lives in the arena of the call. */
};

/* Opens no connection. */
MUST_CHECK enum status bigquery_open(struct arena *arena, const struct source *source,
                                     const struct stop *stop, struct bigquery *api,
                                     struct error *err);

/* Retries for a while what Google says may pass, and then returns ST_RETRY. */
MUST_CHECK enum status bigquery_send(struct bigquery *api, struct arena *arena,
                                     struct bigquery_call *call, struct error *err);

/* From an ErrorProto, such as a job's errorResult. ST_RETRY if a new job may succeed. */
enum status bigquery_failure(const json_t *error, const char *permission, struct error *err);

/* A 64-bit integer, which travels as a string. 0 if it is absent. */
int64_t bigquery_count(const json_t *object, const char *key);
/* The member at a path such as "status.state", or NULL. */
json_t *bigquery_member(const json_t *object, const char *path);
#endif
