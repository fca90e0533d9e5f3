/* Stages and publishes the pending files, a batch at a time. */
#include "jobs/load/load.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/load/changes.h"
#include "jobs/load/file_column.h"
#include "jobs/load/growth.h"
#include "jobs/load/keyed.h"
#include "jobs/load/neighbours.h"
#include "jobs/load/row_order.h"
#include "jobs/store/files.h"
#include "jobs/target/tables.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/formats/csv/simple_lines.h"

#define BATCH_BYTES (32LL << 30)
#define CLUSTER_BATCH_BYTES (1024LL << 30)

struct file_batch {
    struct load *load;
    struct arena *arena;
    struct staging staging;
    struct outcome outcome;
};

static struct outcome outcome_new(struct arena *arena)
{
    return (struct outcome){.counters = json_owned(arena, json_object())};
}

static int64_t batch_bytes(const struct load *load)
{
    return load->session.cluster ? CLUSTER_BATCH_BYTES : BATCH_BYTES;
}

/* Replacing in parts would not be atomic, and a sample's rows are counted together. Batches go
 * by group, which would mix up the order of the paths. */
static bool is_one_batch(const struct load *load, struct pending pending)
{
    struct options options = load->job->source.options;
    return changes_mode(load) != PUBLISH_APPEND || options_find(options, "max_rows") ||
           load->source->is_snapshot || load->is_trial ||
           (load->groups.count > 1 && !load->is_keyed && row_order_matters(load)) ||
           (pending.files <= load->job->gateway->settings->batch_files &&
            pending.bytes <= batch_bytes(load));
}

static enum status choose_files(struct load *load, struct pending pending, struct error *err)
{
    struct job *job = load->job;
    if (is_one_batch(load, pending))
        return store_files_move(job->gateway->store, job->id, "pending", "loading", err);
    return store_files_choose(job->gateway->store, job->id, job->gateway->settings->batch_files,
                              batch_bytes(load), err);
}

static enum status begin(struct file_batch *batch, struct staging_script *script, struct error *err)
{
    struct load *load = batch->load;
    struct job *job = load->job;
    if (load->is_trial)
        return ST_OK;
    if (load->target.exists)
        return staging_begin(job, &load->target, changes_mode(load), script, &batch->staging, err);
    if (!script)
        TRY(catalog_ensure_database(job->clickhouse, batch->arena, job->statement.target.database,
                                    NULL, err));
    return staging_begin_table(job, file_column_add(load), load->storage,
                               load->session.hints.comment, script, &batch->staging, err);
}

/* What may make a failed insert succeed. Each reads the files again, so clean data needs none. */
enum remedy {
    REMEDY_NONE,
    REMEDY_NO_SHORTCUTS,    /* Use the CSV reader, and look up each file by its name. */
    REMEDY_SCAN_QUOTES,     /* Tell a quote that is never closed from one that only seems so. */
    REMEDY_SCAN_NULL_MARKS, /* Make sure that no \N is in quotes. */
    REMEDY_REFINE,          /* Guess the types from all rows. */
    REMEDY_EXAMINE,         /* Find the values that failed, to name, skip or make room for them. */
};

static bool check_failed(enum status st, const struct error *err)
{
    return st == ST_FAILED && error_is_guard(err, CHECK_FAILED);
}

static enum remedy remedy_for(const struct file_batch *batch, enum guard guard, enum status st,
                              const struct error *err)
{
    const struct load *load = batch->load;
    if (st == ST_OK && load->takes_shortcuts && load->counts_footer_rows &&
        batch->outcome.rows != load->scanned_rows)
        return REMEDY_NO_SHORTCUTS;
    if (st != ST_FAILED)
        return REMEDY_NONE;
    if (error_is_guard(err, LINE_IS_NOT_SIMPLE))
        return load->takes_shortcuts ? REMEDY_NO_SHORTCUTS : REMEDY_NONE;
    if (!load->quotes_are_scanned && error_is_guard(err, QUOTE_SUSPECTED))
        return REMEDY_SCAN_QUOTES;
    if (!load->null_marks_are_scanned && error_is_guard(err, NULL_MARK_SUSPECTED))
        return REMEDY_SCAN_NULL_MARKS;
    if (guard != GUARD_ALL)
        return REMEDY_NONE;
    if (!load->is_refined && (check_failed(st, err) || error_is_about_data(err)))
        return REMEDY_REFINE;
    return check_failed(st, err) ? REMEDY_EXAMINE : REMEDY_NONE;
}

