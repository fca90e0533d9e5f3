/* rewriter/sql/features.h: what some supported servers can do and others cannot. The SQL is written
 * by these, never by a version. connectors/clickhouse/server.h finds them out. */
#ifndef REWRITER_SQL_FEATURES_H
#define REWRITER_SQL_FEATURES_H
#include <stdbool.h>

enum feature {
    FEATURE_ROW_NUMBERS,     /* _row_number counts the rows of each file. */
    FEATURE_FILE_LISTS,      /* file() takes an array of paths. */
    FEATURE_ANY_DEPTH_GLOBS, /* Two stars and a slash also match no folder at all. */
    FEATURE_FAR_TIMES,       /* A DateTime64 works in the years 1 to 9999, not only 1900 to 2299. */
    FEATURE_NULLABLE_SCHEMAS, /* ORC columns and Arrow dictionaries are described as Nullable. */
    FEATURE_CHECKED_TIMES,    /* A far ORC or INT96 time is an error, and does not wrap round. */
    FEATURE_FAR_ORC_TIMES,    /* One in ORC can be read with fewer digits. */
    FEATURE_PARQUET_NULL_STRUCTS,  /* The required fields of a NULL struct read as NULL. */
    FEATURE_ARROW_NULL_STRUCTS,    /* Any field of one does. */
    FEATURE_JSON_KEYS_IN_ANY_CASE, /* JSONEachRow matches keys to columns ignoring case. */
    FEATURE_ASCII_TEST,            /* isValidASCII, which is four times as quick as isValidUTF8. */
    FEATURE_ABSOLUTE_PATHS,        /* _path keeps its first slash in storage that has no buckets. */
    FEATURE_USABLE_STRUCT_TYPES,   /* A struct is described as Nullable only if that is allowed. */
    FEATURE_WHOLE_WRITES,    /* No patch release of this version drops the end of a written file. */
    FEATURE_DEEP_LAMBDAS,    /* The time to plan nested lambdas does not double with each level. */
    FEATURE_LINEAR_PLANNING, /* Planning a function does not hash the subquery that it reads. */
    FEATURE_BLOB_ETAGS,    /* An Azure blob has an _etag also where it is named, and not listed. */
    FEATURE_LAKE_DELETES,  /* Iceberg's delete files and field ids, and Delta's deletion vectors. */
    FEATURE_NULL_EQUALITY, /* An equality delete of a value leaves the rows that have NULL. */
    FEATURE_PUFFIN_VECTORS, /* Iceberg's deletion vectors. */
    FEATURE_COUNT,
};

struct features {
    bool has[FEATURE_COUNT];
};

/* The first tested version that has it, for the message that refuses what needs it. */
const char *feature_since(enum feature feature);
/* A query that yields 1 if the server has it. NULL if trying it would take a file, and so a grant:
 * then the version decides. */
const char *feature_probe(enum feature feature);
#endif
