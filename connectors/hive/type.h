/* connectors/hive/type.h: Hive's types as ClickHouse's, and back. */
#ifndef CONNECTORS_HIVE_TYPE_H
#define CONNECTORS_HIVE_TYPE_H
#include "rewriter/types/types.h"

/* Takes a Metastore's spelling, such as "map<string,array<int>>". NULL if ClickHouse has no such
 * type, as for a uniontype. A String's `name` is Hive's: "string", "char", "binary" ... */
const struct type *hive_type_parse(struct arena *arena, const char *spelling);

/* The nearest type that Hive and Spark have too. Only nanoseconds may not fit it, and only without
 * has_nanoseconds. Times are put in that zone. */
const struct type *hive_type_holding(struct arena *arena, const struct type *type, const char *zone,
                                     bool has_nanoseconds);
/* HiveQL for a type that hive_type_holding gave. */
const char *hive_type_print(struct arena *arena, const struct type *type);

/* The name with '_' for each character that Hive refuses in one. */
const char *hive_column_name(struct arena *arena, const char *name);
const char *hive_quote_name(struct arena *arena, const char *name);
#endif
