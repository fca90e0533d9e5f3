/* jobs/target/history.h: what a table already holds, so that running a statement again never
 * duplicates and never silently skips. Call these while holding the job's target. */
#ifndef JOBS_TARGET_HISTORY_H
#define JOBS_TARGET_HISTORY_H
#include "jobs/job.h"
#include "rewriter/tables/table.h"

/* In the checkpoint: WHERE only chose the files, so they count as loaded without one. */
#define HISTORY_WHOLE_FILES "whole_files"

/* Forgets the history of a table that is missing, emptied or re-created. ST_RETRY while another
 * job has left a publication unfinished. */
MUST_CHECK enum status history_open(struct job *job, const struct table *target, struct error *err);

/* Says which glob the job's files were listed by, written as paths are. May be NULL. */
void history_listed(struct job *job, const char *pattern);

/* Marks as 'already loaded' the job's 'pending' files that the table holds, or fails with the mode
 * to choose. origin is where the paths are: the source's host. Does nothing if a mode is given. */
MUST_CHECK enum status history_sort_files(struct job *job, const char *origin, struct error *err);
/* For a source that is a table: fails if it was imported before and no mode is given. */
MUST_CHECK enum status history_refuse_repeat(struct job *job, struct error *err);

/* For VERIFY: keeps only the job's files that the table holds. Fails if one has changed or is gone,
 * or if the table also holds rows from elsewhere. origin is NULL for a table source. */
MUST_CHECK enum status history_keep_loaded(struct job *job, const char *origin, struct error *err);

/* The rest only change the store: call them inside job_commit. */

/* With the commit that seals a staging, and with false if it is unsealed again. */
MUST_CHECK enum status history_publishing(struct job *job, bool publishing, struct error *err);
/* With the commit after publishing. target is as it is now. Records the job's 'publishing' files,
 * or with a NULL origin the table source itself. A sample (max_rows) is not recorded. */
MUST_CHECK enum status history_published(struct job *job, const struct table *target,
                                         const char *origin, int64_t rows, struct error *err);
#endif
