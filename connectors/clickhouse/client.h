/* connectors/clickhouse/client.h: runs chgate's own queries over HTTP, as the caller. Blocking;
 * one thread at a time. The server's errors keep their code, and those worth another try are
 * ST_RETRY. Nothing is retried here. Success means that the whole answer came: see answer.h.
 * A query is waited for as long as the server shows that it runs: see watch.h. */
#ifndef CONNECTORS_CLICKHOUSE_CLIENT_H
#define CONNECTORS_CLICKHOUSE_CLIENT_H
#include "connectors/clickhouse/connection.h"

MUST_CHECK enum status clickhouse_run(struct clickhouse *ch, struct clickhouse_query *query,
                                      struct error *err);
MUST_CHECK enum status clickhouse_execute(struct clickhouse *ch, const char *sql,
                                          struct error *err);
/* For small results. Every row has that many cells, and only a Nullable one can be NULL. */
MUST_CHECK enum status clickhouse_select(struct clickhouse *ch, struct arena *arena,
                                         const char *sql, size_t columns, struct rows *rows,
                                         struct error *err);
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
