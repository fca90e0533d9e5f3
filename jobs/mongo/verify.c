/* The runner of VERIFY TABLE, for tables that came from MongoDB. */
#include "jobs/mongo/verify.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/mongo/copy.h"
#include "jobs/mongo/import.h"
#include "jobs/scheduler.h"
#include "jobs/sources.h"
#include "parser/options.h"
#include "rewriter/quote.h"
#include "rewriter/synced.h"
#include "rewriter/widen.h"

#define MOST_LISTED_KEYS 10000
#define LOOK_SECONDS 0.1

static const char *const difference_names[] = {"missing", "extra", "different"};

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

static enum status open_checked(struct comparison *comparison, struct error *err)
{
    TRY(open_filler(comparison->job, comparison->arena, &comparison->filler, &comparison->is_live,
                    err));
    return check_filler(comparison, err);
}

static enum status await_sync(struct comparison *comparison, struct error *err)
{
    struct job *job = comparison->job;
    struct scheduler *scheduler = job->gateway->scheduler;
    double moment = clock_steady();
    for (uint64_t seen = 0;
         comparison->is_live && !scheduler_await(scheduler, comparison->filler.id, moment);) {
        const char *state;
        struct arena *arena =
            comparison->hands[0] ? comparison->hands[0]->scratch : comparison->arena;
        if (stop_requested(job->stop))
            return error_stopped(err);
        TRY(store_value(job->gateway->store, arena, "SELECT state FROM job WHERE id = ?1",
                        STRINGS(comparison->filler.id), &state, err));
        if (!state || !string_in(state, "queued running"))
            return error_transient(err, CH_ABORTED, "Job %s stopped meanwhile",
                                   comparison->filler.id);
        seen = scheduler_wait(scheduler, seen, LOOK_SECONDS);
    }
    return ST_OK;
}

/* A version above all that the sync has written, and below all that it will. */
static enum status take_version(const struct comparison *comparison, uint64_t *version,
                                struct error *err)
{
    if (!comparison->is_live || !comparison->columns.versioned)
        return ST_OK;
    struct sync *sync = sync_visit(comparison->filler.id);
    if (!sync)
        return error_transient(err, CH_ABORTED, "Job %s is starting over", comparison->filler.id);
    enum status st = sync_next_version(sync, 0, version, err);
    sync_leave(sync);
    return st;
}

/* Gives back what tells whether the table was copied anew. */
static enum status describe_synced(struct comparison *comparison, struct table_name *stored,
                                   const char **epoch, struct error *err)
{
    struct arena *arena = comparison->arena;
    struct sync *sync = sync_load(&comparison->filler, arena);
    struct target *target = sync_target(sync, comparison->job->statement.target.table);
    struct text copies = text_new(arena);
    comparison->collections = (struct strings){0};
    if (!target)
        return error_set(err, CH_BAD_ARGUMENTS, "Job %s no longer syncs the table",
                         comparison->filler.id);
    EACH (member, target->members) {
        if ((*member)->error)
            return error_set(err, CH_BAD_ARGUMENTS, "The table's sync has stopped: %s",
                             (*member)->error);
        if ((*member)->state != MEMBER_LIVE || target->shadowed)
            return error_transient(err, CH_ABORTED, "The table is still being copied");
        text_printf(&copies, "%llu ", (unsigned long long)(*member)->since);
        if (!target->blank)
            PUSH(arena, comparison->collections, (*member)->collection);
    }
    *epoch = copies.data;
    *stored = target_storage(target, arena);
    comparison->shape = target->shape;
    comparison->columns =
        (struct bookkeeping){target->merges ? "" : NULL, target->twins, target->versioned, 0};
    comparison->saved_sink = json_object_get(target_saved(target), "sink");
    return ST_OK;
}

