/* Noticing what somebody else did to a target's table or view. */
#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/mongo/sync.h"
#include "parser/quote.h"
#include "rewriter/tables/versioned.h"

void target_record_columns(struct target *target, struct arena *arena, struct columns columns)
{
    json_t *types = json_object();
    EACH (column, columns)
        if (fields_find_exact(target->sink->plan.outputs, column->name))
            json_object_set_new(types, column->name, json_string(type_print(arena, column->type)));
    pthread_mutex_lock(&target->sync->mutex);
    json_object_set_new(target_saved(target), "columns", types);
    pthread_mutex_unlock(&target->sync->mutex);
}

enum status target_check_columns(struct target *target, struct clickhouse *ch, struct arena *arena,
                                 struct table_name table, struct error *err)
{
    struct fields columns;
    const char *name;
    json_t *type;
    pthread_mutex_lock(&target->sync->mutex);
    json_t *types =
        json_owned(arena, json_deep_copy(json_object_get(target_saved(target), "columns")));
    pthread_mutex_unlock(&target->sync->mutex);
    /* Users may mend a table of their own while no sink has a plan for it. */
    if (!json_object_size(types) || (!target->sink && target_is_foreign(target)))
        return ST_OK;
    TRY(catalog_describe(ch, arena, sql_table(arena, table), (struct options){0}, &columns, err));
    json_object_foreach (types, name, type) {
        const struct field *column = fields_find_exact(columns, name);
        if (column && string_equal(type_print(arena, column->type), json_string_value(type)))
            continue;
        target->spoiled = true;
        return error_set(err, CH_INCORRECT_DATA,
                         "Column %s of %s was %s, so job %s copies the table anew when it runs",
                         name, plain_table(arena, table), column ? "altered" : "dropped",
                         target->sync->job->id);
    }
    return ST_OK;
}

enum status target_check_rows(struct target *target, struct hand *hand, struct error *err)
{
    struct arena *arena = hand->scratch;
    struct table_name name = target_receiver(target, arena);
    bool had_rows = target->has_rows;
    TRY(catalog_has_rows(hand->clickhouse, arena, name, &target->has_rows, err));
    if (had_rows == target->has_rows)
        return ST_OK;
    target_record(target);
    if (target->has_rows)
        return ST_OK;
    struct table table;
    TRY(catalog_table(hand->clickhouse, arena, name, &table, err));
    if (target->clauses.ttl || (table.exists && table_ttl(arena, &table)))
        return ST_OK;
    target->spoiled = true;
    return error_set(err, CH_INCORRECT_DATA, "%s was emptied", plain_table(arena, name));
}

enum status target_check(struct target *target, struct hand *hand, struct error *err)
{
    struct sink *sink = target->sink;
    if (target->spoiled)
        return error_set(err, CH_INCORRECT_DATA, "%s must be copied anew", target->name.table);
    if (sink) /* A copy may be widening the table. */
        pthread_rwlock_rdlock(&sink->lock);
    enum status st = target_check_columns(target, hand->clickhouse, hand->scratch,
                                          target_receiver(target, hand->scratch), err);
    if (sink)
        pthread_rwlock_unlock(&sink->lock);
    TRY(st);
    return target_check_rows(target, hand, err);
}

enum status sync_check(struct sync *sync, struct hand *hand, struct error *err)
{
    struct targets targets = sync_targets(sync);
    EACH (each, targets) {
        struct target *target = *each;
        enum status st = ST_OK;
        pthread_mutex_lock(&target->turn);
        if (target->members.items[0]->state == MEMBER_LIVE && !target->shadowed && !target->blank)
            st = target_settle(target, target_check(target, hand, err), err);
        pthread_mutex_unlock(&target->turn);
        arena_reset(hand->scratch);
        TRY(st);
    }
    return ST_OK;
}

enum status target_claim_view(const struct target *target, struct hand *hand, struct table *view,
                              struct error *err)
{
    struct arena *arena = hand->scratch;
    const char *name = plain_table(arena, target->name), *renamed,
               *storage = plain_table(arena, target_storage(target, arena)),
               *again = target->sync->job->statement.target.table ? ", then resume the job" : "";
    TRY(catalog_table(hand->clickhouse, arena, target->name, view, err));
    if (view->exists && !(string_equal(view->engine, "View") && table_is_own(view)))
        return error_set(err, CH_TABLE_ALREADY_EXISTS,
                         "%s is no longer the view that chgate made over %s, and the sync needs "
                         "that name. Rename it and put the view back%s",
                         name, storage, again);
    if (view->exists || (target->needs_build && target->needs_design))
        return ST_OK;
    /* A view keeps the types that it was made with, and would cut wider values down to them. */
    TRY(clickhouse_value(
        hand->clickhouse, arena,
        arena_printf(arena,
                     "SELECT concat(database, '.', name) FROM system.tables WHERE engine = 'View' "
                     "AND comment = %s AND position(replaceAll(as_select, '`', ''), "
                     "replaceAll(%s, '`', '')) > 0 LIMIT 1",
                     sql_string(arena, target_comment(target, arena)),
                     sql_string(arena, arena_printf(arena, " FROM %s FINAL", storage))),
        &renamed, err));
    return renamed ? error_set(err, CH_BAD_ARGUMENTS,
                               "The view %s was renamed to %s, where it cannot follow the columns "
                               "of %s. Rename it back or drop it%s",
                               name, renamed, storage, again)
                   : ST_OK;
}
