/* IMPORT FROM mongo. Each round of the copy fills staging, which is then published together with
 * the ranges that remain; so after a crash, only the round under way is read again. */
#include "jobs/mongo/import.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "connectors/mongo/key.h"
#include "jobs/load/create.h"
#include "jobs/load/history.h"
#include "jobs/load/staging.h"
#include "jobs/mongo/copy.h"
#include "parser/options.h"
#include "rewriter/quote.h"
#include "rewriter/widen.h"

#define SAMPLE_CHUNK_DOCUMENTS 10000 /* For max_rows with a WHERE. */
#define MANY_DOCUMENTS 1000
#define MERGE_SETTING "min_parts_to_merge_at_once"

struct import {
    struct job *job;
    struct arena *arena;
    struct hand *hands[MAX_HANDS];
    struct sink *sink;
    struct copy copy;
    struct table target;
    enum publish_mode mode;
    struct staging staging;
    int64_t max_rows;
    int64_t staged_rows; /* Known only with max_rows. */
    struct job_counts live;
    bool is_alone; /* The table will have no other rows. */
    bool must_restage;
};

static enum status save_schema(void *owner, struct sink *sink, struct error *err)
{
    struct import *import = owner;
    json_object_set_new(import->job->checkpoint, IMPORT_SINK_KEY, sink_save(sink));
    return job_save(import->job, err);
}

static enum status alter_table(struct import *import, struct hand *hand, const struct table *table,
                               const char *cluster, const char *clauses, struct error *err)
{
    struct strings script = alter_script(hand->scratch, table, cluster, clauses);
    EACH (sql, script) {
        struct clickhouse_query query = {.sql = *sql, .id = import->job->id};
        TRY(clickhouse_run(hand->clickhouse, &query, err));
    }
    return ST_OK;
}

static enum status alter_tables(void *owner, struct hand *hand, const char *clauses,
                                struct error *err)
{
    struct import *import = owner;
    const struct table *open = &import->sink->table, *target = &import->target;
    const char *cluster = import->job->statement.shape.cluster;
    if (string_equal(open->name.table, target->name.table))
        return alter_table(import, hand, open, cluster, clauses, err);
    /* Staging must stay like the target. Where that takes more than this, it is made anew. */
    bool swaps = !target->exists || (import->mode == PUBLISH_REPLACE &&
                                     !string_starts_with(target->engine, "Replicated"));
    import->must_restage = import->staging.fans_out || (!swaps && strstr(clauses, "DROP COLUMN"));
    if (import->must_restage)
        return error_set(err, CH_ABORTED, "The table needs other columns");
    if (!swaps)
        TRY(alter_table(import, hand, target, cluster, clauses, err));
    return alter_table(import, hand, open, NULL, clauses, err);
}

static unsigned choose_key(const struct import *import, struct documents sample)
{
    const struct column *column = columns_find(import->target.columns, "_id");
    bool has_columns = !options_is(import->sink->options, "layout", "document");
    unsigned key = import->copy.collection.is_view ? KEY_NONE : key_choose(sample, has_columns);
    if (column && table_is_own(&import->target) && !import->sink->shape.columns)
        return column->type->nullable || type_is_container(column->type) ? KEY_NONE
               : type_is_string(column->type) ? key_as_text(key_choose(sample, false))
                                              : KEY_INT64;
    bool as_text = json_object_get(import->job->checkpoint, "text_key") ||
                   (column && type_is_string(column->type) && !import->sink->shape.where);
    return as_text ? key_as_text(key) : key;
}

static enum status look(struct import *import, struct error *err)
{
    struct job *job = import->job;
    struct hand *hand = import->hands[0];
    struct collection *collection = &import->copy.collection;
    struct documents sample = {0};
    TRY(collection_require(hand->mongo, hand->scratch, hand->mongo->place.collection, collection,
                           err));
    const json_t *saved = json_object_get(job->checkpoint, IMPORT_SINK_KEY);
    if (saved) {
        sink_load(import->sink, saved, &import->target);
        return ST_OK;
    }
    TRY(collection_sample(hand->mongo, hand->scratch, collection, &sample, err));
    return sink_learn(import->sink, hand, collection, sample, choose_key(import, sample),
                      import->target.exists ? &import->target : NULL, err);
}

