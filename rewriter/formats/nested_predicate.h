/* rewriter/formats/nested_predicate.h: conditions on the scalars inside a value of any type. No
 * I/O. */
#ifndef REWRITER_FORMATS_NESTED_PREDICATE_H
#define REWRITER_FORMATS_NESTED_PREDICATE_H
#include "rewriter/types/types.h"

/* A condition on $x, which is of that type, or NULL for one that never holds. */
typedef const char *leaf_test_fn(struct arena *arena, const struct type *leaf);

/* Whether the test holds for any leaf of sql. It is never NULL; the result is if none can pass. */
const char *sql_any_leaf(struct arena *arena, const char *sql, const struct type *type,
                         leaf_test_fn *test);
/* The same, but containers are tested too. */
const char *sql_any_part(struct arena *arena, const char *sql, const struct type *type,
                         leaf_test_fn *test);
#endif
