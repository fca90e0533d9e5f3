/* connectors/clickhouse/query.h: one of chgate's own queries. */
#ifndef CONNECTORS_CLICKHOUSE_QUERY_H
#define CONNECTORS_CLICKHOUSE_QUERY_H
#include "parser/ast.h"

#include <stdio.h>

struct clickhouse_progress {
    int64_t read_rows;
    int64_t read_bytes;
    int64_t written_rows; /* Materialized views' rows included. */
    int64_t written_bytes;
};

struct clickhouse_query {
    const char *sql;
    struct options settings;  /* They override the client's. */
    const char *id;           /* Replaces a query of this id and user on the same replica. */
    bool once;                /* Running it twice would be wrong. */
    size_t columns;           /* The answer's width. Set it if you index a row. */
    struct span data;         /* The rows of an "INSERT ... FORMAT f". */
    FILE *file;               /* Sent in place of data. */
    const char *encoding;     /* The Content-Encoding of data or file. */
    const char *content_type; /* Of the whole body. Optional. */

    /* Each is optional. row and its cells are valid during the call only. */
    enum status (*on_row)(void *context, struct strings row, struct error *err);
    void (*on_progress)(void *context, const struct clickhouse_progress *progress);
    enum status (*on_wait)(void *context, struct error *err); /* About 20 times a second. */
    void *context;

    struct clickhouse_progress summary; /* Set on success. */
};
#endif
