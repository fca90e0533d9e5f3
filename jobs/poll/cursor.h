/* jobs/poll/cursor.h: a sync's cursor column, in the ticks of connectors/poll.h. No I/O. */
#ifndef JOBS_POLL_CURSOR_H
#define JOBS_POLL_CURSOR_H
#include "parser/ast.h"
#include "rewriter/types/types.h"

struct cursor_column {
    const char *name;
    enum type_kind kind; /* TYPE_INTEGER, TYPE_DATE or TYPE_TIME. */
    int64_t lookback;    /* In ticks. */
};

/* Reads the options cursor and lookback. */
MUST_CHECK enum status cursor_of(struct fields columns, struct options options,
                                 struct cursor_column *cursor, struct error *err);

/* Where the next round starts reading, after one that saw `highest` at that second. */
int64_t cursor_floor(const struct cursor_column *cursor, int64_t highest, double now);

/* The ticks, over fetched files. */
const char *cursor_ticks_sql(struct arena *arena, const struct cursor_column *cursor);
/* A row's version, which grows with the cursor, over the source's columns as COLUMNS sees them. */
const char *cursor_version_sql(struct arena *arena, const struct cursor_column *cursor);
uint64_t cursor_version(const struct cursor_column *cursor, int64_t ticks);
#endif
