/* jobs/sync/purge.h: when a target's tombstones and expired rows are removed. */
#ifndef JOBS_SYNC_PURGE_H
#define JOBS_SYNC_PURGE_H
#include "jobs/sync/state.h"

/* Does nothing unless a purge is due. It takes the target's lock. A failure is only a note. */
MUST_CHECK enum status target_purge(struct target *target, struct worker *worker,
                                    struct error *err);
#endif
