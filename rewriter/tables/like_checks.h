/* rewriter/tables/like_checks.h: one check in place of the same check of many columns. The server
 * spends tens of microseconds on each function of a query, when it plans and again for each block,
 * which in a wide table is more than the checks themselves cost. No I/O. */
#ifndef REWRITER_TABLES_LIKE_CHECKS_H
#define REWRITER_TABLES_LIKE_CHECKS_H
#include "rewriter/tables/projection.h"

/* Checks that find a flaw in the same rows, but no longer tell its column. Only those that read one
 * of `columns` and nothing else are merged. Those of a column that `where` mentions stay apart. */
struct checks like_checks_merge(struct arena *arena, struct checks checks, struct fields columns,
                                const char *where);
#endif
