/* connectors/hive/type.h: Hive's types as ClickHouse's, and back. */
#ifndef CONNECTORS_HIVE_TYPE_H
#define CONNECTORS_HIVE_TYPE_H
#include "rewriter/types/types.h"

#define MAX_DECIMAL_DIGITS 38

/* Takes a Metastore's spelling, such as "map<string,array<int>>". NULL if ClickHouse has no such
 * type, as for a uniontype. A String's `name` is Hive's: "string", "char", "binary" ... */
const struct type *hive_type_parse(struct arena *arena, const char *spelling);

bool hive_has_timestamps(struct fields columns); /* At any depth. */

/* HiveQL for a type that Hive has too. */
const char *hive_type_print(struct arena *arena, const struct type *type);
const char *hive_quote_name(struct arena *arena, const char *name);
#endif
