/* jobs/runtime/rounds.h: jobs that do the same work again and again. */
#ifndef JOBS_RUNTIME_ROUNDS_H
#define JOBS_RUNTIME_ROUNDS_H
#include "jobs/runtime/job.h"

typedef enum status job_round_fn(struct job *job, void *context, struct error *err);

/* Runs one round. Meanwhile job->arena is one that ends with the round, and a stored source has
 * been read anew. The round may change the job's statement, source, client and settings: they are
 * put back afterwards, and the target is released. Its error is masked. */
MUST_CHECK enum status job_round(struct job *job, job_round_fn *round, void *context,
                                 struct error *err);

/* Runs rounds until one fails or the job is stopped. After each, the job is saved and counts as
 * caught up to the round's start. The next follows after the option interval, else after
 * default_seconds, or at once for a WAIT JOB. The schedule of EVERY also outlasts restarts. */
MUST_CHECK enum status job_every(struct job *job, double default_seconds, job_round_fn *round,
                                 void *context, struct error *err);
#endif
