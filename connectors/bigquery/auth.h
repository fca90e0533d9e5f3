/* connectors/bigquery/auth.h: Google's OAuth tokens, from a key or from the host. */
#ifndef CONNECTORS_BIGQUERY_AUTH_H
#define CONNECTORS_BIGQUERY_AUTH_H
#include "base/json.h"
#include "connectors/connector.h"

enum google_scope {
    GOOGLE_SCOPE_ALL,
    GOOGLE_SCOPE_READ_BUCKETS, /* For ClickHouse. Only a service account's key can narrow it. */
    GOOGLE_SCOPES,
};

struct google_auth {
    struct arena *arena;
    const struct stop *stop;
    struct http_client *http;
    const json_t *key; /* NULL for the metadata server, and for no identity at all. */
    bool uses_metadata;
    struct google_token {
        const char *text;
        double expires;
        double lifetime;
    } tokens[GOOGLE_SCOPES];
};

/* Checks the text of a key. Never reads a file or runs a command that the key names. */
MUST_CHECK enum status google_key_parse(struct arena *arena, const char *text, const json_t **key,
                                        struct error *err);

/* The source's credentials, or else the operator's identity, which goes only to the operator's
 * endpoints. With an endpoint of its own and no credentials, a source is anonymous. */
MUST_CHECK enum status google_auth_open(struct arena *arena, const struct source *source,
                                        const struct stop *stop, struct google_auth *auth,
                                        struct error *err);

/* A token with at least half of its life left, or NULL for an anonymous source. */
MUST_CHECK enum status google_token(struct google_auth *auth, enum google_scope scope,
                                    const char **token, struct error *err);
void google_forget_tokens(struct google_auth *auth);

/* Whether a Google service means "try again" by this HTTP status alone. */
bool google_status_is_transient(long status);
#endif
