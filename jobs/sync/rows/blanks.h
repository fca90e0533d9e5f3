/* jobs/sync/rows/blanks.h: columns that got a stand-in type before the source had shown a value.
 * Such a column can take another type for as long as it is blank. */
#ifndef JOBS_SYNC_ROWS_BLANKS_H
#define JOBS_SYNC_ROWS_BLANKS_H
#include "jobs/sync/rows/worker.h"

/* Takes them out of a table's description, so that their types are not imposed on the fields. */
MUST_CHECK enum status table_forget_blanks(struct worker *worker, struct table *table,
                                           struct error *err);
/* Adds to blank those of them that outputs need in another type. */
MUST_CHECK enum status table_find_blanks(struct worker *worker, struct arena *arena,
                                         const struct table *table, struct fields outputs,
                                         struct strings *blank, struct error *err);
#endif
