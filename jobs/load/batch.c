/* Stages and publishes the pending files, a batch at a time.
 *
 * A file goes pending ─► loading ─► publishing ─► loaded. It becomes 'publishing' in the commit
 * that seals the staging, and 'loaded' in the commit that adds it to the table's history. */
#include "jobs/load/load.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/target/create.h"
#include "jobs/target/history.h"
#include "parser/options.h"
#include "parser/quote.h"

#define BATCH_BYTES (32LL << 30)
#define CLUSTER_BATCH_BYTES (1024LL << 30)
/* In the checkpoint: what the sealed staging holds. */
#define BATCH_KEY "batch"

struct batch {
    struct load *load;
    struct arena *arena;
    struct staging staging;
    struct outcome outcome;
};

static struct outcome outcome_new(struct arena *arena)
{
    return (struct outcome){.tallies = json_owned(arena, json_object())};
}

static enum status move_files(struct job *job, const char *from, const char *to, struct error *err)
{
    return store_run(job->gateway->store,
                     "UPDATE job_file SET state = ?3 WHERE job = ?1 AND state = ?2",
                     STRINGS(job->id, from, to), err);
}

/* Replacing in parts would not be atomic, and a sample's rows are counted together. */
static bool is_one_batch(const struct load *load, struct pending pending)
{
    struct options options = load->job->source.options;
    return publish_mode_of(options) != PUBLISH_APPEND || options_find(options, "max_rows") ||
           load->source->is_snapshot ||
           (pending.files <= load->job->gateway->settings->batch_files &&
            pending.bytes <= (load->session.cluster ? CLUSTER_BATCH_BYTES : BATCH_BYTES));
}

static enum status choose_files(struct load *load, struct pending pending, struct error *err)
{
    struct job *job = load->job;
    if (is_one_batch(load, pending))
        return move_files(job, "pending", "loading", err);
    return store_run(
        job->gateway->store,
        "UPDATE job_file SET state = 'loading' WHERE job = ?1 AND path IN (SELECT path FROM "
        "(SELECT path, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM "
        "(SELECT path, size FROM job_file WHERE job = ?1 AND state = 'pending' "
        "ORDER BY layout, path LIMIT ?2)) WHERE before < 0 + ?3)",
        STRINGS(job->id, string_of_integer(load->arena, job->gateway->settings->batch_files),
                string_of_integer(load->arena,
                                  load->session.cluster ? CLUSTER_BATCH_BYTES : BATCH_BYTES)),
        err);
}

static enum status begin(struct batch *batch, struct staging_script *script, struct error *err)
{
    struct load *load = batch->load;
    struct job *job = load->job;
    if (load->target.exists)
        return staging_begin(job, &load->target, publish_mode_of(job->source.options), script,
                             &batch->staging, err);
    if (!script)
        TRY(catalog_ensure_database(job->clickhouse, batch->arena, job->statement.target.database,
                                    NULL, err));
    return staging_begin_table(job, load->columns, load->storage, load->session.hints.comment,
                               script, &batch->staging, err);
}

/* The server's message goes on to quote the query, with the texts of its other throwIfs. */
static bool threw(enum status st, const struct error *err, const char *text)
{
    const char *first = st == ST_FAILED ? strstr(err->message, "chgate: ") : NULL;
    return first && err->code == CH_FUNCTION_THROW_IF_VALUE_IS_NON_ZERO &&
           string_starts_with(first, text);
}

static enum status stage(struct batch *batch, enum guard guard, struct error *err)
{
    struct load *load = batch->load;
    TRY(begin(batch, NULL, err));
    job_phase(load->job, "loading");
    enum status st = load_insert(load, batch->staging.entry, guard, NULL, &batch->outcome, err);
    if (load->quotes_are_scanned || !threw(st, err, QUOTE_SUSPECTED))
        return st;
    TRY(load_scan_quotes(load, err));
    return stage(batch, guard, err);
}

static enum status refine(struct load *load, bool *changed, struct error *err)
{
    struct job *job = load->job;
    struct pending pending;
    TRY(move_files(job, "loading", "pending", err));
    TRY(load_refine(load, changed, err));
    TRY(load_count(load, "pending", &pending, err));
    TRY(choose_files(load, pending, err));
    return *changed ? load_plan(load, err) : ST_OK;
}

static bool check_threw(enum status st, const struct error *err)
{
    return threw(st, err, "chgate: a check failed");
}

