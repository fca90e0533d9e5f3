/* connectors/bigquery/lines.h: reads JSON lines by the rules of `bq load`, in SQL. The server's own
 * JSON formats drop unknown keys and fill in missing ones, and cannot say on which line. No I/O. */
#ifndef CONNECTORS_BIGQUERY_LINES_H
#define CONNECTORS_BIGQUERY_LINES_H
#include "connectors/bigquery/schema.h"

struct read_plan bigquery_lines_read_plan(struct arena *arena, struct bigquery_fields fields,
                                          bool ignore_unknown_values,
                                          struct text_encoding encoding);
#endif
