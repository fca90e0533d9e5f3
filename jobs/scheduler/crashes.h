/* jobs/scheduler/crashes.h: keeps a job that crashes chgate from doing so at every start.
 *
 * A fatal signal leaves a mark in the state folder, which names the job if one of its threads took
 * the signal. The next start counts the crash against that job, or else against all that ran. */
#ifndef JOBS_SCHEDULER_CRASHES_H
#define JOBS_SCHEDULER_CRASHES_H
#include "jobs/runtime/context.h"

/* Before any job starts: counts the last crash, pauses the jobs that have had too many in a row,
 * and watches for the next. */
MUST_CHECK enum status crashes_review(struct gateway *gateway, struct arena *arena,
                                      struct error *err);

/* Until arena is freed, which this thread must do, a crash on this thread is that job's. */
void crashes_attribute_to(struct arena *arena, const char *job);
#endif
