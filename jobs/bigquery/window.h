/* jobs/bigquery/window.h: BigQuery as a source of the rows that a sync has not loaded yet.
 *
 * Each round reads from a floor that lies somewhat below the highest cursor seen, so that rows that
 * tie or come late are met. A ledger, a small table beside the target, counts the copies of each
 * row above that floor by its hash, and a round loads only the copies beyond that count. The round
 * writes the next ledger first, and it takes over once the round's rows are published. */
#ifndef JOBS_BIGQUERY_WINDOW_H
#define JOBS_BIGQUERY_WINDOW_H
#include "jobs/bigquery/cursor.h"
#include "jobs/job.h"

/* Makes the job's loads read through the window. */
void window_attach(struct job *job);
/* Fixes the columns that the sync copies, as the source has them now. */
MUST_CHECK enum status window_open(struct job *job, struct error *err);
MUST_CHECK enum status window_fields(const struct job *job, struct bigquery_fields *fields,
                                     struct error *err);

/* Between rounds: by how many the source's rows under the floor have grown. No round would meet
 * those. */
MUST_CHECK enum status window_count_missed(struct job *job, int64_t *missed, struct error *err);

/* Whether an earlier attempt left a round unfinished, which the next load will finish. */
bool window_is_in_round(const struct job *job);
/* These change only the checkpoint: after a round, and to read everything again. */
void window_advance(struct job *job);
void window_rewind(struct job *job);

/* Drops the ledgers that are no longer needed, or all of them. */
MUST_CHECK enum status window_drop_ledgers(struct job *job, bool all, struct error *err);
#endif
