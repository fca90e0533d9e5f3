/* jobs/verify/keyed/repair.h: what is done with a page of findings. REPAIR reads each row afresh,
 * and for a sync as the table's one writer. So it never writes what a newer change has replaced. */
#ifndef JOBS_VERIFY_KEYED_REPAIR_H
#define JOBS_VERIFY_KEYED_REPAIR_H
#include "jobs/verify/keyed/state.h"

/* For a table without versions: leaves out the extra rows that the source has gained since. */
MUST_CHECK enum status comparison_excuse_new_rows(struct comparison *comparison, struct error *err);
MUST_CHECK enum status comparison_repair(struct comparison *comparison, struct error *err);
#endif
