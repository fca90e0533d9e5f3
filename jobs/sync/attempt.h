/* jobs/sync/attempt.h: one attempt of SYNC TABLE or SYNC DATABASE from a change log.
 *
 *   reader ── batches ──► the job's thread: collapse by key, fetch, insert, save the position
 *   snapshotter: builds tables, copies members into them, purges tombstones
 *
 * A member is copied while its changes are applied: the copy reads no earlier than `since`, every
 * later change is applied, and changes have higher versions. So the two may land in any order. */
#ifndef JOBS_SYNC_ATTEMPT_H
#define JOBS_SYNC_ATTEMPT_H
#include "jobs/sync/state.h"

MUST_CHECK enum status sync_run(struct job *job, struct error *err);
/* Fails if the log is not the one that was synced. A sync with no position gets the present. */
MUST_CHECK enum status sync_mark_start(struct sync *sync, struct source_connection *source,
                                       struct error *err);

/* A running sync, or NULL. It may be used until it is released; heed its halt meanwhile. */
struct sync *sync_acquire(const char *job_id);
void sync_release(struct sync *sync);
#endif
