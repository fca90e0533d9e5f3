#include "jobs/runtime/labels.h"

#include "connectors/clickhouse/catalog.h"
#include "parser/options.h"
#include "parser/quote.h"

#define MISSING "missing"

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
    return store_label_attach(job->gateway->store, job_lease(job), identity, err);
}

enum status labels_expire(struct job *job, struct error *err)
{
    struct table_name target = job->statement.target;
    const char *identity;
    if (!label_of(job))
        return ST_OK;
    TRY(find_identity(job, &identity, err));
    return store_labels_expire(job->gateway->store, target, label_of(job), identity, err);
}

enum status labels_follow(struct job *job, const char *old, const char *new, struct error *err)
{
    return store_labels_follow(job->gateway->store, job->statement.target, old, new, err);
}
