#include "jobs/bigquery/target.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/bigquery/window.h"
#include "jobs/load/load.h"
#include "jobs/target/create.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/tables/versioned.h"
#include "rewriter/tables/widen.h"

#define VIEW_COMMENT "The newest row for each key, synced from BigQuery by chgate"
#define CREATED_KEY "created" /* In the checkpoint: the identity of a table that this job made. */

enum status target_resolve(struct job *job, struct sync_target *target, struct error *err)
{
    struct arena *arena = job->arena;
    struct table_clauses *clauses = &job->statement.clauses;
    struct strings key = options_list(job->source.options, "key");
    struct bigquery_fields fields;
    struct cursor cursor;
    *target = (struct sync_target){.view = job->statement.target, .given = *clauses};
    TRY(window_fields(job, &fields, err));
    TRY(cursor_of(fields, job->source.options, &cursor, err));
    if (!key.count)
        return table_require_key(arena, clauses, err);
    if (synced_engine_of(arena, clauses->engine) != SYNCED_VERSIONS)
        return error_set(err, CH_BAD_ARGUMENTS, "With key, the ENGINE must be ReplacingMergeTree");
    TRY(synced_require_single_rows(arena, clauses, err));
    EACH (name, key) {
        const struct bigquery_field *field = bigquery_field_find(fields, *name);
        PUSH(arena, target->key, field ? field->name : *name);
    }
    *clauses = synced_shape(arena, *clauses, target->key);
    /* A row that stops meeting the WHERE must hide its older versions. */
    clauses->columns =
        arena_printf(arena, "%s, %s AS _version, toUInt8(NOT ifNull((%s), 0)) AS _deleted",
                     clauses->columns ? clauses->columns : "*", cursor_version_sql(arena, &cursor),
                     clauses->where ? clauses->where : "1");
    clauses->where = NULL;
    /* Those two must see the source's columns, and not what COLUMNS gives the same names. */
    job->clickhouse->settings =
        options_with(arena, job->clickhouse->settings, "prefer_column_name_to_alias", "1");
    job->statement.target.table = arena_printf(arena, "%s" VERSIONS_SUFFIX, target->view.table);
    return ST_OK;
}

static enum status check_key(struct load *load, const struct sync_target *target, struct error *err)
{
    struct job *job = load->job;
    const struct table *table = &load->target;
    const struct table_clauses *clauses = &job->statement.clauses;
    EACH (name, target->key)
        if (!columns_find(load->columns, *name))
            return error_set(err, CH_THERE_IS_NO_COLUMN, "The table has no column %s for the key",
                             *name);
    const char *objection =
        table->exists ? synced_objection(load->arena, table, target->key) : NULL;
    if (objection)
        return error_set(err, CH_BAD_ARGUMENTS, "%s exists and cannot hold the sync's rows: %s",
                         plain_table(load->arena, table->name), objection);
    struct strings placing = synced_placement(
        load->arena, load->columns, table->exists ? table->sorting_key : clauses->order_by,
        table->exists ? table->partition_key : clauses->partition_by, target->key);
    EACH (name, placing)
        if (!strings_contain(options_list(job->source.options, "immutable"), *name))
            return error_set(err, CH_BAD_ARGUMENTS,
                             "%s is in the sort or partition key, so a row in which it changed "
                             "would show twice. If it never changes, say immutable = ['%s']",
                             *name, *name);
    return ST_OK;
}

/* A view of an earlier sync's versions may be replaced. Rows that are there may come again. */
static enum status check_vacant(struct load *load, const struct sync_target *target,
                                struct error *err)
{
    struct job *job = load->job;
    struct table named;
    bool is_taken = false;
    TRY(catalog_table(job->clickhouse, load->arena, target->view, &named, err));
    if (named.exists && target->key.count)
        is_taken = !string_equal(named.comment, VIEW_COMMENT);
    else if (named.exists)
        TRY(catalog_has_rows(job->clickhouse, load->arena, target->view, &is_taken, err));
    if (!is_taken)
        return ST_OK;
    return error_set(
        err, CH_TABLE_ALREADY_EXISTS,
        target->key.count
            ? "%s exists, and a sync with a key needs that name for its view"
            : "%s has rows, which the sync might load a second time. Truncate it first",
        plain_table(load->arena, target->view));
}

static void add_view(struct load *load, const struct sync_target *target, struct strings *script)
{
    struct arena *arena = load->arena;
    struct strings shown = {0};
    EACH (column, load->columns)
        if (!string_in(column->name, "_version _deleted"))
            PUSH(arena, shown, column->name);
    if (target->key.count)
        PUSH(arena, *script,
             synced_view_sql(arena, target->view, load->job->statement.target, &target->given,
                             shown, VIEW_COMMENT));
}

static enum status add_table(struct load *load, const struct sync_target *target,
                             struct strings *script, struct error *err)
{
    const char *sharding_key = target->key.count ? arena_printf(load->arena, "sipHash64(tuple(%s))",
                                                                sql_names(load->arena, target->key))
                                                 : NULL;
    return create_script(load->job, load->job->statement.target, load->columns, load->storage,
                         load->session.hints.comment, sharding_key, script, err);
}

