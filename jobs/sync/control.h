/* jobs/sync/control.h: ALTER JOB and SHOW JOB ... TABLES. No thread of the job runs in an ALTER. */
#ifndef JOBS_SYNC_CONTROL_H
#define JOBS_SYNC_CONTROL_H
#include "jobs/runtime/job.h"

MUST_CHECK enum status sync_alter(struct job *job, const struct statement *change,
                                  struct error *err);
MUST_CHECK enum status sync_show_tables(struct job *job, struct answer *answer, struct error *err);
void sync_resume(struct job *job);
#endif
