/* jobs/scheduler/attempt.h: a job's thread: attempts with backoff, the final state, and cleaning
 * up. */
#ifndef JOBS_SCHEDULER_ATTEMPT_H
#define JOBS_SCHEDULER_ATTEMPT_H
#include "jobs/runtime/activity.h"

/* How many done and cancelled jobs SHOW JOBS keeps. */
#define KEPT_FINISHED_JOBS 1000

/* The wait after that many failures in a row, counting from 0. It doubles up to a bound. It has
 * jitter, so that the jobs which lost a server do not all come back at one moment. */
double backoff_seconds(int failures);

/* Runs the job until it ends or is stopped, and cleans up after it. */
void attempt_until_settled(struct active_job *active);
#endif
