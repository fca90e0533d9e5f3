/* jobs/sync/apply.h: a batch of changes to the members that it concerns, several at a time. */
#ifndef JOBS_SYNC_APPLY_H
#define JOBS_SYNC_APPLY_H
#include "jobs/sync/state.h"

/* arena is the batch's. */
MUST_CHECK enum status sync_apply(struct sync *sync, struct worker **workers, struct arena *arena,
                                  struct changes changes, struct error *err);
/* Checks each table that is whole for drift, and handles the errors. */
MUST_CHECK enum status sync_check(struct sync *sync, struct worker *worker, struct error *err);
#endif
