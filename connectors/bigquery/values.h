/* connectors/bigquery/values.h: SQL that reads a value from text, as `bq load` does. No I/O. */
#ifndef CONNECTORS_BIGQUERY_VALUES_H
#define CONNECTORS_BIGQUERY_VALUES_H
#include "connectors/bigquery/schema.h"

/* Takes the text as $x, and gives NULL if it is no value of the field's type. There is none where
 * any text will do. */
const char *bigquery_parser_sql(struct arena *arena, const struct bigquery_field *field);
#endif
