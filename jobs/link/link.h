/* jobs/link/link.h: LINK TABLE t makes t_source, with the server's engine for that kind of source,
 * and t, a view of it that mends what the engine would get wrong. For that the view of some files
 * also needs t_schemas. */
#ifndef JOBS_LINK_LINK_H
#define JOBS_LINK_LINK_H
#include "jobs/job.h"
#include "rewriter/types/types.h"

struct link {
    struct table_name engine_table;
    struct table_name schemas_table;

    /* Set by the planners below. */
    const char *structure;
    const char *engine;         /* With its arguments and SETTINGS. */
    const char *schemas_engine; /* NULL if that table is not needed. */
    const char *select;         /* The view's, */
    struct options settings;    /* which depends on these. */
};

MUST_CHECK enum status link_plan_files(struct job *job, struct link *link, struct error *err);
MUST_CHECK enum status link_plan_mongo(struct job *job, struct link *link, struct error *err);

/* The error that a reader of the view gets for a value that its column cannot hold. */
const char *link_misfit_message(const struct job *job, const char *column, const struct type *type);
#endif
