/* connectors/clickhouse/client.h: runs chgate's own queries over HTTP, as the caller. Blocking;
 * one thread at a time. The server's errors keep their code, and those worth another try are
 * ST_RETRY. Nothing is retried here. Success means that the whole answer came: see answer.h.
 * A query is waited for as long as the server shows that it runs: see watch.h. */
#ifndef CONNECTORS_CLICKHOUSE_CLIENT_H
#define CONNECTORS_CLICKHOUSE_CLIENT_H
#include "base/stop.h"
#include "parser/ast.h"

#include <stdio.h>

/* The server's default. A longer query must raise max_query_size. */
#define DEFAULT_MAX_QUERY_SIZE (256 * KIB)

/* Credentials as the client sent them. chgate replays them and never judges them. */
struct login {
    struct strings headers;    /* "Name: value" */
    struct strings parameters; /* "name=value", percent-encoded. */
};

struct clickhouse {
    const char *url;
    struct login login;
    struct options settings; /* Sent with every query. */
    const struct stop *stop; /* Abandons the wait; the query itself runs on. See clickhouse_end. */
    bool defers_stop;        /* Then a stop abandons only a query that shows no sign of life. */
    struct http_client *http;
    struct arena *arena;
    bool is_plain; /* Its settings go as they are. Otherwise see server.h, for: */
    const struct known_server *known; /* what the server has, */
    struct rows constraints; /* and what the user's profile forbids, once that has mattered. */
    /* Empty, or a serverUUID(): then a load balancer cannot send a query to another replica. */
    char server[40];
    char session[24]; /* An HTTP session that only that server has. */
};

struct clickhouse_progress {
    int64_t read_rows;
    int64_t read_bytes;
    int64_t written_rows; /* Materialized views' rows included. */
    int64_t written_bytes;
};

struct clickhouse_query {
    const char *sql;
    struct options settings; /* Over the client's. */
    const char *id;          /* Replaces a query of this id and user on the same replica. */
    bool once;               /* Running it twice would be wrong. */
    size_t columns;          /* Optional: how many the answer must have. */
    struct span data;        /* Follows "INSERT ... FORMAT f", */
    FILE *file;              /* or this does, */
    const char *encoding;    /* in this Content-Encoding. */

    /* Each is optional. row and its cells are valid during the call only. */
    enum status (*on_row)(void *context, struct strings row, struct error *err);
    void (*on_progress)(void *context, const struct clickhouse_progress *progress);
    enum status (*on_wait)(void *context, struct error *err); /* About 20 times a second. */
    void *context;

    struct clickhouse_progress summary; /* Set on success. */
};

/* Borrows its arguments. Connections close when arena is freed. */
NEVER_NULL struct clickhouse *clickhouse_new(struct arena *arena, const char *url,
                                             struct login login, const struct stop *stop);
/* The same server, user and settings on its own connection, for another thread or shard. */
NEVER_NULL struct clickhouse *clickhouse_clone(struct arena *arena, const struct clickhouse *ch);

MUST_CHECK enum status clickhouse_run(struct clickhouse *ch, struct clickhouse_query *query,
                                      struct error *err);
/* For the short queries that watch another. */
MUST_CHECK enum status clickhouse_run_unwatched(struct clickhouse *ch,
                                                struct clickhouse_query *query, struct error *err);
MUST_CHECK enum status clickhouse_execute(struct clickhouse *ch, const char *sql,
                                          struct error *err);
/* For small results. */
MUST_CHECK enum status clickhouse_select(struct clickhouse *ch, struct arena *arena,
                                         const char *sql, struct rows *rows, struct error *err);
MUST_CHECK enum status clickhouse_collect(struct clickhouse *ch, struct arena *arena,
                                          struct clickhouse_query query, struct rows *rows,
                                          struct error *err);
/* Fails unless there is exactly one row. */
MUST_CHECK enum status clickhouse_row(struct clickhouse *ch, struct arena *arena,
                                      struct clickhouse_query query, struct strings *row,
                                      struct error *err);
/* The first cell, or NULL if there are no rows. */
MUST_CHECK enum status clickhouse_value(struct clickhouse *ch, struct arena *arena, const char *sql,
                                        const char **value, struct error *err);
/* Returns once the user's query of this id runs no more. Needs no grant. Behind a load balancer
 * it reaches one replica only, so it saves work and fences nothing. */
MUST_CHECK enum status clickhouse_end(struct clickhouse *ch, const char *id, struct error *err);
#endif
