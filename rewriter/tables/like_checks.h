/* rewriter/tables/like_checks.h: one check in place of the same check of many columns. The server
 * spends time on each function of a query, when it plans and again for each block, which in a wide
 * table is more than the checks themselves cost. No I/O. */
#ifndef REWRITER_TABLES_LIKE_CHECKS_H
#define REWRITER_TABLES_LIKE_CHECKS_H
#include "rewriter/tables/projection.h"

/* One of a projection's checks, or several that differ only in their column. */
struct merged_check {
    const struct check *first;
    struct strings members; /* Their indexes in projection.checks. */
    const char
        *sql; /* For one, its condition. For several, the position of the first that holds, or 0. */
};

struct merged_checks {
    struct merged_check *items;
    size_t count;
};

/* Of the input checks, over the relation. Those of a column that WHERE mentions stay apart. */
struct merged_checks like_checks_of_inputs(const struct projection *projection);
/* Of the other checks. */
struct merged_checks like_checks_of_outputs(const struct projection *projection);

const char *merged_check_condition(struct arena *arena, const struct merged_check *check);
/* SQL for the index of the member that holds. */
const char *merged_check_index(struct arena *arena, const struct merged_check *check);
#endif
