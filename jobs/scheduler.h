/* jobs/scheduler.h: gives each job that should run a thread, and retries it with backoff.
 *
 *   queued ─► running ─► done          PAUSE:  queued, running ─► paused
 *      ▲         └─────► failed        CANCEL: queued, running, paused, failed ─► cancelled
 *      └── RESUME ── paused, failed
 *
 * The state in the store is the truth, and a thread only follows it. A job that failed or was
 * cancelled keeps needs_cleaning until its runner has cleaned up, across restarts if need be. */
#ifndef JOBS_SCHEDULER_H
#define JOBS_SCHEDULER_H
#include "jobs/job.h"

struct scheduler *scheduler_new(struct arena *arena, struct gateway *gateway);
void scheduler_stop(struct scheduler *scheduler);

/* Prepares, stores and queues a bound draft, unless it has a twin. id is whichever now stands. */
MUST_CHECK enum status scheduler_submit(struct job *draft, const char *parent, const char **id,
                                        struct error *err);

/* Starts what can start. Call it after changing a job's state. */
void scheduler_poke(struct scheduler *scheduler);

/* Ends the job's thread and starts no other until the matching release. The job's row may be
 * changed freely in between. */
void scheduler_hold(struct scheduler *scheduler, const char *id);
void scheduler_release(struct scheduler *scheduler, const char *id);

/* Sleeps that long, or until any job ends or catches up after the call that returned seen. */
uint64_t scheduler_wait(struct scheduler *scheduler, uint64_t seen, double seconds);

/* Asks a sync to catch up to that clock_steady() moment, and says whether it has. */
bool scheduler_await(struct scheduler *scheduler, const char *id, double moment);
#endif
