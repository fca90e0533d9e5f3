/* jobs/runtime/labels.h: an import's label holds for the very table or database that it filled, and
 * not for a later one of that name. */
#ifndef JOBS_RUNTIME_LABELS_H
#define JOBS_RUNTIME_LABELS_H
#include "jobs/runtime/job.h"

/* When the job has succeeded. */
MUST_CHECK enum status labels_attach(struct job *job, struct error *err);
/* Before a duplicate is looked for: takes its label off jobs whose target is gone. */
MUST_CHECK enum status labels_expire(struct job *job, struct error *err);
/* The job has swapped its target for a table with another identity. */
MUST_CHECK enum status labels_follow(struct job *job, const char *old, const char *new,
                                     struct error *err);
#endif
