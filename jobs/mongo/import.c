/* IMPORT FROM mongo. Each round of the copy fills staging, which is then published together with
 * the ranges that remain; so after a crash, only the round under way is read again. */
#include "jobs/mongo/import.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "connectors/mongo/key.h"
#include "jobs/target/history.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/tables/widen.h"

#define SAMPLE_CHUNK_DOCUMENTS 10000 /* For max_rows with a WHERE. */
#define MANY_DOCUMENTS 1000

static enum status save_schema(void *owner, struct sink *sink, struct error *err)
{
    struct import *import = owner;
    json_object_set_new(import->job->checkpoint, IMPORT_SINK_KEY, sink_save(sink));
    return job_save(import->job, err);
}

static unsigned choose_key(const struct import *import, struct documents sample)
{
    const struct column *column = columns_find(import->target.columns, "_id");
    bool has_columns = !options_is(import->sink->options, "layout", "document");
    unsigned key = import->copy.collection.is_view ? KEY_NONE : key_choose(sample, has_columns);
    if (column && table_is_own(&import->target) && !import->sink->clauses.columns)
        return column->type->nullable || type_is_container(column->type) ? KEY_NONE
               : type_is_string(column->type) ? key_as_text(key_choose(sample, false))
                                              : KEY_INT64;
    bool as_text = json_object_get(import->job->checkpoint, "text_key") ||
                   (column && type_is_string(column->type) && !import->sink->clauses.where);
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
    if (!saved)
        TRY(collection_sample(hand->mongo, hand->scratch, collection, &sample, err));
    struct table typed = import->target;
    if (typed.exists && table_is_own(&typed) && import->mode == PUBLISH_APPEND)
        TRY(sink_forget_blanks(hand, sample, &typed, err));
    if (saved) {
        sink_load(import->sink, saved, &typed);
        return ST_OK;
    }
    import->copy.document_size = sample.count ? documents_size(sample) / sample.count : 0;
    return sink_learn(import->sink, hand, collection, sample, choose_key(import, sample),
                      typed.exists ? &typed : NULL, err);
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
        int64_t wanted = import->sink->clauses.where ? SAMPLE_CHUNK_DOCUMENTS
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
    json_t *lessons =
        json_pack("{sO* sO*}", "text_key", json_object_get(job->checkpoint, "text_key"), "by_id",
                  json_object_get(job->checkpoint, "by_id"));
    json_object_clear(job->checkpoint);
    json_object_update_new(job->checkpoint, lessons);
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
                                   (!import->target.exists && !job->statement.clauses.cluster));
    TRY(copy_begin(&import->copy, import->arena, ranges, err));
    if (import->copy.started_over)
        return start_over(import, "by_id", err);
    if (import->target.exists && import->mode != PUBLISH_REPLACE)
        TRY(sink_open(import->sink, hand, import->target.name, err));
    do {
        if (import->target.exists)
            TRY(catalog_table(job->clickhouse, import->arena, import->target.name, &import->target,
                              err));
        TRY(import_stage(import, NULL, err));
        TRY(sink_open(import->sink, hand, import->staging.entry, err));
        bool deferred =
            import->copy.collection.count > MANY_DOCUMENTS && import_defer_merges(import);
        TRY(fill_staging(import, err));
        if (deferred)
            TRY(import_allow_merges(import, err));
        TRY(import_seal(import, err));
        TRY(import_publish(import, false, err));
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
    import->sink = sink_new(arena, job->statement.clauses, options,
                            (struct sink_hooks){save_schema, import_alter_tables, NULL, import});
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
    if (has_rows && import->mode == PUBLISH_REPLACE && job->statement.clauses.where)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "mode = 'replace' with a WHERE would also delete the rows outside it. "
                         "Use mode = 'replace_partitions', or truncate the table first");
    return ST_OK;
}

static enum status attempt(struct import *import, struct error *err)
{
    struct job *job = import->job;
    if (staging_is_sealed(job))
        TRY(import_publish(import, true, err));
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
    if (st == ST_FAILED && import->sink->needs_text_key && !job->statement.clauses.cluster &&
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
        TRY(import_publish(&import, true, err));
    }
    return staging_discard(job, err);
}

static enum status explain(struct job *job, struct strings *statements, struct error *err)
{
    struct import import;
    struct staging_script script = {0};
    TRY(begin(&import, job, job->arena, err));
    TRY(look(&import, err));
    TRY(import_stage(&import, &script, err));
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