/* Plans the staging, or with a script only describes it. A missing target gets its columns. */
static enum status stage(struct import *import, struct staging_script *script, struct error *err)
{
    struct job *job = import->job;
    struct arena *arena = job->arena;
    const struct shape *shape = &job->statement.shape;
    if (import->target.exists)
        return staging_begin(job, &import->target, import->mode, script, &import->staging, err);
    struct fields outputs;
    TRY(sink_outputs(import->sink, import->hands[0], &outputs, err));
    struct table_hints hints = {
        .order_by = fields_find_exact(outputs, "_id") && import->sink->schema->key ? "_id" : NULL};
    struct columns columns = table_design(arena, outputs, shape, &hints);
    const char *storage = table_storage_sql(
        arena, columns, shape, &hints, options_text(job->source.options, "table_settings", NULL));
    const struct mongo_place *place = &import->hands[0]->mongo->place;
    const char *comment = sink_comment(arena, place->database, place->collection);
    if (script)
        import->target.columns = columns;
    else
        json_object_set_new(job->checkpoint, "created", json_true());

    struct strings statements = {0};
    bool under_own_name = shape->cluster ||
                          (shape->engine && !strstr(shape->engine, "MergeTree")) ||
                          strstr(storage, "ENGINE = Replicated");
    if (under_own_name)
        TRY(create_script(job, import->target.name, columns, storage, comment, NULL,
                          script ? &script->before : &statements, err));
    import->staging.entry = import->target.name;
    if (!script)
        TRY(create_run(job, statements, err));
    if (!under_own_name)
        return staging_begin_table(job, columns, storage, comment, script, &import->staging, err);
    if (script)
        return ST_OK;
    TRY(catalog_table(job->clickhouse, import->arena, import->target.name, &import->target, err));
    return staging_begin(job, &import->target, import->mode, NULL, &import->staging, err);
}

/* Merging while the parts still arrive would be done over, or cut short when they are published. */
static bool defer_merges(struct import *import)
{
    const struct table *entry = &import->sink->table;
    struct error ignored; /* It takes a grant that loading does not. */
    return table_is_merge_tree(entry) && !*entry->partition_key &&
           !strstr(entry->engine_full, MERGE_SETTING) &&
           clickhouse_execute(import->job->clickhouse,
                              arena_printf(import->arena,
                                           "ALTER TABLE %s MODIFY SETTING " MERGE_SETTING " = 50",
                                           sql_table(import->arena, entry->name)),
                              &ignored) == ST_OK;
}

static enum status allow_merges(struct import *import, struct error *err)
{
    return clickhouse_execute(import->job->clickhouse,
                              arena_printf(import->arena,
                                           "ALTER TABLE %s RESET SETTING " MERGE_SETTING,
                                           sql_table(import->arena, import->staging.entry)),
                              err);
}

static enum status note_sealed(void *job, struct error *err)
{
    return history_publishing(job, staging_is_sealed(job), err);
}

static enum status note_published(void *context, struct error *err)
{
    struct import *import = context;
    json_t *round = json_object_get(import->job->checkpoint, "round");
    return history_published(import->job, &import->target, NULL, json_integer_at(round, "rows"),
                             err);
}

/* The sealed round's progress is in the checkpoint, and counts only once it is published. */
static enum status publish(struct import *import, struct error *err)
{
    struct job *job = import->job;
    json_t *round = json_object_get(job->checkpoint, "round");
    enum status st = staging_publish(job, err);
    if (st != ST_OK) {
        struct error ignored;
        if (!staging_is_sealed(job) && job_commit(job, note_sealed, job, &ignored) != ST_OK)
            return ST_RETRY;
        return st;
    }
    TRY(catalog_table(job->clickhouse, import->arena, job->statement.target, &import->target, err));
    staging_published(job);
    json_object_set(job->checkpoint, "ranges", json_object_get(round, "ranges"));
    json_object_set_new(job->checkpoint, IMPORT_WHOLE_KEY,
                        json_boolean(json_is_true(json_object_get(job->checkpoint, "alone")) &&
                                     !import->max_rows &&
                                     !json_array_size(json_object_get(round, "ranges"))));
    job->counts.rows += json_integer_at(round, "rows");
    job->counts.bytes = json_integer_at(round, "bytes");
    json_object_set(job->checkpoint, "documents", json_object_get(round, "documents"));
    const char *what;
    json_t *count;
    json_object_foreach (json_object_get(round, "tallies"), what, count)
        job_tally(job, what, json_integer_value(count));
    TRY(job_commit(job, note_published, import, err));
    return staging_discard(job, err);
}