static bool may_be_misread(enum status st, const struct error *err)
{
    return check_threw(st, err) || (st == ST_FAILED && error_is_about_data(err));
}

/* Clean data takes the first line alone. */
static enum status stage_checked(struct batch *batch, struct error *err)
{
    struct load *load = batch->load;
    load->quotes_are_scanned = false;
    enum status st = stage(batch, GUARD_ALL, err);
    if (may_be_misread(st, err) && !load->is_refined) {
        struct error first = *err;
        bool changed = false;
        TRY(refine(load, &changed, err));
        *err = first;
        if (changed)
            st = stage(batch, GUARD_ALL, err);
    }
    if (!check_threw(st, err))
        return st;
    TRY(load_scan_quotes(load, err));
    st = load_examine(load, batch->arena, &batch->outcome, err);
    if (batch->outcome.outgrown) {
        PUSH(load->arena, load->text_columns, batch->outcome.outgrown);
        batch->outcome = outcome_new(batch->arena);
        TRY(load_plan(load, err));
        return stage_checked(batch, err);
    }
    TRY(st);
    st = stage(batch, batch->outcome.rejected ? GUARD_SKIPPING : GUARD_FATAL, err);
    if (check_threw(st, err))
        error_fill(err, CH_INCORRECT_DATA,
                   "A value failed its check, and then could not be found. Is a file being written "
                   "to, or does "
                   "an expression give another result each time?");
    return st;
}

static enum status commit_seal(void *context, struct error *err)
{
    struct batch *batch = context;
    struct job *job = batch->load->job;
    EACH (reject, batch->outcome.rejects)
        TRY(job_reject(job, reject, err));
    TRY(move_files(job, "loading", "publishing", err));
    return history_publishing(job, true, err);
}

/* Takes the batch's files off those that are left. */
static enum status seal(struct batch *batch, struct pending *left, struct error *err)
{
    struct job *job = batch->load->job;
    struct outcome *outcome = &batch->outcome;
    struct pending loaded;
    const char *last_reject;
    TRY(load_count(batch->load, "loading", &loaded, err));
    left->files -= loaded.files;
    left->bytes -= loaded.bytes;
    TRY(store_value(job->gateway->store, batch->arena, "SELECT max(rowid) FROM reject",
                    (struct strings){0}, &last_reject, err));
    if (batch->staging.fans_out)
        TRY(staging_rows(job, &outcome->rows, err));
    TRY(staging_seal(job, err));
    const char *origin = batch->load->session.origin;
    json_object_set_new(job->checkpoint, BATCH_KEY,
                        json_pack("{sI sI sI sI sI sb ss* sO}", "rows", (json_int_t)outcome->rows,
                                  "bytes", (json_int_t)loaded.bytes, "files",
                                  (json_int_t)loaded.files, "rejected",
                                  (json_int_t)outcome->rejected, "rejects_after",
                                  (json_int_t)integer_of(last_reject), "is_last", !left->files,
                                  "origin", origin ? url_mask(batch->arena, origin, NULL) : NULL,
                                  "tallies", outcome->tallies));
    return job_commit(job, commit_seal, batch, err);
}

struct publication {
    struct job *job;
    struct arena *arena;
    json_t *batch;
    const struct table *target;
};

static enum status commit_published(void *context, struct error *err)
{
    const struct publication *done = context;
    TRY(history_published(done->job, done->target, json_text_at(done->batch, "origin"),
                          json_integer_at(done->batch, "rows"), err));
    return move_files(done->job, "publishing", "loaded", err);
}

static enum status commit_refused(void *context, struct error *err)
{
    const struct publication *undone = context;
    struct job *job = undone->job;
    TRY(store_run(
        job->gateway->store, "DELETE FROM reject WHERE job = ?1 AND rowid > 0 + ?2",
        STRINGS(job->id,
                string_of_integer(undone->arena, json_integer_at(undone->batch, "rejects_after"))),
        err));
    TRY(move_files(job, "publishing", "pending", err));
    return history_publishing(job, false, err);
}

