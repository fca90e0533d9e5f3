/* What a synced table must be like, and the one that chgate would make. */
#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "connectors/mongo/key.h"
#include "jobs/mongo/sync.h"
#include "jobs/target/create.h"
#include "parser/expression.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/tables/clone.h"
#include "rewriter/tables/versioned.h"
#include "rewriter/tables/widen.h"

#define MOST_SAMPLED_MEMBERS 4

enum status find_filling_job(struct gateway *gateway, struct arena *arena, struct table_name table,
                             const char *kinds, const char *except, const char **id,
                             const char **state, struct error *err)
{
    struct rows rows;
    TRY(store_select(gateway->store, arena,
                     "SELECT id, state FROM job WHERE target_database = ?1 AND instr(?3, kind) AND "
                     "id IS NOT ?4 AND (target_table = ?2 OR (target_table IS NULL AND EXISTS "
                     "(SELECT 1 FROM json_each(checkpoint, '$.runner.tables') WHERE key = ?2))) "
                     "ORDER BY kind = 'import' AND state != 'done', number DESC LIMIT 1",
                     STRINGS(table.database, table.table, kinds, except), &rows, err));
    *id = rows.count ? rows.items[0].items[0] : NULL;
    *state = rows.count ? rows.items[0].items[1] : NULL;
    return ST_OK;
}

static bool is_replicated(const char *engine)
{
    return engine &&
           (string_starts_with(engine, "Replicated") || string_starts_with(engine, "Shared"));
}

static enum status choose_storage(struct target *target, struct hand *hand, struct design *design,
                                  struct error *err)
{
    struct arena *arena = hand->scratch;
    struct table named, versions;
    enum synced_engine wanted = synced_engine_of(arena, target->clauses.engine);
    if (wanted == SYNCED_UNFIT)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "A synced table is a ReplacingMergeTree or, for a collection that only "
                         "grows, a MergeTree; or the Replicated form of either");
    target->in_versions = true;
    TRY(catalog_table(hand->clickhouse, arena, target->name, &named, err));
    TRY(catalog_table(hand->clickhouse, arena, target_storage(target, arena), &versions, err));
    bool is_view = named.exists && string_equal(named.engine, "View");
    target->in_versions = (is_view || !named.exists) && wanted == SYNCED_VERSIONS;
    target->has_view = target->in_versions && table_is_own(&named);
    target->versioned = wanted == SYNCED_VERSIONS;
    if (is_view && (!target->in_versions || (!target->has_view && !versions.exists)))
        return error_set(err, CH_BAD_ARGUMENTS, "%s is a view. Drop it, or choose another name",
                         plain_table(arena, target->name));
    design->stored = design->local = target->in_versions ? versions : named;
    return ST_OK;
}

enum status design_inspect(struct target *target, struct hand *hand, struct design *design,
                           struct error *err)
{
    struct arena *arena = hand->scratch;
    struct job *job = target->sync->job;
    const char *rival, *state, *cluster = target->clauses.cluster;
    *design = (struct design){0};
    TRY(find_filling_job(job->gateway, arena, target->name, "sync", job->id, &rival, &state, err));
    if (rival && !string_in(state, "done cancelled"))
        return error_set(
            err, CH_BAD_ARGUMENTS,
            "Job %s syncs %s already, and a table has one writer. Cancel that job first", rival,
            plain_table(arena, target->name));
    TRY(choose_storage(target, hand, design, err));
    if (design->stored.exists && string_equal(design->stored.engine, "Distributed"))
        TRY(catalog_table(hand->clickhouse, arena, local_table(arena, &design->stored, &cluster),
                          &design->local, err));
    target->clustered = cluster || is_replicated(design->local.exists ? design->local.engine
                                                                      : target->clauses.engine);
    /* A table that has the bookkeeping columns says by its engine that it only grows. */
    if (design->local.exists && !target->clauses.engine && !target->in_versions &&
        columns_find(design->local.columns, "_version"))
        target->versioned = synced_engine_of(arena, design->local.engine) != SYNCED_APPENDS;
    if (target->versioned)
        TRY(synced_require_single_rows(arena, &target->clauses, err));
    target->twins = target->versioned && target->sync->server.deployment == DEPLOYMENT_SHARDED;
    return ST_OK;
}