static enum status seal(struct import *import, struct error *err)
{
    struct job *job = import->job;
    int64_t rows;
    TRY(staging_rows(job, &rows, err));
    TRY(staging_seal(job, err));
    json_t *tallies = json_object();
    for (size_t i = 0; i < import->copy.hand_count; i++)
        hand_in_tallies(import->hands[i], tallies);
    if (import->sink->plan.skipped)
        job_note(job, "skipped", "skipped fields that the table lacks: %s",
                 import->sink->plan.skipped);
    json_object_set_new(job->checkpoint, "round",
                        json_pack("{sI sI sI so so}", "rows", (json_int_t)rows, "bytes",
                                  (json_int_t)import->live.bytes, "documents",
                                  (json_int_t)import->live.rows, "tallies", tallies, "ranges",
                                  import->copy.done ? json_array() : copy_save(&import->copy)));
    return job_commit(job, note_sealed, job, err);
}

static enum status write_chunk(void *context, struct hand *hand, struct documents documents,
                               struct error *err)
{
    struct import *import = context;
    struct write write = {.rows = documents};
    if (import->max_rows)
        write.max_rows = import->max_rows - import->staged_rows;
    return sink_write(import->sink, hand, write, err);
}

static void report(void *context, int64_t documents, int64_t bytes)
{
    struct import *import = context;
    int64_t total = import->copy.collection.count;
    import->live.rows += documents;
    import->live.bytes += bytes;
    job_report(import->job, import->live, total ? (double)import->live.rows / (double)total : 0);
}

static enum status fill_sample(struct import *import, struct error *err)
{
    struct copy *copy = &import->copy;
    while (!copy->done) {
        int64_t wanted = import->sink->shape.where ? SAMPLE_CHUNK_DOCUMENTS
                                                   : import->max_rows - import->staged_rows;
        /* One block for each limit, and one document more to be held back. */
        copy->chunk_documents = BSON_MIN(wanted + 1, (int64_t)sink_capacity(import->sink));
        TRY(copy_round(copy, 0, err));
        TRY(staging_rows(import->job, &import->staged_rows, err));
        copy->done |= import->staged_rows >= import->max_rows;
    }
    return ST_OK;
}

static enum status fill_staging(struct import *import, struct error *err)
{
    struct copy *copy = &import->copy;
    if (import->max_rows)
        return fill_sample(import, err);
    /* What replaces rows is published whole, and a last short round is not worth its cost. */
    do
        TRY(copy_round(copy, copy_round_seconds(copy), err));
    while (!copy->done &&
           (import->mode != PUBLISH_APPEND || (import->live.rows > copy->collection.count / 3 * 2 &&
                                               import->live.rows < copy->collection.count)));
    return ST_OK;
}

/* Drops the table that this job made. The lesson stays in the checkpoint. */
static enum status start_over(struct import *import, const char *lesson, struct error *err)
{
    struct job *job = import->job;
    TRY(staging_discard(job, err));
    if (json_object_get(job->checkpoint, "created"))
        TRY(clickhouse_execute(job->clickhouse,
                               arena_printf(import->arena, "DROP TABLE IF EXISTS %s SYNC",
                                            sql_table(import->arena, import->target.name)),
                               err));
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(job->checkpoint, next, key,
                             value) if (!string_in(key, "text_key by_id"))
        json_object_del(job->checkpoint, key);
    json_object_clear(job->notes);
    json_object_set_new(job->checkpoint, lesson, json_true());
    job->counts = (struct job_counts){0};
    import->must_restage = true;
    return job_save(job, err);
}

static enum status copy_all(struct import *import, struct error *err)
{
    struct job *job = import->job;
    struct hand *hand = import->hands[0];
    json_t *ranges = json_object_get(job->checkpoint, "ranges");
    TRY(look(import, err));
    if (!ranges)
        json_object_set_new(job->checkpoint, "alone", json_boolean(import->is_alone));
    TRY(save_schema(import, import->sink, err));
    import->live = (struct job_counts){.rows = json_integer_at(job->checkpoint, "documents"),
                                       .bytes = job->counts.bytes};
    job_phase(job, "copying");
    import->copy.can_start_over = !import->max_rows && !json_object_get(job->checkpoint, "by_id") &&
                                  (import->mode != PUBLISH_APPEND ||
                                   (!import->target.exists && !job->statement.shape.cluster));
    TRY(copy_begin(&import->copy, import->arena, ranges, err));
    if (import->copy.started_over)
        return start_over(import, "by_id", err);
    if (import->target.exists && import->mode != PUBLISH_REPLACE)
        TRY(sink_open(import->sink, hand, import->target.name, err));
    do {
        if (import->target.exists)
            TRY(catalog_table(job->clickhouse, import->arena, import->target.name, &import->target,
                              err));
        TRY(stage(import, NULL, err));
        TRY(sink_open(import->sink, hand, import->staging.entry, err));
        bool deferred = import->copy.collection.count > MANY_DOCUMENTS && defer_merges(import);
        TRY(fill_staging(import, err));
        if (deferred)
            TRY(allow_merges(import, err));
        TRY(seal(import, err));
        TRY(publish(import, err));
    } while (!import->copy.done);
    return ST_OK;
}

