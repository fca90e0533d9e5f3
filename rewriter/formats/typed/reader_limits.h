/* rewriter/formats/typed/reader_limits.h: where an older server's reader of typed files would
 * change a value, it is made exact or the input is refused. No I/O. */
#ifndef REWRITER_FORMATS_TYPED_READER_LIMITS_H
#define REWRITER_FORMATS_TYPED_READER_LIMITS_H
#include "rewriter/formats/read_plan.h"
#include "rewriter/sql/features.h"

#define NEW_PARQUET_READER "input_format_parquet_use_native_reader_v3"
#define NEW_ARROW_READER "input_format_arrow_use_native_reader"

/* The settings under which to DESCRIBE a file of that format. */
struct options reader_describe_settings(struct arena *arena, struct features features,
                                        const char *format);

/* The described fields, with types that this server also accepts in a query. */
struct fields reader_usable_fields(struct arena *arena, struct features features,
                                   struct fields fields);

/* Refuses a schema whose records this server would take minutes to plan the reading of. */
MUST_CHECK enum status reader_check_depth(struct features features, struct fields schema,
                                          struct error *err);

/* What DESCRIBE and the footer have shown of a file. */
struct described_file {
    struct fields fields;
    bool has_int96;
};

/* Adds the settings and checks that this server needs. An error follows the file's name. */
MUST_CHECK enum status reader_limits_apply(struct arena *arena, struct features features,
                                           struct described_file file, struct read_plan *read_plan,
                                           struct error *err);
#endif