static unsigned choose_key(const struct target *target, struct documents sample,
                           const struct table *adopted)
{
    const struct column *column = adopted ? columns_find(adopted->columns, "_id") : NULL;
    unsigned key = key_choose(sample, false);
    if (column)
        return type_is_number(column->type) ? KEY_INT64 : key_as_text(key);
    /* A table on several servers cannot be swapped for one with another type of key. */
    return target->needs_text_key || target->clustered ? key_as_text(key) : key;
}

/* Gives the target a sink with a new schema. */
static enum status design_learn(struct target *target, struct hand *hand, struct design *design,
                                const struct table *adopted, struct error *err)
{
    struct arena *arena = hand->scratch;
    struct collection collection = {0}, filled = {0};
    struct documents sample = {0};
    size_t sampled = 0;
    for (size_t i = 0; i < target->members.count && sampled < MOST_SAMPLED_MEMBERS; i++) {
        size_t before = sample.count;
        TRY(collection_describe(hand->mongo, arena, target->members.items[i]->collection,
                                &collection, err));
        if (collection.is_view)
            return error_set(
                err, CH_BAD_ARGUMENTS,
                "%s is a view or a time series, whose changes MongoDB does not report. "
                "Use IMPORT",
                collection.name);
        TRY(collection_sample(hand->mongo, arena, &collection, &sample, err));
        filled = sample.count > before ? collection : filled;
        sampled += sample.count > before;
    }
    bool learns = !target->keeps_schema || !target->needs_design;
    if (learns) {
        target->blank = !sample.count;
        target_new_sink(target);
    } else {
        target_load_sink(target, adopted);
    }
    struct sink *sink = target->sink;
    if (options_find(sink->selection.defined, "_id"))
        return error_set(err, CH_BAD_ARGUMENTS,
                         "COLUMNS cannot change _id, by which changes find their rows");
    if (learns)
        TRY(sink_learn(sink, hand, &filled, sample, choose_key(target, sample, adopted), adopted,
                       err));

    struct fields outputs;
    TRY(sink_outputs(sink, hand, &outputs, err));
    design->clauses = sink->clauses;
    if (target->versioned)
        design->clauses = synced_shape(arena, sink->clauses, target_key(target, arena));
    else if (!design->clauses.order_by)
        design->clauses.order_by = "_id";
    design->columns = table_design(arena, outputs, &design->clauses, &(struct table_hints){0});
    return ST_OK;
}

enum status design_script(struct target *target, struct hand *hand, const struct design *design,
                          struct table_name name, struct strings *script, struct error *err)
{
    struct arena *arena = hand->scratch;
    struct job creator = {
        .arena = arena, .clickhouse = hand->clickhouse, .statement.clauses = design->clauses};
    const char *settings = options_text(target->sync->job->source.options, "table_settings", NULL);
    const char *storage = table_storage_sql(arena, design->columns, &design->clauses,
                                            &(struct table_hints){0}, settings);
    return create_script(&creator, name, design->columns, storage, target_comment(target, arena),
                         "cityHash64(_id)", script, err);
}

static const char *objection(const struct target *target, struct arena *arena,
                             const struct design *design)
{
    const struct table *local = &design->local;
    struct strings key = target_key(target, arena),
                   arguments = engine_arguments(arena, &design->stored);
    if (!local->exists)
        return "this server has none of its shards";
    if (synced_engine_of(arena, local->engine) !=
        (target->versioned ? SYNCED_VERSIONS : SYNCED_APPENDS))
        return target->versioned
                   ? "its engine is not ReplacingMergeTree(_version, _deleted). If the "
                     "collection only grows, add ENGINE = MergeTree to the statement"
                   : "its engine is not the statement's";
    if (target->versioned && string_equal(design->stored.engine, "Distributed") &&
        (arguments.count < 4 || !expression_mentions(arena, arguments.items[3], "_id")))
        return "it is not sharded by _id, so the versions of a row would not meet";
    EACH (name, key)
        if (!columns_find(local->columns, *name))
            return arena_printf(arena, "it lacks the column %s", *name);
    return target->versioned ? synced_objection(arena, local, key) : NULL;
}

static bool is_immutable(struct arena *arena, struct strings declared, const char *field,
                         const char *use)
{
    EACH (path, declared) {
        struct strings steps = string_split(arena, *path, '.');
        bool covers = string_equal(steps.items[0], field);
        for (size_t i = 1; i < steps.count; i++)
            covers &= expression_mentions(arena, use, steps.items[i]);
        if (covers)
            return true;
    }
    return string_equal(field, "_id");
}

