#include "jobs/labels.h"

#include "connectors/clickhouse/catalog.h"
#include "parser/options.h"
#include "parser/quote.h"

#define MISSING "missing"
#define SAME_TARGET "target_database = ?1 AND target_table IS ?2"

static const char *label_of(const struct job *job)
{
    return job->statement.kind == STATEMENT_IMPORT
               ? options_text(job->statement.options, "label", NULL)
               : NULL;
}

static enum status find_identity(struct job *job, const char **identity, struct error *err)
{
    struct table_name target = job->statement.target;
    if (target.table) {
        struct table table;
        TRY(catalog_table(job->clickhouse, job->arena, target, &table, err));
        *identity = table.exists ? table.identity : MISSING;
        return ST_OK;
    }
    TRY(clickhouse_value(job->clickhouse, job->arena,
                         arena_printf(job->arena,
                                      "SELECT uuid FROM system.databases WHERE name = %s",
                                      sql_string(job->arena, target.database)),
                         identity, err));
    if (!*identity)
        *identity = MISSING;
    return ST_OK;
}

enum status labels_attach(struct job *job, struct error *err)
{
    const char *identity;
    if (!label_of(job))
        return ST_OK;
    TRY(find_identity(job, &identity, err));
    return store_run(job->gateway->store, "UPDATE job SET labelled_identity = ?2 WHERE id = ?1",
                     STRINGS(job->id, identity), err);
}

enum status labels_expire(struct job *job, struct error *err)
{
    struct table_name target = job->statement.target;
    const char *identity;
    if (!label_of(job))
        return ST_OK;
    TRY(find_identity(job, &identity, err));
    /* A job that is publishing may have swapped the table, and has yet to say so. */
    return store_run(
        job->gateway->store,
        "UPDATE job SET label = NULL WHERE " SAME_TARGET " AND label = ?3 AND state = "
        "'done' AND labelled_identity != ?4 AND NOT EXISTS (SELECT 1 FROM loaded_table "
        "WHERE target = ?5 AND publishing_job IN (SELECT id FROM job))",
        STRINGS(target.database, target.table, label_of(job), identity,
                plain_table(job->arena, target)),
        err);
}

enum status labels_follow(struct job *job, const char *old, const char *new, struct error *err)
{
    struct table_name target = job->statement.target;
    return store_run(job->gateway->store,
                     "UPDATE job SET labelled_identity = ?4 WHERE " SAME_TARGET
                     " AND labelled_identity = ?3",
                     STRINGS(target.database, target.table, old, new), err);
}