static enum status refine(struct load *load, bool *changed, struct error *err)
{
    struct job *job = load->job;
    struct pending pending;
    TRY(store_files_move(job->gateway->store, job->id, "loading", "pending", err));
    TRY(load_refine(load, changed, err));
    load->is_refined = true;
    TRY(load_count(load, "pending", &pending, err));
    TRY(choose_files(load, pending, err));
    return *changed ? load_plan(load, err) : ST_OK;
}

/* A new column gets its type from all rows, since it cannot become text later. */
static enum status add_columns(struct load *load, struct error *err)
{
    bool changed = false;
    if (!load->is_refined && growth_is_due(load))
        TRY(refine(load, &changed, err));
    for (changed = true; changed && growth_is_due(load);)
        TRY(growth_make_room(load, NULL, &changed, err));
    return ST_OK;
}

static enum status examine(struct file_batch *batch, enum guard *guard, struct error *err)
{
    struct load *load = batch->load;
    bool replanned;
    TRY(growth_make_room(load, NULL, &replanned, err));
    if (replanned)
        return ST_OK;
    TRY(load_scan_quotes(load, err));
    enum status st = load_examine(load, batch->arena, &batch->outcome, err);
    if (!batch->outcome.outgrown) {
        *guard = batch->outcome.rejected ? GUARD_SKIPPING : GUARD_FATAL;
        return st;
    }
    PUSH(load->arena, load->text_columns, batch->outcome.outgrown);
    batch->outcome = outcome_new(batch->arena);
    load->quotes_are_scanned = false;
    return load_plan(load, err);
}

static enum status stage(struct file_batch *batch, struct error *err)
{
    struct load *load = batch->load;
    enum guard guard = GUARD_ALL;
    enum status st = ST_OK;
    load->quotes_are_scanned = load->null_marks_are_scanned = false;
    for (bool is_worth_trying = true;;) {
        if (is_worth_trying) {
            TRY(add_columns(load, err));
            TRY(begin(batch, NULL, err));
            job_phase(load->job, "loading");
            st = load_insert(load, batch->staging.entry, guard, NULL, &batch->outcome, err);
        }
        struct error failure = *err;
        is_worth_trying = true;
        enum remedy remedy = remedy_for(batch, guard, st, err);
        load->takes_shortcuts &= st == ST_OK && remedy == REMEDY_NONE;
        switch (remedy) {
        case REMEDY_NO_SHORTCUTS:
            break;
        case REMEDY_SCAN_QUOTES:
            TRY(load_scan_quotes(load, err));
            break;
        case REMEDY_SCAN_NULL_MARKS:
            TRY(load_scan_null_marks(load, err));
            break;
        case REMEDY_REFINE:
            is_worth_trying = false;
            TRY(refine(load, &is_worth_trying, err));
            *err = failure;
            break;
        case REMEDY_EXAMINE:
            TRY(examine(batch, &guard, err));
            break;
        case REMEDY_NONE:
            if (check_failed(st, err))
                error_fill(err, CH_INCORRECT_DATA,
                           "A value failed its check, and then could not be found. Is a file being "
                           "written to, or does an expression give another result each time?");
            return st;
        }
    }
}

enum status load_try(struct load *load, struct error *err)
{
    struct file_batch batch = {load, load->arena, .outcome = outcome_new(load->arena)};
    TRY(choose_files(load, (struct pending){0}, err));
    TRY(stage(&batch, err));
    TRY(load_prove_points(load, err));
    load->job->counts.rejected += batch.outcome.rejected;
    return ST_OK;
}

/* Takes the batch's files off those that are left. */
static enum status publish(struct file_batch *batch, struct pending *left, struct error *err)
{
    struct load *load = batch->load;
    const struct outcome *outcome = &batch->outcome;
    struct pending loaded;
    TRY(load_count(load, "loading", &loaded, err));
    left->files -= loaded.files;
    left->bytes -= loaded.bytes;
    bool is_last = !left->files && !load->changes.has_sequel;
    struct batch contents = {
        .counts = {outcome->rows, loaded.bytes, loaded.files, outcome->rejected},
        .counters = outcome->counters,
        .progress = json_owned(batch->arena, json_pack("{sb}", "complete", is_last)),
        .rejects = outcome->rejects,
        .origin = load->session.origin,
        .position = load->position,
        .is_last = is_last};
    return changes_publish(load, &contents, err);
}

