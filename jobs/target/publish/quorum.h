/* jobs/target/publish/quorum.h: insert_quorum for a batch. The server applies that setting only to
 * inserts, and a batch is published by ALTER. Without the setting, these cost no query. */
#ifndef JOBS_TARGET_PUBLISH_QUORUM_H
#define JOBS_TARGET_PUBLISH_QUORUM_H
#include "jobs/target/publish/plan.h"

enum quorum_need { QUORUM_IS_UP, QUORUM_HAS_ROWS };

/* ST_RETRY while too few replicas of one of the plan's targets meet the need. */
MUST_CHECK enum status quorum_check(const struct plan *plan, enum quorum_need need,
                                    struct error *err);
#endif