static enum status remember_creation(struct load *load, struct error *err)
{
    struct job *job = load->job;
    TRY(catalog_table(job->clickhouse, load->arena, job->statement.target, &load->target, err));
    json_object_set_new(job->checkpoint, CREATED_KEY, json_string(load->target.identity));
    return ST_OK;
}

static enum status open_load(struct job *job, struct load *load, struct error *err)
{
    load_open(job, job->arena, load);
    TRY(catalog_table(job->clickhouse, load->arena, job->statement.target, &load->target, err));
    TRY(load->source->describe(&load->session, err));
    return load_resolve_target(load, err);
}

enum status target_create(struct job *job, const struct sync_target *target, struct strings *script,
                          struct error *err)
{
    struct load load;
    struct strings statements = {0};
    TRY(open_load(job, &load, err));
    TRY(check_vacant(&load, target, err));
    TRY(load_plan(&load, err));
    if (target->key.count)
        TRY(check_key(&load, target, err));
    if (!load.target.exists)
        TRY(add_table(&load, target, script ? script : &statements, err));
    add_view(&load, target, script ? script : &statements);
    if (script)
        return ST_OK;
    TRY(create_run(job, statements, err));
    return load.target.exists ? ST_OK : remember_creation(&load, err);
}

enum status target_check_immutable(struct job *job, const struct sync_target *target,
                                   struct error *err)
{
    struct arena *arena = job->arena;
    struct strings names = options_list(job->source.options, "immutable");
    const char *key = sql_names(arena, target->key), *changed = NULL;
    if (names.count && target->key.count)
        TRY(clickhouse_value(job->clickhouse, arena,
                             arena_printf(arena,
                                          "SELECT toString(tuple(%s)) FROM %s GROUP BY %s HAVING "
                                          "uniqUpTo(1)(toString(tuple(%s))) > 1 LIMIT 1",
                                          key, sql_table(arena, job->statement.target), key,
                                          sql_names(arena, names)),
                             &changed, err));
    if (!changed)
        return ST_OK;
    return error_set(err, CH_INCORRECT_DATA,
                     "The row with key %s changed in %s, which immutable says never happens, and "
                     "may show twice. ALTER JOB %s RESYNC mends the table",
                     changed, strings_join(arena, names, " or "), job->id);
}

/* Leaves all but dates as they are stored. */
static const struct type *with_far_dates(struct arena *arena, const struct type *stored,
                                         const struct type *needed)
{
    if (stored->kind == TYPE_DATE && needed->kind == TYPE_TIME)
        return needed;
    struct type *widened = type_copy(arena, stored);
    widened->fields = (struct fields){0};
    for (size_t i = 0; i < stored->fields.count; i++) {
        struct field field = stored->fields.items[i];
        if (i < needed->fields.count)
            field.type = with_far_dates(arena, field.type, needed->fields.items[i].type);
        PUSH(arena, widened->fields, field);
    }
    return widened;
}

static const char *widening_clauses(struct arena *arena, struct columns stored,
                                    struct columns needed)
{
    struct text clauses = text_new(arena);
    EACH (column, stored) {
        const struct column *other = columns_find(needed, column->name);
        const char *type = type_print(
            arena, other ? with_far_dates(arena, column->type, other->type) : column->type);
        if (!string_equal(type, type_print(arena, column->type)))
            text_item(&clauses, ", ", "MODIFY COLUMN %s %s", sql_name(arena, column->name), type);
    }
    return clauses.size ? clauses.data : NULL;
}

enum status target_widen(struct job *job, const struct sync_target *target, bool *widened,
                         struct error *err)
{
    struct arena *arena = job->arena;
    struct load load;
    struct strings statements = {0};
    bool changed = false, has_rows;
    TRY(open_load(job, &load, err));
    struct table stored = load.target;
    if (!stored.exists || !table_is_merge_tree(&stored) ||
        !string_equal(stored.identity, json_text_at(job->checkpoint, CREATED_KEY)))
        return ST_OK;
    load.target = (struct table){0}; /* What would a new table be like? */
    TRY(load_list(&load, err));
    TRY(load_scan_schemas(&load, err));
    TRY(load_guess(&load, err));
    TRY(load_refine(&load, &changed, err));
    TRY(load_plan(&load, err));
    const char *clauses = widening_clauses(arena, stored.columns, load.columns),
               *name = sql_table(arena, stored.name),
               *on_cluster = on_cluster_sql(arena, job->statement.clauses.cluster);
    if (!clauses)
        return ST_OK;
    if (target->key.count)
        TRY(check_vacant(&load, target, err));
    /* A key's column cannot be altered, so a table that is still empty is made anew. */
    TRY(catalog_has_rows(job->clickhouse, arena, stored.name, &has_rows, err));
    if (has_rows || *on_cluster || stored.views.count) {
        PUSH(arena, statements,
             arena_printf(arena, "ALTER TABLE %s%s %s", name, on_cluster, clauses));
    } else {
        const char *create =
            table_create_sql(arena, stored.name, NULL, load.columns, load.storage, stored.comment);
        PUSH(arena, statements,
             arena_printf(arena, "REPLACE TABLE%s", create + strlen("CREATE TABLE IF NOT EXISTS")));
    }
    add_view(&load, target, &statements);
    TRY(create_run(job, statements, err));
    *widened = true;
    return remember_creation(&load, err);
}
