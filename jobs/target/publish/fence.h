/* jobs/target/publish/fence.h: takes a sealed batch away from whoever was publishing it.
 *
 * ClickHouse checks no token on ALTER. So a successor renames the staging tables, to names with the
 * next epoch, and the predecessor's statements then fail. All publishing statements of a batch have
 * one query id, so none of them is still running either. */
#ifndef JOBS_TARGET_PUBLISH_FENCE_H
#define JOBS_TARGET_PUBLISH_FENCE_H
#include "jobs/target/publish/plan.h"

/* Gives the steps their new names. *is_void is set, and nothing renamed, after fence_void. */
MUST_CHECK enum status fence_take(struct plan *plan, bool *is_void, struct error *err);

/* How often the batch has been taken over. 0 if its staging is gone. */
MUST_CHECK enum status fence_count(struct plan *plan, int64_t *takeovers, struct error *err);

/* Makes sure that nobody publishes the batch. Fails if it has been taken over. */
MUST_CHECK enum status fence_void(struct plan *plan, struct error *err);
#endif
