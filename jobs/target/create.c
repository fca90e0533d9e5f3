#include "jobs/target/create.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "parser/quote.h"

static enum status count_shards(struct job *job, const char *cluster, int64_t *shards,
                                struct error *err)
{
    const char *count;
    TRY(clickhouse_value(
        job->clickhouse, job->arena,
        arena_printf(job->arena,
                     "SELECT uniqExact(shard_num) FROM system.clusters WHERE cluster = %s",
                     sql_string(job->arena, cluster)),
        &count, err));
    *shards = integer_of(count);
    return *shards ? ST_OK
                   : error_set(err, CH_BAD_ARGUMENTS, "The server knows no cluster %s", cluster);
}

enum status create_script(struct job *job, struct table_name name, struct columns columns,
                          const char *storage, const char *comment, const char *sharding_key,
                          struct strings *statements, struct error *err)
{
    struct arena *arena = job->arena;
    const char *cluster = job->statement.clauses.cluster;
    int64_t shards = 1;
    if (cluster)
        TRY(count_shards(job, cluster, &shards, err));
    struct table_name local = {name.database, arena_printf(arena, "%s_local", name.table)};
    PUSH(arena, *statements,
         table_create_sql(arena, shards > 1 ? local : name, cluster, columns, storage, comment));
    if (shards == 1)
        return ST_OK;
    const char *engine =
        arena_printf(arena, "ENGINE = Distributed(%s, %s)",
                     sql_strings(arena, STRINGS(cluster, local.database, local.table)),
                     sharding_key ? sharding_key : "rand()");
    PUSH(arena, *statements, table_create_sql(arena, name, cluster, columns, engine, comment));
    return ST_OK;
}

enum status create_run(struct job *job, struct strings statements, struct error *err)
{
    TRY(catalog_ensure_database(job->clickhouse, job->arena, job->statement.target.database,
                                job->statement.clauses.cluster, err));
    EACH (sql, statements)
        TRY(clickhouse_execute(job->clickhouse, *sql, err));
    return ST_OK;
}
