#include "connectors/clickhouse/catalog.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/answer.h"
#include "connectors/clickhouse/catalog.sql.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/sql/template.h"
#include "rewriter/tables/clone.h"

static enum status read_columns(struct clickhouse *ch, struct arena *arena, struct table *table,
                                struct error *err)
{
    struct rows rows;
    TRY(clickhouse_select(ch, arena,
                          arena_printf(arena,
                                       "SELECT name, type, default_kind, comment "
                                       "FROM system.columns WHERE database = %s AND table = %s "
                                       "ORDER BY position",
                                       sql_string(arena, table->name.database),
                                       sql_string(arena, table->name.table)),
                          4, &rows, err));
    EACH (row, rows) {
        const char **cell = row->items;
        struct column column = {.name = cell[0],
                                .type = type_parse(arena, cell[1]),
                                .spelling = cell[1],
                                .has_default = string_in(cell[2], "DEFAULT EPHEMERAL"),
                                .computed = string_in(cell[2], "MATERIALIZED ALIAS"),
                                .comment = *cell[3] ? cell[3] : NULL,
                                .is_virtual = string_in(cell[2], "ALIAS EPHEMERAL")};
        PUSH(arena, table->columns, column);
    }
    return ST_OK;
}

static struct table table_of_row(struct arena *arena, const char **cell)
{
    struct table table = {.name = {cell[0], cell[1]},
                          .exists = true,
                          .identity = cell[2],
                          .uuid = cell[2],
                          .engine = cell[3],
                          .engine_full = cell[4],
                          .partition_key = cell[5],
                          .sorting_key = cell[6],
                          .create_query = cell[7],
                          .as_select = cell[8],
                          .comment = cell[9],
                          .rows = integer_of(cell[10]),
                          .database_replicates = database_engine_replicates(cell[11])};
    if (table.rows < 0 && engine_of(table.engine).kind == ENGINE_SIMPLE && integer_of(cell[14]))
        table.rows = 0; /* A Log table may know only its size. */
    /* Replicas may have UUIDs of their own, but share a path. */
    struct strings arguments = engine_arguments(arena, &table);
    if (engine_of(table.engine).replication == REPLICATION_KEEPER && arguments.count &&
        !strstr(arguments.items[0], "{uuid}"))
        table.identity = arguments.items[0];
    return table;
}

static const char *database_engine_sql(struct arena *arena, const char *database)
{
    return arena_printf(arena, "SELECT engine FROM system.databases WHERE name = %s",
                        sql_string(arena, database));
}

static enum status read_tables(struct clickhouse *ch, struct arena *arena, struct table_names names,
                               const char *database_engine, struct table *tables, struct error *err)
{
    struct strings databases = {0}, plain = {0};
    struct rows rows;
    for (size_t i = 0; i < names.count; i++) {
        tables[i] = (struct table){.name = names.items[i], .rows = -1};
        PUSH(arena, databases, names.items[i].database);
        PUSH(arena, plain, names.items[i].table);
    }
    TRY(clickhouse_select(ch, arena,
                          SQL_FILL(arena, TABLES_SQL, "uuid", TABLE_UUID_SQL, "database_engine",
                                   database_engine, "databases", sql_strings(arena, databases),
                                   "names", sql_strings(arena, plain)),
                          15, &rows, err));
    EACH (row, rows) {
        const char **cell = row->items;
        for (struct table *table = tables; table < tables + names.count; table++) {
            if (!string_equal(table->name.database, cell[0]) ||
                !string_equal(table->name.table, cell[1]))
                continue;
            if (!table->exists)
                *table = table_of_row(arena, cell);
            if (*cell[13])
                PUSH(arena, table->views, (struct table_name){cell[12], cell[13]});
        }
    }
    return ST_OK;
}

enum status catalog_tables(struct clickhouse *ch, struct arena *arena, struct table_names names,
                           struct table *tables, struct error *err)
{
    return read_tables(ch, arena, names, "''", tables, err);
}

enum status catalog_table(struct clickhouse *ch, struct arena *arena, struct table_name name,
                          struct table *table, struct error *err)
{
    const char *engine =
        arena_printf(arena, "ifNull((%s), '')", database_engine_sql(arena, name.database));
    TRY(read_tables(ch, arena, (struct table_names){&name, 1}, engine, table, err));
    table->name = name;
    if (table->exists)
        return read_columns(ch, arena, table, err);
    return catalog_database_replicates(ch, arena, name.database, &table->database_replicates, err);
}

