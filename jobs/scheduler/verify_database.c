/* VERIFY DATABASE: a VERIFY TABLE for each table in it that a job of the caller has filled. */
#include "base/error.h"
#include "base/text.h"
#include "jobs/runtime/records.h"
#include "jobs/runtime/rounds.h"
#include "jobs/scheduler/family.h"
#include "jobs/verify/verify.h"
#include "parser/quote.h"

/* Set while the tables' jobs are those of a finished round. */
#define COMPLETE_KEY "complete"

static enum status list_members(struct job *job, struct members *members, struct error *err)
{
    const char *database = job->statement.target.database;
    struct rows tables;
    *members = (struct members){0};
    TRY(clickhouse_select(
        job->clickhouse, job->arena,
        arena_printf(job->arena, "SELECT name FROM system.tables WHERE database = %s ORDER BY name",
                     sql_string(job->arena, database)),
        1, &tables, err));
    EACH (row, tables) {
        struct origin_filter filter = {.table = {database, row->items[0]}, .owner = job->owner};
        struct job_record origin;
        struct arena *scratch = arena_new();
        enum status st = store_job_origin(job->gateway->store, scratch, filter, &origin, err);
        bool is_filled = origin.id && (origin.kind == STATEMENT_SYNC || origin.state == JOB_DONE);
        arena_free(scratch);
        TRY(st);
        if (is_filled)
            PUSH(job->arena, *members, (struct member){.name = row->items[0]});
    }
    if (members->count)
        return ST_OK;
    return error_set(
        err, CH_BAD_ARGUMENTS,
        "No job of yours has filled a table in %s, so there is no source to compare with",
        plain_name(job->arena, database));
}

static struct statement member_statement(const struct job *job, struct arena *arena,
                                         const struct member *member)
{
    (void)arena;
    struct statement statement = job->statement;
    statement.target.table = member->name;
    statement.every_seconds = 0;
    return statement;
}

static enum status list_tables_jobs(struct job *job, struct job_records *records, struct error *err)
{
    return store_jobs_list(job->gateway->store, job->arena, (struct job_filter){.parent = job->id},
                           records, err);
}

/* A row for each table. */
static enum status collect_results(struct job *job, struct answer *answer, struct error *err)
{
    struct job_records records;
    struct strings cells = {0};
    TRY(list_tables_jobs(job, &records, err));
    *answer = (struct answer){0};
    EACH (record, records) {
        struct job table;
        TRY(record_load(job->gateway, job->arena, record->id, &table, err));
        TRY(verify_show_result(&table, answer, err));
        EACH (cell, answer->cells)
            PUSH(job->arena, cells, *cell);
    }
    answer->cells = cells;
    return ST_OK;
}

static enum status forget_last_round(void *context, struct error *err)
{
    struct job *job = context;
    struct job_records records;
    TRY(list_tables_jobs(job, &records, err));
    EACH (record, records)
        TRY(store_job_drop(job->gateway->store, record->id, err));
    json_object_del(job->checkpoint, COMPLETE_KEY);
    return ST_OK;
}

static enum status compare(struct job *job, void *context, struct error *err)
{
    (void)context;
    struct members members;
    struct answer results;
    struct verdict_counts sums = {0};
    TRY(list_members(job, &members, err));
    if (json_object_get(job->checkpoint, COMPLETE_KEY))
        TRY(job_commit(job, forget_last_round, job, err));
    job_phase(job, "verifying tables");
    TRY(family_run(job, members, member_statement, "verified", err));
    TRY(collect_results(job, &results, err));
    for (size_t at = 0; at < results.cells.count; at += results.width) {
        const char **counts = results.cells.items + at + 2; /* Past job_id and target. */
        sums.checked += integer_of(counts[0]);
        sums.missing += integer_of(counts[1]);
        sums.extra += integer_of(counts[2]);
        sums.different += integer_of(counts[3]);
        sums.repaired += integer_of(counts[4]);
    }
    verify_record(job, sums);
    json_object_set_new(job->checkpoint, COMPLETE_KEY, json_true());
    return ST_OK;
}

static enum status run(struct job *job, struct error *err)
{
    return statement_is_continuous(&job->statement) ? job_every(job, 0, compare, NULL, err)
                                                    : compare(job, NULL, err);
}

static enum status prepare(struct job *job, struct error *err)
{
    struct members members;
    return list_members(job, &members, err);
}

/* Until the tables have their results, the one row is the job's own. */
static enum status show_result(struct job *job, struct answer *answer, struct error *err)
{
    bool has_results =
        json_object_get(job->checkpoint, COMPLETE_KEY) && !statement_is_continuous(&job->statement);
    return has_results ? collect_results(job, answer, err) : verify_show_result(job, answer, err);
}

const struct runner verify_database_runner = {
    .prepare = prepare, .run = run, .show_result = show_result};
