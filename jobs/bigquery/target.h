/* jobs/bigquery/target.h: the table that a sync fills. With a key, that is t_versions, and t is a
 * view of the row with the highest cursor for each key. */
#ifndef JOBS_BIGQUERY_TARGET_H
#define JOBS_BIGQUERY_TARGET_H
#include "jobs/job.h"

struct sync_target {
    struct strings key; /* Empty for a sync that only appends. */
    struct table_name view;
    struct table_clauses given; /* The statement's own. */
};

/* Rewrites the job's statement to load that table. The statement must not be stored afterwards. */
MUST_CHECK enum status target_resolve(struct job *job, struct sync_target *target,
                                      struct error *err);

/* Creates what is missing, or with a script only adds the SQL. A table that exists must fit. */
MUST_CHECK enum status target_create(struct job *job, const struct sync_target *target,
                                     struct strings *script, struct error *err);

/* Fails if a column that `immutable` lists has two values for one key. */
MUST_CHECK enum status target_check_immutable(struct job *job, const struct sync_target *target,
                                              struct error *err);

/* After a load has failed, with its export still there: makes room for dates that lie outside
 * Date32, which the table could not be made for before any row was seen. */
MUST_CHECK enum status target_widen(struct job *job, const struct sync_target *target,
                                    bool *widened, struct error *err);
#endif