static enum status describe(struct comparison *comparison, const char **epoch, struct error *err)
{
    struct arena *arena = comparison->arena;
    struct job *filler = &comparison->filler;
    struct table_name stored = comparison->job->statement.target;
    struct table local;
    const char *cluster;
    *epoch = "";
    TRY(open_checked(comparison, err));
    if (filler->runner == &mongo_sync_runner) {
        TRY(describe_synced(comparison, &stored, epoch, err));
    } else {
        comparison->collections = (struct strings){0};
        PUSH(arena, comparison->collections, mongo_place_of(arena, &filler->source).collection);
        comparison->shape = filler->statement.shape;
        comparison->saved_sink = json_object_get(filler->checkpoint, IMPORT_SINK_KEY);
    }
    TRY(catalog_table(comparison->job->clickhouse, arena, stored, &comparison->table, err));
    if (!comparison->table.exists)
        return error_set(err, CH_UNKNOWN_TABLE, "Table %s does not exist",
                         plain_table(arena, stored));
    TRY(catalog_table(comparison->job->clickhouse, arena,
                      local_table(arena, &comparison->table, &cluster), &local, err));
    if (comparison->columns.versioned && table_is_own(&comparison->table))
        comparison->ttl = comparison->shape.ttl;
    else
        comparison->ttl = local.exists ? table_ttl(arena, &local) : NULL;
    return ST_OK;
}

/* A widened column has other digests, and a new copy has no versions to tell by. */
static enum status require_unchanged(const struct comparison *comparison, const char *epoch,
                                     struct error *err)
{
    struct comparison now = *comparison;
    const char *epoch_now;
    if (!comparison->is_live)
        return ST_OK;
    TRY(describe(&now, &epoch_now, err));
    bool same = now.is_live && string_equal(epoch, epoch_now);
    EACH (column, comparison->table.columns) {
        const struct column *current = columns_find(now.table.columns, column->name);
        same &= current && string_equal(current->spelling, column->spelling);
    }
    return same ? ST_OK
                : error_transient(err, CH_ABORTED, "The table was altered during the comparison");
}

static enum status list_page(void *context, struct error *err)
{
    struct comparison *comparison = context;
    EACH (finding, comparison->page) {
        struct reject reject = {finding->collection, 0, comparison->has_key ? "_id" : "digest",
                                finding->key, difference_names[finding->kind]};
        if (comparison->listed++ < MOST_LISTED_KEYS)
            TRY(job_reject(comparison->job, &reject, err));
    }
    return ST_OK;
}

static enum status go_through_findings(struct comparison *comparison, const char *collection,
                                       struct error *err)
{
    struct arena *arena = arena_child(comparison->arena);
    struct finding_page *page = &comparison->page;
    for (const char *last = NULL;; arena_reset(arena), arena_reset(comparison->hands[0]->scratch)) {
        TRY(comparison_page(comparison, arena, collection, last, page, err));
        if (!page->count)
            return ST_OK;
        last = arena_strdup(comparison->arena, page->last);
        if (comparison->is_live && !comparison->columns.versioned)
            TRY(comparison_excuse_new_rows(comparison, page, err));
        EACH (finding, *page)
            comparison->differences[finding->kind] += finding->rows;
        if (comparison->listed < MOST_LISTED_KEYS)
            TRY(job_commit(comparison->job, list_page, comparison, err));
        if (comparison->job->statement.repair && page->count)
            TRY(comparison_repair(comparison, *page, err));
    }
}

static void equip(struct comparison *comparison)
{
    struct job *job = comparison->job;
    struct options options = comparison->filler.source.options;
    comparison->sink =
        sink_new(comparison->arena, comparison->shape, options, (struct sink_hooks){0});
    comparison->sink->columns = comparison->columns;
    comparison->sink->needs_key = comparison->filler.runner == &mongo_sync_runner;
    comparison->sink->frozen = true;
    sink_load(comparison->sink, comparison->saved_sink, &comparison->table);
    comparison->hand_count = copy_parallelism(options);
    for (size_t i = 0; i < comparison->hand_count; i++)
        comparison->hands[i] =
            hand_new(comparison->arena, &comparison->filler.source, job->clickhouse, job->stop);
}

