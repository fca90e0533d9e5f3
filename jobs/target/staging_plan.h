/* jobs/target/staging_plan.h: the plan that staging.c makes and publish.c carries out. Private.
 *
 * In the checkpoint it is {"mode", "sealed", "steps": [step]}, in the order of creation. */
#ifndef JOBS_TARGET_STAGING_PLAN_H
#define JOBS_TARGET_STAGING_PLAN_H
#include "jobs/target/staging.h"

#define PLAN_KEY "staging"

/* Stored in state folders: the numbers must not change. */
enum method {
    METHOD_NONE = 0, /* It holds no rows: a view's clone, a Null or a Distributed table. */
    METHOD_PARTITIONS = 1,
    METHOD_RENAME = 2,
    METHOD_EXCHANGE = 3,
    METHOD_COPY = 4,  /* INSERT ... SELECT, for engines without partitions. */
    METHOD_COUNT = 5, /* Not published: it has a row for each one that a Null table took. */
};

struct step {
    const char *node; /* A shard's URL, or NULL for the upstream. */
    struct table_name stage;
    struct table_name target;
    enum method method;
    bool counts; /* Its rows are the target's, not a view's. */
    json_t *notes;
};

json_t *plan_of(const struct job *job);
size_t plan_size(const struct job *job);
struct step plan_step(const struct job *job, size_t index);
/* A client for the step's server that lives in arena. */
struct clickhouse *step_client(const struct job *job, struct arena *arena, const struct step *step);

/* The statement that publishes a step. partition is a quoted id, for METHOD_PARTITIONS. */
const char *step_publish_sql(struct arena *arena, const struct step *step, enum publish_mode mode,
                             const char *partition);
#endif
