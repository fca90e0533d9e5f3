/* rewriter/bigquery_lines.h: reads JSON lines by the rules of `bq load`, in SQL. The server's own
 * JSON formats drop unknown keys and fill in missing ones, and cannot say on which line. No I/O. */
#ifndef REWRITER_BIGQUERY_LINES_H
#define REWRITER_BIGQUERY_LINES_H
#include "rewriter/bigquery_schema.h"

struct layout bigquery_lines_layout(struct arena *arena, struct bigquery_fields fields,
                                    bool ignore_unknown_values);
#endif