static enum status compare(struct comparison *comparison, struct error *err)
{
    struct job *job = comparison->job;
    const char *epoch;
    uint64_t before = 0, after = 0;
    bool any;
    job_phase(job, "comparing");
    TRY(open_checked(comparison, err));
    if (comparison->filler.runner == &mongo_import_runner)
        TRY(job_hold_target(job, err));
    TRY(await_sync(comparison, err));
    TRY(describe(comparison, &epoch, err));
    TRY(store_run(job->gateway->store, "DELETE FROM reject WHERE job = ?1", STRINGS(job->id), err));
    if (!comparison->collections.count)
        return ST_OK;
    equip(comparison);
    TRY(take_version(comparison, &before, err));
    enum status st = comparison_digest_source(comparison, err);
    if (st == ST_FAILED && comparison->is_live && comparison->sink->needs_text_key)
        return ST_RETRY;
    TRY(st);
    TRY(await_sync(comparison, err));
    TRY(comparison_find(comparison, &any, err));
    if (!any)
        return ST_OK;
    TRY(take_version(comparison, &after, err));
    TRY(comparison_confirm(comparison, before, after, err));
    TRY(require_unchanged(comparison, epoch, err));
    EACH (collection, comparison->collections)
        TRY(go_through_findings(comparison, *collection, err));
    return ST_OK;
}

static void record_result(const struct comparison *comparison)
{
    struct job *job = comparison->job;
    const int64_t *found = comparison->differences;
    json_object_set_new(job->checkpoint, "result",
                        json_pack("[IIIII]", (json_int_t)comparison->checked, (json_int_t)found[0],
                                  (json_int_t)found[1], (json_int_t)found[2],
                                  (json_int_t)comparison->repaired));
    job->counts = (struct job_counts){.rows = comparison->checked,
                                      .rejected = found[0] + found[1] + found[2]};
    job_note(job, "result",
             "at %s UTC: checked %lld, missing %lld, extra %lld, different %lld, repaired %lld",
             time_text(comparison->arena, TIME_OF_SECOND(clock_wall())),
             (long long)comparison->checked, (long long)found[0], (long long)found[1],
             (long long)found[2], (long long)comparison->repaired);
    if (job->statement.every_seconds > 0)
        job_tally(job, "comparisons made", 1);
}

static enum status run_once(struct job *job, struct error *err)
{
    struct comparison comparison = {.job = job, .arena = arena_new()};
    enum status st = comparison_drop_tables(job, err);
    if (st == ST_OK)
        st = compare(&comparison, err);
    if (st == ST_OK)
        record_result(&comparison);
    else if (comparison.filler.source.connector)
        source_mask_error(comparison.arena, &comparison.filler.source, err);
    arena_free(comparison.arena);
    job_release_target(job);
    TRY(st);
    return comparison_drop_tables(job, err);
}

static enum status run(struct job *job, struct error *err)
{
    if (job->statement.every_seconds <= 0)
        return run_once(job, err);
    for (;;) {
        double left = json_real_value(json_object_get(job->checkpoint, "due")) - clock_wall();
        if (left > 0) {
            job_phase(job, "waiting");
            TRY(job_idle(job, left, err));
        }
        double began = clock_steady();
        json_t *due = json_real(clock_wall() + job->statement.every_seconds);
        enum status st = run_once(job, err);
        if (st != ST_OK) {
            json_decref(due);
            return st;
        }
        json_object_set_new(job->checkpoint, "due", due);
        TRY(job_save(job, err));
        job_caught_up(job, began);
    }
}

static enum status prepare(struct job *job, struct error *err)
{
    struct comparison comparison = {.job = job, .arena = job->arena};
    json_object_set_new(job->checkpoint, "mongo", json_true());
    return open_checked(&comparison, err);
}

static enum status clean(struct job *job, bool cancelled, struct error *err)
{
    (void)cancelled;
    return comparison_drop_tables(job, err);
}

static enum status show_result(struct job *job, struct answer *answer, struct error *err)
{
    static const struct answer_column columns[] = {
        {"job_id", "String"}, {"target", "String"},    {"checked", "UInt64"}, {"missing", "UInt64"},
        {"extra", "UInt64"},  {"different", "UInt64"}, {"repaired", "UInt64"}};
    const json_t *result = json_object_get(job->checkpoint, "result");
    (void)err;
    *answer = ANSWER_WITH(columns);
    PUSH(job->arena, answer->cells, job->id);
    PUSH(job->arena, answer->cells, plain_table(job->arena, job->statement.target));
    for (size_t i = 0; i < COUNT_OF(columns) - 2; i++)
        PUSH(job->arena, answer->cells,
             string_of_integer(job->arena, json_integer_value(json_array_get(result, i))));
    return ST_OK;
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
                                           .show_result = show_result};
