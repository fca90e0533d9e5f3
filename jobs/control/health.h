/* jobs/control/health.h: what a job's record says of how it is doing. */
#ifndef JOBS_CONTROL_HEALTH_H
#define JOBS_CONTROL_HEALTH_H
#include "base/json.h"
#include "jobs/store/jobs.h"

enum job_health { HEALTH_OK, HEALTH_DEGRADED, HEALTH_FAILING };

const char *job_health_name(enum job_health health);
enum job_health job_health(const struct job_record *record);
/* Of a member of a job on a database. behind is the record's, parsed. */
enum job_health job_member_health(const struct job_record *record, const json_t *behind,
                                  const char *table);

/* The first few things that the job has left behind. Empty if there are none. */
const char *job_behind_text(struct arena *arena, const struct job_record *record);
/* The column notes: the runner's remarks, then the same. */
const char *job_notes_text(struct arena *arena, const struct job_record *record);

double job_lag_seconds(const struct job_record *record); /* Negative if it has none. */
double job_elapsed_seconds(const struct job_record *record);
#endif
