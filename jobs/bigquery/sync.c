/* SYNC TABLE from BigQuery: an import of what is new, round after round. */
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/bigquery/target.h"
#include "jobs/bigquery/window.h"
#include "jobs/load/runner.h"
#include "jobs/sources.h"
#include "parser/options.h"
#include "parser/quote.h"

#define INTERVAL_SECONDS 3600
/* In the checkpoint. */
#define RESYNC_KEY "resync"
#define REPLACES_KEY "replaces"
#define OPTIMIZED_KEY "optimized"

static bool accepts(const struct statement *statement, const struct connector *connector)
{
    return statement->kind == STATEMENT_SYNC && statement->target.table &&
           string_equal(connector->kind, "bigquery");
}

/* A job for one step to change at will. It shares the checkpoint and the notes. */
static enum status aim(const struct job *job, struct arena *arena, struct job *aimed,
                       struct sync_target *target, struct error *err)
{
    *aimed = *job;
    aimed->arena = arena;
    aimed->clickhouse = clickhouse_clone(arena, job->clickhouse);
    /* A stored source is read again here, since the load would undo what follows if it did. */
    if (job->source.stored_name)
        TRY(sources_refresh(job->gateway, arena, job->owner, &aimed->statement, &aimed->source,
                            err));
    if (aimed->source.connector != job->source.connector)
        return error_transient(err, CH_ABORTED, "Source %s is now of another kind",
                               job->source.stored_name);
    aimed->source.stored_name = NULL;
    window_attach(aimed);
    return target_resolve(aimed, target, err);
}

static enum status set_up(struct job *job, struct job *aimed, struct strings *script,
                          struct error *err)
{
    struct sync_target target;
    TRY(window_open(job, err));
    TRY(aim(job, job->arena, aimed, &target, err));
    return target_create(aimed, &target, script, err);
}

static enum status prepare(struct job *job, struct error *err)
{
    struct job aimed;
    return set_up(job, &aimed, NULL, err);
}

static enum status explain(struct job *job, struct strings *statements, struct error *err)
{
    struct job aimed;
    struct strings round = {0};
    TRY(set_up(job, &aimed, statements, err));
    TRY(file_load_explain(&aimed, &round, err));
    /* The rest of that script would create the table by itself. */
    EACH (sql, round)
        if (string_starts_with(*sql, "--") || string_starts_with(*sql, "INSERT"))
            PUSH(job->arena, *statements, *sql);
    PUSH(job->arena, *statements,
         "-- Each later round is a billed query for the rows from the highest cursor on, less the "
         "lookback, and one that counts the others.");
    return ST_OK;
}

static bool has_flag(const struct job *job, const char *key)
{
    return json_is_true(json_object_get(job->checkpoint, key));
}

/* With a key, loading a row again changes nothing, unless a view gets it twice. */
static enum status catch_late_rows(struct job *job, const struct sync_target *target,
                                   const struct table *table, struct error *err)
{
    int64_t missed;
    TRY(window_count_missed(job, &missed, err));
    if (!missed)
        return ST_OK;
    if (!target->key.count || table->views.count)
        return error_set(
            err, CH_INCORRECT_DATA,
            "%lld of the source's rows came later than lookback allows, and the table "
            "lacks them. ALTER JOB %s RESYNC loads everything anew. Raise lookback too",
            (long long)missed, job->id);
    job_count_note(job, "rows came later than lookback, so the source was read again", missed);
    window_rewind(job);
    return job_save(job, err);
}

static enum status begin_round(struct job *job, const struct sync_target *target, struct error *err)
{
    struct table table;
    bool has_rows = false;
    TRY(catalog_table(job->clickhouse, job->arena, job->statement.target, &table, err));
    if (!table.exists && has_flag(job, RESYNC_KEY))
        TRY(target_create(job, target, NULL, err));
    else if (!table.exists)
        return error_set(err, CH_UNKNOWN_TABLE,
                         "The table %s is gone. ALTER JOB %s RESYNC makes and fills it again",
                         plain_table(job->arena, job->statement.target), job->id);
    else
        TRY(catalog_has_rows(job->clickhouse, job->arena, table.name, &has_rows, err));
    if (!has_flag(job, RESYNC_KEY))
        return catch_late_rows(job, target, &table, err);
    window_rewind(job);
    json_object_del(job->checkpoint, RESYNC_KEY);
    json_object_set_new(job->checkpoint, REPLACES_KEY, json_boolean(has_rows));
    return job_save(job, err);
}

