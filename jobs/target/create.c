#include "jobs/target/create.h"

#include "jobs/target/tables.h"

enum status create_script(struct job *job, struct table_name name, struct columns columns,
                          const char *storage, const char *comment, const char *sharding_key,
                          struct strings *statements, struct error *err)
{
    struct new_table table = {
        name, job->statement.clauses.cluster, columns, storage, comment, sharding_key};
    return table_create_script(job->clickhouse, job->arena, table, statements, err);
}

enum status create_run(struct job *job, struct strings statements, struct error *err)
{
    return table_create_run(job->clickhouse, job->arena, job->statement.target.database,
                            job->statement.clauses.cluster, statements, err);
}
