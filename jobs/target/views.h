/* jobs/target/views.h: a view keeps the column types that it was created with, and casts to them.
 * So once a column under it has widened, it shows 19 for 19.99. */
#ifndef JOBS_TARGET_VIEWS_H
#define JOBS_TARGET_VIEWS_H
#include "connectors/clickhouse/client.h"
#include "rewriter/tables/table.h"

/* Looks at the views that read the table, also through other views and their tables. advice names
 * each one that cuts numbers and says how to fix it, or is NULL. */
MUST_CHECK enum status views_find_truncating(struct clickhouse *ch, struct arena *arena,
                                             struct table_name table, const char **advice,
                                             struct error *err);
#endif
