/* jobs/verify/verify.h: what every runner of VERIFY TABLE shares. */
#ifndef JOBS_VERIFY_VERIFY_H
#define JOBS_VERIFY_VERIFY_H
#include "jobs/runtime/job.h"

struct verdict_counts {
    int64_t checked;
    int64_t missing;
    int64_t extra;
    int64_t different;
    int64_t repaired;
};

/* Puts the result in the job's checkpoint, counts and notes. */
void verify_record(struct job *job, struct verdict_counts found);

/* A runner's run: compares once, or with EVERY on a schedule that outlasts restarts. */
MUST_CHECK enum status verify_run(struct job *job,
                                  enum status (*compare)(struct job *job, struct error *err),
                                  struct error *err);

/* A runner's show_result. */
MUST_CHECK enum status verify_show_result(struct job *job, struct answer *answer,
                                          struct error *err);
#endif
