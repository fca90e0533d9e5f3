/* jobs/sync/views.h: a sync is degraded while a user's view cuts the numbers of a widened column.
 */
#ifndef JOBS_SYNC_VIEWS_H
#define JOBS_SYNC_VIEWS_H
#include "jobs/sync/state.h"

/* Unless at_once, it leaves some seconds between two looks at a target. */
MUST_CHECK enum status sync_check_views(struct sync *sync, struct worker *worker, bool at_once,
                                        struct error *err);
#endif