static enum status begin(struct import *import, struct job *job, struct arena *arena,
                         struct error *err)
{
    struct options options = job->source.options;
    *import = (struct import){.job = job,
                              .arena = arena,
                              .mode = publish_mode_of(options),
                              .max_rows = options_count(options, "max_rows", 0)};
    import->sink = sink_new(arena, job->statement.shape, options,
                            (struct sink_hooks){save_schema, alter_tables, NULL, import});
    import->copy = (struct copy){.sink = import->sink,
                                 .write = write_chunk,
                                 .report = report,
                                 .context = import,
                                 .hand_count = import->max_rows ? 1 : copy_parallelism(options),
                                 .hands = import->hands};
    for (size_t i = 0; i < import->copy.hand_count; i++)
        import->hands[i] = hand_new(arena, &job->source, job->clickhouse, job->stop);
    return catalog_table(job->clickhouse, arena, job->statement.target, &import->target, err);
}

static enum status refuse_unsafe(struct import *import, struct error *err)
{
    struct job *job = import->job;
    bool has_rows = false;
    TRY(history_open(job, &import->target, err));
    TRY(history_refuse_repeat(job, err));
    if (import->target.exists &&
        (table_is_merge_tree(&import->target) ||
         string_in(import->target.engine, "Distributed Memory Log TinyLog StripeLog")))
        TRY(catalog_has_rows(job->clickhouse, import->arena, import->target.name, &has_rows, err));
    import->is_alone = !has_rows || import->mode == PUBLISH_REPLACE;
    if (has_rows && import->mode == PUBLISH_REPLACE && job->statement.shape.where)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "mode = 'replace' with a WHERE would also delete the rows outside it. "
                         "Use mode = 'replace_partitions', or truncate the table first");
    return ST_OK;
}

static enum status attempt(struct import *import, struct error *err)
{
    struct job *job = import->job;
    if (staging_is_sealed(job))
        TRY(publish(import, err));
    TRY(staging_discard(job, err));
    json_t *ranges = json_object_get(job->checkpoint, "ranges");
    if (ranges && !json_array_size(ranges))
        return ST_OK;
    if (ranges && !import->target.exists)
        return error_set(err, CH_UNKNOWN_TABLE, "Table %s was dropped during the import",
                         plain_table(import->arena, import->target.name));
    TRY(refuse_unsafe(import, err));
    enum status st = copy_all(import, err);
    /* ClickHouse cannot change the type of a key. */
    if (st == ST_FAILED && import->sink->needs_text_key && !job->statement.shape.cluster &&
        json_object_get(job->checkpoint, "created"))
        return start_over(import, "text_key", err);
    return st;
}

static enum status run(struct job *job, struct error *err)
{
    TRY(job_hold_target(job, err));
    for (struct import import; !stop_requested(job->stop);) {
        struct arena *arena = arena_new();
        enum status st = begin(&import, job, arena, err);
        if (st == ST_OK)
            st = attempt(&import, err);
        arena_free(arena);
        if (!import.must_restage || st == ST_RETRY)
            return st;
    }
    return error_stopped(err);
}

static enum status clean(struct job *job, bool cancelled, struct error *err)
{
    struct import import;
    if (staging_is_sealed(job) && !cancelled)
        return ST_OK;
    if (staging_is_sealed(job)) {
        TRY(begin(&import, job, job->arena, err));
        TRY(publish(&import, err));
    }
    return staging_discard(job, err);
}

static enum status explain(struct job *job, struct strings *statements, struct error *err)
{
    struct import import;
    struct staging_script script = {0};
    TRY(begin(&import, job, job->arena, err));
    TRY(look(&import, err));
    TRY(stage(&import, &script, err));
    *statements = script.before;
    struct table entry = import.target;
    entry.name = import.staging.entry;
    TRY(sink_explain(import.sink, import.hands[0], &entry, job->arena, statements, err));
    EACH (sql, script.after)
        PUSH(job->arena, *statements, *sql);
    return ST_OK;
}

static bool accepts(const struct statement *statement, const struct connector *connector)
{
    return statement->kind == STATEMENT_IMPORT && statement->target.table &&
           string_equal(connector->kind, "mongo");
}

const struct runner mongo_import_runner = {
    .accepts = accepts, .explain = explain, .run = run, .clean = clean};
