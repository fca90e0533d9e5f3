/* jobs/sync/members.h: how a table of the source joins a sync, and which target it gets. */
#ifndef JOBS_SYNC_MEMBERS_H
#define JOBS_SYNC_MEMBERS_H
#include "jobs/sync/state.h"

/* Fails if the source lacks a table that the user named, unless allow_empty says otherwise. */
MUST_CHECK enum status sync_require(struct sync *sync, struct worker *worker, const char *name,
                                    struct error *err);
/* Makes it a member, unless its target's name is taken. */
MUST_CHECK enum status sync_join(struct sync *sync, const char *name, struct error *err);

/* Whether it would join by itself. */
bool sync_admits(struct sync *sync, const char *name);
/* Joins a table that nobody named, if it is admitted. A refusal is only recorded. */
void sync_discover(struct sync *sync, const char *name);
/* Says which tables would join if the source reported their changes. Any but a view degrades the
 * job. */
MUST_CHECK enum status sync_list_unsyncable(struct sync *sync, struct worker *worker,
                                            struct error *err);
#endif
