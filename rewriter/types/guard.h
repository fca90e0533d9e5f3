/* rewriter/types/guard.h: values that fail the query which reads them, if they are flawed. Each
 * carries its own check, so it suits a view, whose readers may take any of its columns. */
#ifndef REWRITER_TYPES_GUARD_H
#define REWRITER_TYPES_GUARD_H
#include "rewriter/types/convert.h"

/* flawed is a condition, or NULL for none. The value depends on it, so the server can neither drop
 * the check nor move it ahead of a filter. */
const char *guard_sql(struct arena *arena, const char *value, const char *flawed,
                      const char *message);

/* The same, cast to that type. */
const char *guarded_value(struct arena *arena, const char *value, const struct type *type,
                          const char *flawed, const char *message);

/* The same for a checked conversion of sql. */
MUST_CHECK enum status guarded_conversion(struct arena *arena, const char *name, const char *sql,
                                          const struct type *from, const struct type *to,
                                          const char *message, const char **value,
                                          struct error *err);
#endif
