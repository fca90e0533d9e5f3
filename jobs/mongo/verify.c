/* The runner of VERIFY TABLE, for tables that came from MongoDB. */
#include "jobs/mongo/verify.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/mongo/import.h"
#include "jobs/sources.h"
#include "jobs/verify/verify.h"
#include "parser/quote.h"

static enum status open_filler(struct job *job, struct arena *arena, struct job *filler,
                               bool *is_live, struct error *err)
{
    const char *id, *state;
    TRY(find_filling_job(job->gateway, arena, job->statement.target, "sync import", NULL, &id,
                         &state, err));
    if (!id)
        return error_set(err, CH_BAD_ARGUMENTS, "No job has filled %s",
                         plain_table(arena, job->statement.target));
    TRY(job_open(job->gateway, arena, id, filler, err));
    if (filler->runner != &mongo_sync_runner && filler->runner != &mongo_import_runner)
        return error_set(err, CH_BAD_ARGUMENTS, "%s is not from MongoDB any more",
                         plain_table(arena, job->statement.target));
    *is_live = filler->runner == &mongo_sync_runner && string_in(state, "queued running");
    return ST_OK;
}

static bool claims(struct job *job)
{
    struct job filler;
    struct error ignored;
    bool is_live;
    return json_object_get(job->checkpoint, "mongo") ||
           open_filler(job, job->arena, &filler, &is_live, &ignored) == ST_OK;
}

/* The source is read with the other job's credentials. */
static enum status check_filler(struct comparison *comparison, struct error *err)
{
    struct job *job = comparison->job, *filler = &comparison->filler;
    bool allowed = string_equal(job->owner, filler->owner);
    if (!allowed)
        TRY(catalog_has_grant(job->clickhouse, comparison->arena, "ACCESS MANAGEMENT ON *.*",
                              &allowed, err));
    if (!allowed)
        return error_set(err, CH_ACCESS_DENIED,
                         "Only the owner of the job that filled the table can verify it");
    if (filler->runner == &mongo_sync_runner)
        return comparison->is_live || !job->statement.repair
                   ? ST_OK
                   : error_set(err, CH_BAD_ARGUMENTS,
                               "REPAIR writes through job %s, which is not running", filler->id);
    if (json_is_true(json_object_get(filler->checkpoint, IMPORT_WHOLE_KEY)))
        return ST_OK;
    return error_set(
        err, CH_BAD_ARGUMENTS,
        "The table is not meant to equal the source of job %s: that import is unfinished, took a "
        "sample, or added to other rows",
        filler->id);
}

enum status comparison_open_filler(struct comparison *comparison, struct error *err)
{
    TRY(open_filler(comparison->job, comparison->arena, &comparison->filler, &comparison->is_live,
                    err));
    return check_filler(comparison, err);
}

static enum status run_once(struct job *job, struct error *err)
{
    struct comparison comparison = {.job = job, .arena = arena_new()};
    enum status st = comparison_drop_tables(job, err);
    if (st == ST_OK)
        st = comparison_run(&comparison, err);
    const int64_t *found = comparison.differences;
    if (st == ST_OK)
        verify_record(job,
                      (struct verdict_counts){comparison.checked, found[DIFFERENCE_MISSING],
                                              found[DIFFERENCE_EXTRA], found[DIFFERENCE_DIFFERENT],
                                              comparison.repaired});
    else if (comparison.filler.source.connector)
        source_mask_error(comparison.arena, &comparison.filler.source, err);
    arena_free(comparison.arena);
    job_release_target(job);
    TRY(st);
    return comparison_drop_tables(job, err);
}

static enum status run(struct job *job, struct error *err)
{
    return verify_run(job, run_once, err);
}

static enum status prepare(struct job *job, struct error *err)
{
    struct comparison comparison = {.job = job, .arena = job->arena};
    json_object_set_new(job->checkpoint, "mongo", json_true());
    return comparison_open_filler(&comparison, err);
}

static enum status clean(struct job *job, bool cancelled, struct error *err)
{
    (void)cancelled;
    return comparison_drop_tables(job, err);
}

static bool accepts(const struct statement *statement, const struct connector *connector)
{
    (void)connector;
    return statement->kind == STATEMENT_VERIFY;
}

const struct runner mongo_verify_runner = {.accepts = accepts,
                                           .claims = claims,
                                           .prepare = prepare,
                                           .run = run,
                                           .clean = clean,
                                           .show_result = verify_show_result};
