#include "rewriter/sql/features.h"

static const struct {
    const char *since;
    const char *probe;
} features[FEATURE_COUNT] = {
    [FEATURE_ROW_NUMBERS] = {.since = "26.3"},
    [FEATURE_FILE_LISTS] = {.since = "26.7"},
    [FEATURE_ANY_DEPTH_GLOBS] = {.since = "26.7"},
    [FEATURE_FAR_TIMES] = {"26.7", "SELECT toYear(toDateTime64('9999-12-31', 3, 'UTC')) = 9999 AND "
                                   "toYear(toDateTime64('0001-01-01', 3, 'UTC')) = 1"},
    [FEATURE_NULLABLE_SCHEMAS] = {.since = "26.3"},
    [FEATURE_CHECKED_TIMES] = {.since = "26.3"},
    [FEATURE_FAR_ORC_TIMES] = {.since = "26.7"},
    [FEATURE_PARQUET_NULL_STRUCTS] = {.since = "26.3"},
    [FEATURE_ARROW_NULL_STRUCTS] = {.since = "26.7"},
    [FEATURE_JSON_KEYS_IN_ANY_CASE] = {"26.7", "SELECT count() FROM system.settings WHERE name = "
                                               "'input_format_column_name_matching_mode'"},
    [FEATURE_ASCII_TEST] = {.since = "26.3"},
    [FEATURE_USABLE_STRUCT_TYPES] = {.since = "26.7"},
    [FEATURE_WHOLE_WRITES] = {"26.7", "SELECT NOT match(version(), '^26[.][1-6][.]')"},
    [FEATURE_DEEP_LAMBDAS] = {.since = "26.7"},
    [FEATURE_LINEAR_PLANNING] = {.since = "26.7"},
    [FEATURE_BLOB_ETAGS] = {.since = "26.7"},
    [FEATURE_LAKE_DELETES] = {.since = "26.7"},
    [FEATURE_NULL_EQUALITY] = {.since = "26.12"},
    [FEATURE_PUFFIN_VECTORS] = {.since = "26.12"},
    /* It came between 26.7 and 26.12. Taking the slash off does no harm where there is none. */
    [FEATURE_ABSOLUTE_PATHS] = {.since = "26.8"},
};

const char *feature_since(enum feature feature)
{
    return features[feature].since;
}

const char *feature_probe(enum feature feature)
{
    return features[feature].probe;
}
