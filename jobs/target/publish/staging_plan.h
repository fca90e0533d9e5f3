/* jobs/target/publish/staging_plan.h: works out which staging tables a target needs, by following
 * its views and shards. It only reads from the server. Private to staging.c. */
#ifndef JOBS_TARGET_PUBLISH_STAGING_PLAN_H
#define JOBS_TARGET_PUBLISH_STAGING_PLAN_H
#include "jobs/target/publish/plan.h"

struct planned {
    struct step step;
    const char *create_sql;
    const struct table *target; /* NULL if the step's target is not looked at. */
    bool is_partitioned;
};

struct planner {
    struct job *job;
    struct arena *arena;
    enum publish_mode mode;
    const char *batch;
    struct {
        struct planned *items;
        size_t count;
    } steps;
    size_t names_used;
    struct strings urls;
};

struct planner planner_new(struct job *job, struct arena *arena, enum publish_mode mode);
const char *planner_next_name(struct planner *planner);
/* Adds the steps for a target and all that it feeds. name is for the target's own staging table. */
MUST_CHECK enum status planner_add_target(struct planner *planner, const struct table *target,
                                          const char *name, struct error *err);
#endif
