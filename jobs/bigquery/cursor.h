/* jobs/bigquery/cursor.h: a sync's cursor column as a count of ticks: microseconds for a time, days
 * for a date, and an integer as it is. No I/O. */
#ifndef JOBS_BIGQUERY_CURSOR_H
#define JOBS_BIGQUERY_CURSOR_H
#include "connectors/bigquery/schema.h"

struct cursor {
    struct bigquery_field field;
    int64_t lookback; /* In ticks. */
};

/* Reads the options cursor and lookback. */
MUST_CHECK enum status cursor_of(struct bigquery_fields fields, struct options options,
                                 struct cursor *cursor, struct error *err);

/* Where the next round starts reading, after one that saw `highest` at that time of day. */
int64_t cursor_floor(const struct cursor *cursor, int64_t highest, double now);

/* GoogleSQL for the rows from floor on. A row without a value may be new at any time. */
const char *cursor_condition(struct arena *arena, const struct cursor *cursor, int64_t floor);
/* ClickHouse SQL for the ticks, over exported files. */
const char *cursor_ticks_sql(struct arena *arena, const struct cursor *cursor);
/* A UInt64 that grows with it, over the source's columns as COLUMNS sees them. */
const char *cursor_version_sql(struct arena *arena, const struct cursor *cursor);
#endif