static enum status publish(struct load *load, bool is_resumed, struct error *err)
{
    struct job *job = load->job;
    json_t *batch =
               json_owned(load->arena, json_incref(json_object_get(job->checkpoint, BATCH_KEY))),
           *count;
    struct publication publication = {job, load->arena, batch, &load->target};
    job_phase(job, "publishing");
    enum status st = staging_publish(job, is_resumed, err);
    if (st == ST_FAILED && !staging_is_sealed(job)) {
        /* The target was altered or created meanwhile: plan again, once. */
        struct error ignored;
        bool is_first = !json_object_get(job->checkpoint, "refused");
        json_object_set_new(job->checkpoint, "refused", json_true());
        return job_commit(job, commit_refused, &publication, &ignored) != ST_OK || is_first
                   ? ST_RETRY
                   : ST_FAILED;
    }
    TRY(st);
    TRY(catalog_table(job->clickhouse, load->arena, job->statement.target, &load->target, err));

    const char *what;
    json_object_foreach (json_object_get(batch, "tallies"), what, count)
        job_count_note(job, what, json_integer_value(count));
    job->counts.rows += json_integer_at(batch, "rows");
    job->counts.bytes += json_integer_at(batch, "bytes");
    job->counts.files += json_integer_at(batch, "files");
    job->counts.rejected += json_integer_at(batch, "rejected");
    json_object_set(job->checkpoint, "complete", json_object_get(batch, "is_last"));
    json_object_del(job->checkpoint, "refused");
    json_object_del(job->checkpoint, BATCH_KEY);
    staging_published(job);
    return job_commit(job, commit_published, &publication, err);
}

enum status load_recover(struct load *load, struct error *err)
{
    if (staging_is_sealed(load->job))
        TRY(publish(load, true, err));
    return staging_discard(load->job, err);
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
    TRY(create_script(job, job->statement.target, load->columns, load->storage,
                      load->session.hints.comment, NULL, script ? script : &statements, err));
    if (script)
        return ST_OK;
    TRY(create_run(job, statements, err));
    TRY(catalog_table(job->clickhouse, load->arena, job->statement.target, &load->target, err));
    return load_plan(load, err);
}

static enum status explain_batch(struct batch *batch, bool created, struct strings *script,
                                 struct error *err)
{
    struct load *load = batch->load;
    struct staging_script staging = {0};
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

/* Replicated tables cannot always be renamed. */
static bool can_rename(const struct load *load)
{
    return !string_starts_with(load->storage, "ENGINE = Replicated") &&
           !string_starts_with(load->storage, "ENGINE = Shared") &&
           !load->job->statement.clauses.cluster;
}

enum status load_preflight(struct load *load, struct error *err)
{
    struct job *job = load->job;
    TRY(load->source->describe(&load->session, err));
    TRY(load_resolve_target(load, err));
    TRY(load_plan(load, err));
    if (!job->active || job->counts.files || (!load->target.exists && !can_rename(load)))
        return ST_OK;
    TRY(begin(&(struct batch){.load = load, .arena = load->arena}, NULL, err));
    return staging_discard(job, err);
}

bool load_empties_target(const struct load *load)
{
    return (load->source->is_table || load->session.allows_empty) && load->target.exists &&
           publish_mode_of(load->job->source.options) == PUBLISH_REPLACE;
}

enum status load_batches(struct load *load, struct strings *script, struct error *err)
{
    struct job *job = load->job;
    struct arena *arena = arena_child(load->arena);
    struct pending pending;
    TRY(load_count(load, "pending", &pending, err));
    load->total_bytes = job->counts.bytes + pending.bytes;
    /* A table that one batch fills appears whole, by a rename. */
    bool created = !load->target.exists &&
                   (!pending.files || !is_one_batch(load, pending) || !can_rename(load));
    bool empties = load_empties_target(load);
    if (created)
        TRY(load_create_target(load, script, err));
    for (; pending.files || empties; empties = false, arena_reset(arena)) {
        struct batch batch = {load, arena, .outcome = outcome_new(arena)};
        TRY(choose_files(load, pending, err));
        if (script)
            return explain_batch(&batch, created, script, err);
        TRY(stage_checked(&batch, err));
        TRY(load_prove_points(load, err));
        bool is_wanted = true;
        if (load->judge)
            TRY(load->judge(load, batch.staging.entry, &is_wanted, err));
        if (!is_wanted)
            return staging_discard(job, err);
        if (load->source->has_partitions && load->target.exists &&
            publish_mode_of(job->source.options) == PUBLISH_REPLACE_PARTITIONS)
            TRY(load->source->approve_replacing(&load->session, batch.staging.entry, err));
        TRY(seal(&batch, &pending, err));
        TRY(publish(load, false, err));
        TRY(staging_discard(job, err));
    }
    return ST_OK;
}
