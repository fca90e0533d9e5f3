/* A target's tables: their names, opening them and swapping them. */
#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/mongo/sync.h"
#include "parser/quote.h"
#include "rewriter/tables/versioned.h"
#include "rewriter/tables/widen.h"

#include <inttypes.h>

struct table_name target_storage(const struct target *target, struct arena *arena)
{
    return (struct table_name){target->name.database,
                               arena_printf(arena, "%s%s", target->name.table,
                                            target->in_versions ? VERSIONS_SUFFIX : "")};
}

struct table_name target_shadow(const struct target *target, struct arena *arena)
{
    return (struct table_name){target->name.database,
                               arena_printf(arena, "_chgate_%s_%016" PRIx64, target->sync->job->id,
                                            span_hash(span_of(target->name.table)))};
}

struct table_name target_receiver(const struct target *target, struct arena *arena)
{
    return target->shadowed ? target_shadow(target, arena) : target_storage(target, arena);
}

struct strings target_key(const struct target *target, struct arena *arena)
{
    struct strings key = {0};
    PUSH(arena, key, "_id");
    if (target->merges)
        PUSH(arena, key, "_collection");
    if (target->twins)
        PUSH(arena, key, "_twin");
    return key;
}

const char *target_comment(const struct target *target, struct arena *arena)
{
    const char *source = target->merges ? arena_printf(arena, "%s*", target->name.table)
                                        : target->members.items[0]->collection;
    return sink_comment(arena, mongo_place_of(arena, &target->sync->job->source).database, source);
}

static struct strings visible_columns(struct arena *arena, struct columns columns,
                                      struct text *signature)
{
    struct strings names = {0};
    EACH (column, columns) {
        if (strings_contain(STRINGS("_version", "_deleted", "_twin"), column->name))
            continue;
        PUSH(arena, names, column->name);
        text_printf(signature, "%s %s,", sql_name(arena, column->name),
                    type_print(arena, column->type));
    }
    return names;
}

const char *target_view_sql(const struct target *target, struct arena *arena,
                            struct columns columns)
{
    struct text signature = text_new(arena);
    return synced_view_sql(arena, target->name, target_storage(target, arena),
                           &target->sink->clauses, visible_columns(arena, columns, &signature),
                           target_comment(target, arena));
}

static enum status match_view(struct target *target, struct hand *hand, struct error *err)
{
    struct arena *arena = hand->scratch;
    struct text has = text_new(arena), needs = text_new(arena);
    struct table view;
    if (!target->has_view || target->shadowed)
        return ST_OK;
    TRY(target_claim_view(target, hand, &view, err));
    visible_columns(arena, view.columns, &has);
    visible_columns(arena, target->sink->table.columns, &needs);
    if (string_equal(has.data, needs.data) && !target->needs_design)
        return ST_OK;
    return hand_run_script(
        hand, STRINGS(target_view_sql(target, arena, target->sink->table.columns)), err);
}

static enum status follow_table(void *owner, struct hand *hand, struct error *err)
{
    struct target *target = owner;
    target_record_columns(target, hand->scratch, target->sink->table.columns);
    return match_view(target, hand, err);
}

static enum status alter_table(void *owner, struct hand *hand, const char *clauses,
                               struct error *err)
{
    struct target *target = owner;
    enum status st = hand_run_script(
        hand, alter_script(hand->scratch, &target->sink->table, target->clauses.cluster, clauses),
        err);
    if (st != ST_FAILED || err->code != CH_ALTER_OF_COLUMN_IS_FORBIDDEN)
        return st;
    if (target->clustered || (target->needs_build && target->needs_design))
        error_prefix(err,
                     "A document needs a wider type in a key column of %s. Cancel the job, drop "
                     "its tables, and sync again with that column cast in COLUMNS: ",
                     plain_table(hand->scratch, target->name));
    else
        target->outgrown = true;
    return st;
}

bool target_is_foreign(const struct target *target)
{
    pthread_mutex_lock(&target->sync->mutex);
    bool foreign =
        json_is_true(json_object_get(json_object_get(target_saved(target), "sink"), "foreign"));
    pthread_mutex_unlock(&target->sync->mutex);
    return foreign;
}

void target_record_sink(struct target *target)
{
    pthread_mutex_lock(&target->sync->mutex);
    json_object_set_new(target_saved(target), "sink", sink_save(target->sink));
    pthread_mutex_unlock(&target->sync->mutex);
}

static enum status check_table(void *owner, struct hand *hand, struct error *err)
{
    struct target *target = owner;
    return target_check_columns(target, hand->clickhouse, hand->scratch, target->sink->table.name,
                                err);
}

static enum status save_sink(void *owner, struct sink *sink, struct error *err)
{
    struct target *target = owner;
    pthread_mutex_lock(&target->sync->mutex);
    json_object_del(target_saved(target), "columns"); /* They are about to change. */
    if (sink->computes_otherwise) {
        target->spoiled = true;
        json_object_set_new(target_saved(target), "spoiled", json_true());
    }
    pthread_mutex_unlock(&target->sync->mutex);
    target_record_sink(target);
    TRY(sync_save(target->sync, err));
    return sink->computes_otherwise
               ? error_set(err, CH_INCORRECT_DATA, "A field that COLUMNS reads has widened")
               : ST_OK;
}

