/* connectors/clickhouse/connection.h: a server and a login, and one HTTP request to it. */
#ifndef CONNECTORS_CLICKHOUSE_CONNECTION_H
#define CONNECTORS_CLICKHOUSE_CONNECTION_H
#include "base/stop.h"
#include "connectors/clickhouse/query.h"

/* The server's default. A longer query must raise max_query_size. */
#define DEFAULT_MAX_QUERY_SIZE (256 * KIB)
#define QUORUM_MAJORITY (-1)

/* Credentials as the client sent them. chgate replays them, and only the server checks them. */
struct login {
    struct strings headers;    /* "Name: value" */
    struct strings parameters; /* "name=value", percent-encoded. */
};

struct clickhouse {
    const char *url;
    struct login login;
    struct options settings; /* Sent with every query. */
    const struct stop *stop; /* Abandons the wait; the query itself runs on. See clickhouse_end. */
    bool defers_stop;        /* Ignore stop while the query shows signs of life. */
    struct http_client *http;
    struct arena *arena;
    bool is_plain;                    /* Skip fitting the settings to the server. See server.h. */
    const struct known_server *known; /* The server's settings and features. */
    struct rows constraints;          /* The user's, read after the server refuses a setting. */
    /* Empty, or a serverUUID(): then a load balancer cannot send a query to another replica. */
    char server[40];
    int alter_sync;   /* If set, DDL waits as that setting says, and for no replica that is down. */
    int quorum;       /* Once pinned: the user's insert_quorum if above 1, or QUORUM_MAJORITY. */
    char session[24]; /* An HTTP session that only that server has. */
};

/* Borrows its arguments. Connections close when arena is freed. */
NEVER_NULL struct clickhouse *clickhouse_new(struct arena *arena, const char *url,
                                             struct login login, const struct stop *stop);
/* The same server, user and settings on its own connection, for another thread or shard. */
NEVER_NULL struct clickhouse *clickhouse_clone(struct arena *arena, const struct clickhouse *ch);

/* The client's settings, the query's, and those that carry the query. */
struct options connection_settings(struct arena *arena, const struct clickhouse *ch,
                                   const struct clickhouse_query *query);
const char *connection_random_id(struct arena *arena);

/* How a query is sent. */
struct sending {
    const char *id;
    struct options settings;
    bool in_session;
    bool opens_session;
    /* As in http_request. A request without them is a probe, which times out sooner. */
    enum status (*on_wait)(void *context, struct error *err);
    bool (*is_alive)(void *context);
    void *context;
};

MUST_CHECK enum status connection_send(struct clickhouse *ch, struct clickhouse_query *query,
                                       const struct sending *sending, struct error *err);
#endif
