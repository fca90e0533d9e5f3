/* jobs/records.h: jobs as rows of the store. For the scheduler and the statements, not runners. */
#ifndef JOBS_RECORDS_H
#define JOBS_RECORDS_H
#include "jobs/job.h"

/* What waiting and control need to know of a job. */
struct job_status {
    const char *state; /* NULL if the job is gone. */
    const char *owner;
    bool continuous;
    bool needs_cleaning;
    struct progress progress;
    struct error error;
};

/* A job that is not stored yet. */
void record_draft(struct gateway *gateway, struct arena *arena, const char *owner,
                  struct login login, const struct statement *statement, struct job *job);
/* A stored job, without its source and runner. */
MUST_CHECK enum status record_load(struct gateway *gateway, struct arena *arena, const char *id,
                                   struct job *job, struct error *err);
/* Resolves the source and picks the runner. */
MUST_CHECK enum status record_bind(struct job *job, struct error *err);

/* The job that makes this one needless: the same statement, still at work, or one that succeeded
 * under its label, or the same table of the same parent. NULL if there is none. */
MUST_CHECK enum status record_find_duplicate(struct job *job, const char *parent, const char **id,
                                             struct error *err);
/* Stores the job as queued, unless it has a twin. id is whichever now stands. */
MUST_CHECK enum status record_add(struct job *job, const char *parent, const char **id,
                                  struct error *err);

MUST_CHECK enum status record_save(struct job *job, struct error *err);
MUST_CHECK enum status record_save_statement(struct job *job, struct error *err);
MUST_CHECK enum status record_status(struct gateway *gateway, struct arena *arena, const char *id,
                                     struct job_status *status, struct error *err);
/* For an update that only feeds SHOW JOBS, and whose failure is no reason to stop. */
void record_show(struct gateway *gateway, const char *sql, struct strings values);

/* Adds to the answer the jobs that meet an SQL condition on the job table. */
MUST_CHECK enum status record_answer(struct gateway *gateway, struct arena *arena,
                                     const char *condition, struct strings values,
                                     struct answer *answer, struct error *err);

bool statement_is_continuous(const struct statement *statement);
#endif
