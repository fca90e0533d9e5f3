/* jobs/sync/build.h: making a target's table ready for a copy. These need its lock. */
#ifndef JOBS_SYNC_BUILD_H
#define JOBS_SYNC_BUILD_H
#include "jobs/sync/state.h"

/* With a script, changes nothing and adds the statements to it, in the job's arena. */
MUST_CHECK enum status target_build(struct target *target, struct worker *worker,
                                    struct strings *script, struct error *err);
/* Starts a member's copy, over whatever rows the table has of it if in_place. */
MUST_CHECK enum status member_begin_copy(struct synced_member *member, struct worker *worker,
                                         bool in_place, struct error *err);
#endif
