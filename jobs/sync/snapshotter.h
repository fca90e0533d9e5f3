/* jobs/sync/snapshotter.h: the thread that builds tables and copies members into them, one at a
 * time, and purges tombstones in between. */
#ifndef JOBS_SYNC_SNAPSHOTTER_H
#define JOBS_SYNC_SNAPSHOTTER_H
#include "jobs/sync/state.h"

/* The thread's whole work, until the sync's halt. Its workers are numbered from first_worker. */
MUST_CHECK enum status snapshotter_run(struct sync *sync, size_t first_worker, struct error *err);
#endif