static enum status load(struct job *job, const struct sync_target *target, struct error *err)
{
    struct error ignored;
    bool widened = false;
    enum status st = file_load_once(job, err);
    if (st != ST_FAILED || !strstr(err->message, "Date32") || err->code != CH_INCORRECT_DATA ||
        target_widen(job, target, &widened, &ignored) != ST_OK || !widened)
        return st;
    return file_load_once(job, err);
}

static enum status optimize_if_due(struct job *job, struct error *err)
{
    double every = options_seconds(job->source.options, "optimize_every", 0);
    if (every <= 0 ||
        clock_wall() < (double)json_integer_at(job->checkpoint, OPTIMIZED_KEY) + every)
        return ST_OK;
    job_phase(job, "optimizing");
    json_object_set_new(job->checkpoint, OPTIMIZED_KEY, json_integer((json_int_t)clock_wall()));
    return clickhouse_execute(
        job->clickhouse,
        arena_printf(job->arena, "OPTIMIZE TABLE %s%s FINAL",
                     sql_table(job->arena, job->statement.target),
                     on_cluster_sql(job->arena, job->statement.clauses.cluster)),
        err);
}

static enum status run_round(struct job *job, const struct sync_target *target, struct error *err)
{
    if (!window_is_in_round(job))
        TRY(begin_round(job, target, err));
    if (has_flag(job, REPLACES_KEY))
        job->source.options = options_with(job->arena, job->source.options, "mode", "replace");
    TRY(load(job, target, err));
    window_advance(job);
    json_object_del(job->checkpoint, REPLACES_KEY);
    TRY(job_save(job, err));
    TRY(window_drop_ledgers(job, false, err));
    TRY(target_check_immutable(job, target, err));
    return optimize_if_due(job, err);
}

static enum status run(struct job *job, struct error *err)
{
    struct arena *arena = arena_child(job->arena);
    for (;; arena_reset(arena)) {
        struct job aimed;
        struct sync_target target;
        /* A round that an earlier attempt exported says nothing of the present. */
        bool is_stale = window_is_in_round(job);
        double began = clock_steady();
        TRY(aim(job, arena, &aimed, &target, err));
        enum status st = run_round(&aimed, &target, err);
        if (st != ST_OK)
            source_mask_error(arena, &aimed.source, err);
        job->counts = aimed.counts;
        job->failures = aimed.failures;
        TRY(st);
        if (is_stale)
            continue;
        job_phase(job, "watching");
        job_report(job, job->counts, 1);
        job_caught_up(job, began);
        TRY(job_idle(job, options_seconds(job->source.options, "interval", INTERVAL_SECONDS), err));
    }
}

static enum status clean(struct job *job, bool cancelled, struct error *err)
{
    struct job aimed;
    struct sync_target target;
    TRY(aim(job, job->arena, &aimed, &target, err));
    enum status st = file_load_clean(&aimed, cancelled, err);
    job->counts = aimed.counts;
    TRY(st);
    return cancelled ? window_drop_ledgers(job, true, err) : ST_OK;
}

static enum status alter(struct job *job, const struct statement *change, struct error *err)
{
    if (change->change != CHANGE_RESYNC || change->members.count)
        return error_set(err, CH_NOT_IMPLEMENTED,
                         "A sync from BigQuery takes only ALTER JOB ... SET and RESYNC");
    json_object_set_new(job->checkpoint, RESYNC_KEY, json_true());
    return ST_OK;
}

const struct runner bigquery_sync_runner = {.accepts = accepts,
                                            .prepare = prepare,
                                            .explain = explain,
                                            .run = run,
                                            .clean = clean,
                                            .alter = alter};
