/* jobs/load/runner.h: the file load as steps, for runners that build on it. */
#ifndef JOBS_LOAD_RUNNER_H
#define JOBS_LOAD_RUNNER_H
#include "jobs/runtime/job.h"

/* Loads the source's files that the target lacks, from listing to the source's finish(). For a
 * SYNC, the files of earlier rounds are known only from the target's history. A
 * snapshot is not loaded again until "complete" is removed from the checkpoint. */
MUST_CHECK enum status file_load_once(struct job *job, struct error *err);
MUST_CHECK enum status file_load_clean(struct job *job, bool cancelled, struct error *err);
MUST_CHECK enum status file_load_explain(struct job *job, struct strings *statements,
                                         struct error *err);
#endif
