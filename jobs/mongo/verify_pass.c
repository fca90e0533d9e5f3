/* The course of one comparison, in step with the sync that may be writing the table. */
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/mongo/import.h"
#include "jobs/mongo/verify.h"
#include "jobs/scheduler.h"
#include "parser/quote.h"
#include "rewriter/tables/versioned.h"
#include "rewriter/tables/widen.h"

#define MOST_LISTED_KEYS 10000
#define LOOK_SECONDS 0.1

static const char *const difference_names[] = {"missing", "extra", "different"};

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
    if (!comparison->is_live)
        TRY(target_check_columns(target, comparison->job->clickhouse, arena, *stored, err));
    comparison->clauses = target->clauses;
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
    TRY(comparison_open_filler(comparison, err));
    if (filler->runner == &mongo_sync_runner) {
        TRY(describe_synced(comparison, &stored, epoch, err));
    } else {
        comparison->collections = (struct strings){0};
        PUSH(arena, comparison->collections, mongo_place_of(arena, &filler->source).collection);
        comparison->clauses = filler->statement.clauses;
        comparison->saved_sink = json_object_get(filler->checkpoint, IMPORT_SINK_KEY);
    }
    TRY(catalog_table(comparison->job->clickhouse, arena, stored, &comparison->table, err));
    if (!comparison->table.exists)
        return error_set(err, CH_UNKNOWN_TABLE, "Table %s does not exist",
                         plain_table(arena, stored));
    TRY(catalog_table(comparison->job->clickhouse, arena,
                      local_table(arena, &comparison->table, &cluster), &local, err));
    if (comparison->columns.versioned && table_is_own(&comparison->table))
        comparison->ttl = comparison->clauses.ttl;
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
        sink_new(comparison->arena, comparison->clauses, options, (struct sink_hooks){0});
    comparison->sink->columns = comparison->columns;
    comparison->sink->needs_key = comparison->filler.runner == &mongo_sync_runner;
    comparison->sink->frozen = true;
    sink_load(comparison->sink, comparison->saved_sink, &comparison->table);
    comparison->hand_count = copy_parallelism(options);
    for (size_t i = 0; i < comparison->hand_count; i++)
        comparison->hands[i] =
            hand_new(comparison->arena, &comparison->filler.source, job->clickhouse, job->stop);
}

enum status comparison_run(struct comparison *comparison, struct error *err)
{
    struct job *job = comparison->job;
    const char *epoch;
    uint64_t before = 0, after = 0;
    bool any;
    job_phase(job, "comparing");
    TRY(comparison_open_filler(comparison, err));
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
