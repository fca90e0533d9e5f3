#include "jobs/sync/drift.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/sync/names.h"
#include "jobs/sync/phase.h"
#include "parser/quote.h"

void target_record_columns(struct target *target, struct arena *arena)
{
    json_t *types = json_object();
    EACH (column, target->writer->table.columns)
        if (fields_find_exact(target->writer->plan.outputs, column->name))
            json_object_set_new(types, column->name, json_string(type_print(arena, column->type)));
    target_set_saved(target, "columns", types);
}

enum status target_check_columns(struct target *target, struct clickhouse *ch, struct arena *arena,
                                 struct table_name table, struct error *err)
{
    struct fields columns;
    const char *name;
    json_t *type, *types = target_get_saved(target, arena, "columns");
    /* Users may mend a table of their own while no writer has a plan for it. */
    if (!json_object_size(types) || (!target->writer && target_is_foreign(target)))
        return ST_OK;
    TRY(catalog_describe(ch, arena, sql_table(arena, table), (struct options){0}, &columns, err));
    json_object_foreach (types, name, type) {
        const struct field *column = fields_find_exact(columns, name);
        if (column && string_equal(type_print(arena, column->type), json_string_value(type)))
            continue;
        target->fault = TARGET_ROWS_STALE;
        return error_set(err, CH_INCORRECT_DATA,
                         "Column %s of %s was %s, so job %s copies the table anew when it runs",
                         name, plain_table(arena, table), column ? "altered" : "dropped",
                         target->sync->job->id);
    }
    return ST_OK;
}

enum status target_check_identity(struct target *target, struct arena *arena,
                                  const struct table *table, struct error *err)
{
    /* A user may have made each replica by itself, and a load balancer may pick any. */
    if (table->exists && (string_equal(table->identity, target->identity) ||
                          (target->storage.clustered && target_is_foreign(target))))
        return ST_OK;
    /* An older copy of chgate's own table is chgate's to fill again. */
    if (table->exists && string_equal(table->comment, target_comment(target, arena)))
        target->fault = TARGET_ROWS_STALE;
    return error_set(err, CH_UNKNOWN_TABLE, "Table %s was dropped or replaced",
                     plain_table(arena, table->name));
}

enum status target_check_rows(struct target *target, struct worker *worker, struct error *err)
{
    struct arena *arena = worker->scratch;
    struct table_name name = target_receiver(target, arena);
    struct table table;
    TRY(catalog_tables(worker->clickhouse, arena, (struct table_names){&name, 1}, &table, err));
    table.name = name;
    TRY(target_check_identity(target, arena, &table, err));
    bool had_rows = target->has_rows, has_rows = table.rows > 0;
    if (table.rows < 0)
        TRY(catalog_has_rows(worker->clickhouse, arena, name, &has_rows, err));
    if (had_rows == has_rows)
        return ST_OK;
    target->has_rows = has_rows;
    if (had_rows && !target->clauses.ttl && !table_has_ttl(&table))
        target->fault = TARGET_ROWS_STALE;
    target_record(target);
    return target->fault
               ? error_set(err, CH_INCORRECT_DATA, "%s was emptied", plain_table(arena, name))
               : ST_OK;
}

enum status target_check(struct target *target, struct worker *worker, struct error *err)
{
    struct row_writer *writer = target->writer;
    if (target->fault)
        return error_set(err, CH_INCORRECT_DATA, "%s must be copied anew", target->name.table);
    TRY(target_check_rows(target, worker, err));
    if (writer) /* A copy may be widening the table. */
        pthread_rwlock_rdlock(&writer->lock);
    enum status st = target_check_columns(target, worker->clickhouse, worker->scratch,
                                          target_receiver(target, worker->scratch), err);
    if (writer)
        pthread_rwlock_unlock(&writer->lock);
    return st;
}

enum status sync_check(struct sync *sync, struct worker *worker, struct error *err)
{
    struct targets targets = sync_targets(sync);
    EACH (each, targets) {
        struct target *target = *each;
        enum status st = ST_OK;
        pthread_mutex_lock(&target->lock);
        if (target->members.items[0]->state == MEMBER_LIVE && !target->has_shadow && !target->blank)
            st = handle_table_error(target, target_check(target, worker, err), err);
        pthread_mutex_unlock(&target->lock);
        arena_reset(worker->scratch);
        TRY(st);
    }
    return ST_OK;
}
