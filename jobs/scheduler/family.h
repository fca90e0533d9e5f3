/* jobs/scheduler/family.h: a job on a database that runs an ordinary job for each table. */
#ifndef JOBS_SCHEDULER_FAMILY_H
#define JOBS_SCHEDULER_FAMILY_H
#include "jobs/runtime/job.h"

typedef struct statement member_statement_fn(const struct job *job, struct arena *arena,
                                             const struct member *member);

/* A bound draft of the statement, with the job's owner and server. */
MUST_CHECK enum status family_draft(const struct job *job, struct arena *arena,
                                    struct statement statement, struct job *draft,
                                    struct error *err);

/* Runs the members' jobs, a few at a time, and shows their sums. One that fails stops no other.
 * After a restart it joins the jobs that exist. verb, such as "imported", is for the error. */
MUST_CHECK enum status family_run(struct job *job, struct members members,
                                  member_statement_fn *statement_of, const char *verb,
                                  struct error *err);
#endif
