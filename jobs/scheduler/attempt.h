/* jobs/scheduler/attempt.h: a job's thread: attempts with backoff, the final state, and cleaning
 * up. */
#ifndef JOBS_SCHEDULER_ATTEMPT_H
#define JOBS_SCHEDULER_ATTEMPT_H
#include "jobs/runtime/activity.h"

/* How many done and cancelled jobs SHOW JOBS keeps. */
#define KEPT_FINISHED_JOBS 1000

/* Runs the job until it ends or is stopped, and cleans up after it. */
void attempt_until_settled(struct active_job *active);
#endif
