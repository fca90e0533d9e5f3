/* jobs/target/create.h: creates a job's missing target at once, under its own name. */
#ifndef JOBS_TARGET_CREATE_H
#define JOBS_TARGET_CREATE_H
#include "jobs/job.h"
#include "rewriter/tables/table.h"

/* The statements that create `name`. ON CLUSTER with several shards, that is a Distributed table
 * over name_local, spread by sharding_key, or at random if that is NULL. */
MUST_CHECK enum status create_script(struct job *job, struct table_name name,
                                     struct columns columns, const char *storage,
                                     const char *comment, const char *sharding_key,
                                     struct strings *statements, struct error *err);
/* Creates the target's database if need be, and runs them. */
MUST_CHECK enum status create_run(struct job *job, struct strings statements, struct error *err);
#endif
