/* Every runner, the most particular first. Its own file defines its table. */
#include "jobs/job.h"

/* clang-format off */
#define RUNNERS(X) \
    X(mongo_verify) X(verify) X(mongo_sync) X(bigquery_sync) X(database) X(mongo_import) \
    X(link) X(export) X(file_load)
/* clang-format on */

#define X(name) extern const struct runner name##_runner;
RUNNERS(X)
#undef X

const struct runner *runner_find(struct job *job)
{
#define X(name) &name##_runner,
    const struct runner *const runners[] = {RUNNERS(X)};
#undef X
    for (size_t i = 0; i < COUNT_OF(runners); i++)
        if (runners[i]->accepts(&job->statement, job->source.connector) &&
            (!runners[i]->claims || runners[i]->claims(job)))
            return runners[i];
    return NULL;
}
