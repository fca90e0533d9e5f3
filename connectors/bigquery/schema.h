/* connectors/bigquery/schema.h: BigQuery's schemas, as its API and schema.json files spell them,
 * and the ClickHouse types that hold their values. No I/O. */
#ifndef CONNECTORS_BIGQUERY_SCHEMA_H
#define CONNECTORS_BIGQUERY_SCHEMA_H
#include "base/json.h"
#include "rewriter/formats/read_plan.h"

enum bigquery_kind {
    BIGQUERY_STRING,
    BIGQUERY_BYTES,
    BIGQUERY_INTEGER,
    BIGQUERY_FLOAT,
    BIGQUERY_BOOLEAN,
    BIGQUERY_NUMERIC,
    BIGQUERY_BIGNUMERIC,
    BIGQUERY_DATE,
    BIGQUERY_TIME,
    BIGQUERY_DATETIME,
    BIGQUERY_TIMESTAMP,
    BIGQUERY_JSON,
    BIGQUERY_GEOGRAPHY,
    BIGQUERY_INTERVAL,
    BIGQUERY_RANGE,
    BIGQUERY_RECORD,
};

enum bigquery_mode { BIGQUERY_NULLABLE, BIGQUERY_REQUIRED, BIGQUERY_REPEATED };

struct bigquery_fields {
    struct bigquery_field *items;
    size_t count;
};

struct bigquery_field {
    const char *name;
    const char *path; /* From the row, with dots. */
    enum bigquery_kind kind;
    enum bigquery_mode mode;
    int precision; /* Of a decimal. */
    int scale;
    const char *description; /* May be NULL. */
    struct bigquery_fields fields;
};

/* Takes an array of fields, which it borrows. Fails on a type that ClickHouse cannot hold. */
MUST_CHECK enum status bigquery_schema_parse(struct arena *arena, const json_t *array,
                                             struct bigquery_fields *fields, struct error *err);
/* Takes a schema.json, or bq's short form. */
MUST_CHECK enum status bigquery_schema_read(struct arena *arena, const char *text,
                                            struct bigquery_fields *fields, struct error *err);

const char *bigquery_kind_name(enum bigquery_kind kind);
const struct bigquery_field *bigquery_field_find(struct bigquery_fields fields, const char *name);

/* The columns of a table that holds such rows. Their times name no zone. */
struct fields bigquery_declared(struct arena *arena, struct bigquery_fields fields);
struct options bigquery_comments(struct arena *arena, struct bigquery_fields fields);

/* How to read exported Parquet, in which GEOGRAPHY, INTERVAL and RANGE are text. The file's own
 * schema would not tell DATETIME from TIMESTAMP. */
struct read_plan bigquery_parquet_read_plan(struct arena *arena, struct bigquery_fields fields);
#endif
