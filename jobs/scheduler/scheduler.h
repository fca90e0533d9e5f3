/* jobs/scheduler/scheduler.h: gives each job that should run a thread.
 *
 * The state in the store is the truth, and a thread only follows it. A job that failed or was
 * cancelled keeps needs_cleaning until its runner has cleaned up, across restarts if need be. */
#ifndef JOBS_SCHEDULER_SCHEDULER_H
#define JOBS_SCHEDULER_SCHEDULER_H
#include "jobs/runtime/job.h"

/* Stops the jobs where they can resume, and waits for their threads. */
void scheduler_stop(struct gateway *gateway);

/* Prepares, stores and queues a bound draft, unless it is a duplicate. id is whichever job now
 * stands. */
MUST_CHECK enum status scheduler_submit(struct job *draft, const char *parent, const char **id,
                                        struct error *err);

/* Starts what can start. Call it after changing a job's state. */
void scheduler_wake(struct gateway *gateway);

/* Ends the job's thread and starts no other until the matching release. The job's record may be
 * changed freely in between. */
void scheduler_hold(struct gateway *gateway, const char *id);
void scheduler_release(struct gateway *gateway, const char *id);
#endif