enum status catalog_database_replicates(struct clickhouse *ch, struct arena *arena,
                                        const char *database, bool *replicates, struct error *err)
{
    const char *engine;
    TRY(clickhouse_value(ch, arena, database_engine_sql(arena, database), &engine, err));
    *replicates = database_engine_replicates(engine);
    return ST_OK;
}

enum status catalog_describe(struct clickhouse *ch, struct arena *arena, const char *relation,
                             struct options settings, struct fields *columns, struct error *err)
{
    struct clickhouse_query query = {
        .sql = arena_printf(arena, "DESCRIBE %s", relation),
        .settings = options_with(arena, settings, "print_pretty_type_names", "0")};
    struct rows rows;
    TRY(clickhouse_collect(ch, arena, query, &rows, err));
    *columns = (struct fields){0};
    if (rows.count && rows.items[0].count < 2) /* The other columns vary with the settings. */
        return answer_is_implausible(err);
    EACH (row, rows)
        PUSH(arena, *columns, (struct field){row->items[0], type_parse(arena, row->items[1])});
    return ST_OK;
}

static enum status ask(struct clickhouse *ch, struct arena *arena, const char *sql, bool *yes,
                       struct error *err)
{
    const char *value;
    TRY(clickhouse_value(ch, arena, sql, &value, err));
    *yes = string_equal(value, "1");
    return ST_OK;
}

enum status catalog_has_identity(struct clickhouse *ch, struct arena *arena, const char *identity,
                                 bool *exists, struct error *err)
{
    return ask(
        ch, arena,
        arena_printf(
            arena,
            "SELECT count() > 0 FROM system.tables WHERE " TABLE_UUID_SQL
            " = %1$s OR (startsWith(engine, 'Replicated') AND position(engine_full, %1$s) > 0)",
            sql_string(arena, identity)),
        exists, err);
}

enum status catalog_count(struct clickhouse *ch, struct arena *arena, struct table *table,
                          struct error *err)
{
    struct strings row;
    if (table->rows >= 0 || engine_of(table->engine).kind != ENGINE_SIMPLE)
        return ST_OK;
    struct clickhouse_query query = {
        .sql = arena_printf(arena, "SELECT count() FROM %s", sql_table(arena, table->name))};
    TRY(clickhouse_row(ch, arena, query, &row, err));
    table->rows = integer_of(row.items[0]);
    return ST_OK;
}

enum status catalog_has_rows(struct clickhouse *ch, struct arena *arena, struct table_name name,
                             bool *has_rows, struct error *err)
{
    return ask(ch, arena, arena_printf(arena, "SELECT 1 FROM %s LIMIT 1", sql_table(arena, name)),
               has_rows, err);
}

enum status catalog_detached_parts(struct clickhouse *ch, struct arena *arena,
                                   struct table_name name, int64_t *count, struct error *err)
{
    struct strings row;
    struct clickhouse_query query = {
        .sql = arena_printf(arena,
                            "SELECT count() FROM system.detached_parts "
                            "WHERE database = %s AND table = %s AND ifNull(reason, '') = ''",
                            sql_string(arena, name.database), sql_string(arena, name.table))};
    enum status st = clickhouse_row(ch, arena, query, &row, err);
    *count = st == ST_OK ? integer_of(row.items[0]) : -1;
    return st == ST_FAILED && err->code == CH_ACCESS_DENIED ? ST_OK : st;
}

enum status catalog_ensure_database(struct clickhouse *ch, struct arena *arena,
                                    const char *database, const char *cluster, struct error *err)
{
    const char *name = sql_name(arena, database);
    bool exists = false;
    if (!cluster)
        TRY(ask(ch, arena, arena_printf(arena, "EXISTS DATABASE %s", name), &exists, err));
    if (exists)
        return ST_OK;
    return clickhouse_execute(ch,
                              arena_printf(arena, "CREATE DATABASE IF NOT EXISTS %s%s", name,
                                           on_cluster_sql(arena, cluster)),
                              err);
}

enum status catalog_has_engine(struct clickhouse *ch, struct arena *arena, const char *engine,
                               bool *exists, struct error *err)
{
    const char *sql =
        arena_printf(arena, "SELECT count() FROM system.table_engines WHERE name = %s",
                     sql_string(arena, engine));
    return ask(ch, arena, sql, exists, err);
}

enum status catalog_has_grant(struct clickhouse *ch, struct arena *arena, const char *grant,
                              bool *granted, struct error *err)
{
    return ask(ch, arena, arena_printf(arena, "CHECK GRANT %s", grant), granted, err);
}
