/* jobs/target/ledger/emptied.h: tells a table that was emptied by hand from one that only looks
 * empty. */
#ifndef JOBS_TARGET_LEDGER_EMPTIED_H
#define JOBS_TARGET_LEDGER_EMPTIED_H
#include "jobs/target/ledger/history.h"

/* Sets history->is_emptied if that is proven, and notes why not if the table seems empty. Call it
 * after the ledger is read. was_missing says that the job has just made the table. */
MUST_CHECK enum status history_detect_emptied(struct history *history, const struct table *target,
                                              bool was_missing, struct error *err);
#endif