static enum status check_placement(struct target *target, struct arena *arena,
                                   struct columns columns, const char *order_by,
                                   const char *partition_by, struct error *err)
{
    struct strings declared = options_list(target->sync->job->source.options, "immutable");
    struct strings names =
        synced_placement(arena, columns, order_by, partition_by, target_key(target, arena));
    const char *keys = arena_printf(arena, "%s %s", order_by, partition_by ? partition_by : "");
    struct selection selection = selection_of(arena, &target->clauses);
    EACH (name, names) {
        const char *definition = options_text(selection.defined, *name, NULL);
        struct strings fields = definition ? names_in(arena, definition) : STRINGS(*name);
        EACH (field, fields) {
            bool is_field = !definition || node_child(&target->sink->schema->root, span_of(*field));
            if (is_field && !strings_contain(declared, *name) &&
                !is_immutable(arena, declared, *field, definition ? definition : keys))
                return error_set(
                    err, CH_BAD_ARGUMENTS,
                    "An update could change %s, which is in the table's ORDER BY or "
                    "PARTITION BY. If it never changes, say so: WITH (immutable = [%s])",
                    *field, sql_string(arena, *field));
        }
    }
    return ST_OK;
}

/* Copying anew replaces the rows, which is right only if they came from this source. */
static enum status check_rows(struct target *target, struct hand *hand, const struct table *stored,
                              struct error *err)
{
    struct arena *arena = hand->scratch;
    struct job *job = target->sync->job;
    const char *earlier, *state;
    bool has_rows;
    /* The identity is then the shadow's, or one replica's. An own table has its comment. */
    bool lacks_identity = target->shadowed || (target->clustered && target_is_foreign(target));
    bool was_built = target->identity && *target->identity;
    if ((was_built && (lacks_identity || string_equal(target->identity, stored->identity))) ||
        string_equal(stored->comment, target_comment(target, arena)))
        return ST_OK;
    TRY(catalog_has_rows(hand->clickhouse, arena, stored->name, &has_rows, err));
    TRY(find_filling_job(job->gateway, arena, target->name, "sync", job->id, &earlier, &state,
                         err));
    if (!has_rows || (earlier && !was_built && !table_is_own(stored)))
        return ST_OK;
    return error_set(err, CH_BAD_ARGUMENTS,
                     "%s has rows that are not from this collection, and a sync would remove them. "
                     "Truncate it first, or choose another name",
                     plain_table(arena, stored->name));
}

static enum status refuse_with_ddl(struct target *target, struct hand *hand, struct design *design,
                                   const char *reason, struct error *err)
{
    struct arena *arena = hand->scratch;
    struct strings script = {0};
    TRY(design_learn(target, hand, design, NULL, err));
    TRY(design_script(target, hand, design, design->stored.name, &script, err));
    const char *ddl = strings_join(arena, script, "; ");
    const char *comment =
        arena_printf(arena, " COMMENT %s", sql_string(arena, target_comment(target, arena)));
    return error_set(
        err, CH_BAD_ARGUMENTS,
        "%s cannot be synced: %s. Drop it and let chgate create it, or make it like this: %s",
        plain_table(arena, design->stored.name), reason, string_replace(arena, ddl, comment, ""));
}

enum status design_check(struct target *target, struct hand *hand, struct design *design,
                         struct error *err)
{
    struct arena *arena = hand->scratch;
    const struct table *stored = &design->stored, *local = &design->local;
    const char *reason = stored->exists ? objection(target, arena, design) : NULL;
    if (reason && !(table_is_own(stored) && target->needs_design && !target->clustered &&
                    synced_engine_of(arena, local->engine) ==
                        synced_engine_of(arena, target->clauses.engine)))
        return refuse_with_ddl(target, hand, design, reason, err);
    if (stored->exists)
        TRY(check_rows(target, hand, stored, err));

    bool has_rows = false;
    if (stored->exists && target->clustered)
        TRY(catalog_has_rows(hand->clickhouse, arena, stored->name, &has_rows, err));
    design->adopts = stored->exists && (!table_is_own(stored) || has_rows || !target->needs_design);
    if (design->adopts && !target->needs_design)
        target_load_sink(target, stored);
    else
        TRY(design_learn(target, hand, design, design->adopts ? stored : NULL, err));
    if (!target->versioned)
        return ST_OK;
    return design->adopts
               ? check_placement(target, arena, local->columns, local->sorting_key,
                                 local->partition_key, err)
               : check_placement(target, arena, design->columns, design->clauses.order_by,
                                 design->clauses.partition_by, err);
}