enum status load_create_target(struct load *load, struct strings *script, struct error *err)
{
    struct job *job = load->job;
    struct strings statements = {0};
    bool changed = false;
    if (load->target.exists)
        return ST_OK;
    if (!script)
        TRY(load_try_times(load, err));
    if (!script && !load->is_refined)
        TRY(load_refine(load, &changed, err));
    if (changed)
        TRY(load_plan(load, err));
    struct new_table table = {job->statement.target,       job->statement.clauses.cluster,
                              file_column_add(load),       load->storage,
                              load->session.hints.comment, keyed_sharding_key(load)};
    TRY(table_create_script(job->clickhouse, job->arena, table, script ? script : &statements,
                            err));
    if (script)
        return ST_OK;
    TRY(table_create_run(job->clickhouse, job->arena, table.name.database, table.cluster,
                         statements, err));
    TRY(publisher_open_created(&load->publisher, err));
    return load_plan(load, err);
}

static enum status explain_batch(struct file_batch *batch, bool created, struct strings *script,
                                 struct error *err)
{
    struct load *load = batch->load;
    struct staging_script staging = {0};
    TRY(growth_make_room(load, script, &(bool){false}, err));
    if (created) /* There is no table yet to derive the staging from. */
        batch->staging.entry = load->job->statement.target;
    else
        TRY(begin(batch, &staging, err));
    EACH (sql, staging.before)
        PUSH(load->job->arena, *script, *sql);
    TRY(load_insert(load, batch->staging.entry, GUARD_ALL, script, &batch->outcome, err));
    EACH (sql, staging.after)
        PUSH(load->job->arena, *script, *sql);
    return ST_OK;
}

static bool can_rename(const struct load *load)
{
    return staging_can_rename(load->job, &load->target, load->storage);
}

enum status load_preflight(struct load *load, struct error *err)
{
    struct job *job = load->job;
    if (!job->active || job->counts.files || (!load->target.exists && !can_rename(load)))
        return ST_OK;
    TRY(begin(&(struct file_batch){.load = load, .arena = load->arena}, NULL, err));
    return staging_discard(job, err);
}

bool load_empties_target(const struct load *load)
{
    return (load->source->is_table || load->session.allows_empty) && load->target.exists &&
           !json_object_size(load->bad_files) &&
           publish_mode_of(load->job->source.options) == PUBLISH_REPLACE;
}

static bool yields_footer_rows(const struct load *load, struct pending pending)
{
    const struct job *job = load->job;
    return load->session.listing_seconds > 0 && load->scanned_files == pending.files &&
           is_one_batch(load, pending) && !job->statement.clauses.where &&
           !job->statement.clauses.columns && !options_find(job->source.options, "max_rows");
}

enum status load_batches(struct load *load, struct strings *script, struct error *err)
{
    struct job *job = load->job;
    struct arena *arena = arena_child(load->arena);
    struct pending pending;
    TRY(load_count(load, "pending", &pending, err));
    load->takes_shortcuts = !script;
    load->counts_footer_rows = yields_footer_rows(load, pending);
    load->total_bytes = job->counts.bytes + pending.bytes;
    /* A table that one batch fills appears whole, by a rename. */
    bool created = !load->target.exists &&
                   (!pending.files || !is_one_batch(load, pending) || !can_rename(load));
    bool is_due = changes_are_due(load);
    if (created)
        TRY(load_create_target(load, script, err));
    for (; pending.files || is_due; is_due = false, arena_reset(arena)) {
        struct file_batch batch = {load, arena, .outcome = outcome_new(arena)};
        TRY(choose_files(load, pending, err));
        if (script)
            return explain_batch(&batch, created, script, err);
        load->is_reading = true;
        TRY(stage(&batch, err));
        TRY(load_prove_points(load, err));
        load->is_reading = false;
        TRY(keyed_check_staged(load, batch.staging.entry, err));
        bool is_wanted = true;
        if (load->before_publish)
            TRY(load->before_publish(load, batch.staging.entry, &is_wanted, err));
        if (!is_wanted)
            return staging_discard(job, err);
        if (load->target.exists &&
            publish_mode_of(job->source.options) == PUBLISH_REPLACE_PARTITIONS)
            TRY(neighbours_protect(load, batch.staging.entry, err));
        TRY(publish(&batch, &pending, err));
    }
    return ST_OK;
}