void target_new_sink(struct target *target)
{
    /* Until there is a document, the statement's expressions have nothing to refer to. */
    struct table_clauses bare = {.cluster = target->clauses.cluster,
                                 .engine = target->clauses.engine};
    arena_reset(target->arena);
    target->sink = sink_new(target->arena, target->blank ? bare : target->clauses,
                            target->sync->job->source.options,
                            (struct sink_hooks){save_sink, alter_table, follow_table, target});
    target->sink->before_growth = check_table;
    target->sink->needs_key = true;
    target->sink->columns =
        (struct bookkeeping){target->merges ? "" : NULL, target->twins, target->versioned, 0};
}

void target_load_sink(struct target *target, const struct table *table)
{
    target_new_sink(target);
    pthread_mutex_lock(&target->sync->mutex);
    sink_load(target->sink, json_object_get(target_saved(target), "sink"), table);
    pthread_mutex_unlock(&target->sync->mutex);
}

enum status target_open_sink(struct target *target, struct hand *hand, struct error *err)
{
    struct arena *arena = hand->scratch;
    struct table_name name = target_receiver(target, arena);
    struct table local;
    const char *cluster;
    if (target->blank && target->sink->schema->rules.foreign) {
        TRY(catalog_table(hand->clickhouse, target->arena, name, &target->sink->table, err));
        return match_view(target, hand, err);
    }
    TRY(sink_open(target->sink, hand, name, err));
    TRY(catalog_table(hand->clickhouse, arena, local_table(arena, &target->sink->table, &cluster),
                      &local, err));
    target->has_placement =
        local.exists && synced_placement(arena, local.columns, local.sorting_key,
                                         local.partition_key, target_key(target, arena))
                            .count;
    return ST_OK;
}

const char *drop_table_sql(struct arena *arena, struct table_name name, const char *cluster)
{
    return arena_printf(arena, "DROP TABLE IF EXISTS %s%s SYNC", sql_table(arena, name),
                        on_cluster_sql(arena, cluster));
}

enum status target_drop_shadow(const struct target *target, struct clickhouse *ch,
                               struct arena *arena, struct error *err)
{
    return target->shadowed
               ? clickhouse_execute(ch, drop_table_sql(arena, target_shadow(target, arena), NULL),
                                    err)
               : ST_OK;
}

/* Done twice, an exchange would swap back. */
enum status target_swap(struct target *target, struct hand *hand, struct error *err)
{
    struct arena *arena = hand->scratch;
    struct table_name shadow = target_shadow(target, arena);
    struct table stored, view;
    if (target->has_view)
        TRY(target_claim_view(target, hand, &view, err));
    TRY(catalog_table(hand->clickhouse, arena, target_storage(target, arena), &stored, err));
    if (!stored.exists || !string_equal(stored.identity, target->identity))
        TRY(hand_run_script(
            hand,
            STRINGS(arena_printf(
                arena, stored.exists ? "EXCHANGE TABLES %s AND %s" : "RENAME TABLE %s TO %s",
                sql_table(arena, shadow), sql_table(arena, stored.name))),
            err));
    if (target->has_view) {
        TRY(catalog_table(hand->clickhouse, arena, stored.name, &stored, err));
        TRY(hand_run_script(hand, STRINGS(target_view_sql(target, arena, stored.columns)), err));
    }
    TRY(hand_run_script(hand, STRINGS(drop_table_sql(arena, shadow, NULL)), err));
    target->shadowed = target->needs_design = false;
    TRY(target_open_sink(target, hand, err));
    target_record(target);
    return sync_save(target->sync, err);
}

enum status target_open(struct target *target, struct hand *hand, struct error *err)
{
    struct arena *arena = hand->scratch;
    struct table table;
    if (target->sink)
        return ST_OK;
    TRY(catalog_table(hand->clickhouse, arena, target_storage(target, arena), &table, err));
    bool swapped =
        target->shadowed && table.exists && string_equal(table.identity, target->identity);
    if (target->shadowed && !swapped)
        TRY(catalog_table(hand->clickhouse, arena, target_shadow(target, arena), &table, err));
    /* Each replica has its own identity, and a load balancer may pick any. */
    if (!table.exists || (!target->clustered && !string_equal(table.identity, target->identity)))
        return error_set(err, CH_UNKNOWN_TABLE, "Table %s was dropped or replaced",
                         plain_table(arena, table.name));
    TRY(target_check_columns(target, hand->clickhouse, arena, table.name, err));
    target_load_sink(target, &table);
    enum status st = (swapped ? target_swap : target_open_sink)(target, hand, err);
    if (st != ST_OK)
        target->sink = NULL;
    return st;
}

const char *member_condition(const struct synced_member *member, struct arena *arena)
{
    return member->target->merges
               ? arena_printf(arena, "_collection = %s", sql_string(arena, member->collection))
               : "1";
}

enum status member_bury(struct synced_member *member, struct hand *hand, const char *condition,
                        struct documents keys, uint64_t version, struct error *err)
{
    struct arena *arena = hand->scratch;
    struct sink *sink = member->target->sink;
    condition = arena_printf(arena, "%s AND %s", member_condition(member, arena), condition);
    pthread_rwlock_rdlock(&sink->lock);
    const char *sql = synced_bury_sql(arena, &sink->table, condition, version);
    enum status st = keys.count ? sink_query_keys(sink, hand, sql, keys, NULL, err)
                                : hand_run_script(hand, STRINGS(sql), err);
    pthread_rwlock_unlock(&sink->lock);
    return st;
}
