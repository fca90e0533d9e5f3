/* connectors/bigquery/rows.h: the API's rows as RowBinary, in the types of exported Parquet. */
#ifndef CONNECTORS_BIGQUERY_ROWS_H
#define CONNECTORS_BIGQUERY_ROWS_H
#include "base/buffer.h"
#include "connectors/bigquery/schema.h"

/* row is {"f": [{"v": ...}]}, with timestamps in microseconds. The read plan must be that of these
 * fields. */
MUST_CHECK enum status bigquery_row_encode(struct bigquery_fields fields,
                                           const struct read_plan *read_plan, const json_t *row,
                                           struct buffer *out, struct error *err);
#endif
