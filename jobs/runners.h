/* jobs/runners.h: which runner carries out which statement. */
#ifndef JOBS_RUNNERS_H
#define JOBS_RUNNERS_H
#include "jobs/runtime/job.h"

/* Sets job->runner, by the statement and what the source offers. */
MUST_CHECK enum status runners_choose(struct job *job, struct error *err);
#endif
