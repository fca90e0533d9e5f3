#include "connectors/clickhouse/catalog.h"

#include "base/text.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/tables/clone.h"

/* The embedded server's default database hides UUIDs, but its data paths hold them. */
#define TABLE_UUID "if(empty(uuid), extract(data_paths[1], '[0-9a-f-]{36}'), toString(uuid))"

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
                          &rows, err));
    EACH (row, rows) {
        const char **cell = row->items;
        struct column column = {.name = cell[0],
                                .type = type_parse(arena, cell[1]),
                                .spelling = cell[1],
                                .has_default = string_in(cell[2], "DEFAULT EPHEMERAL"),
                                .computed = string_in(cell[2], "MATERIALIZED ALIAS"),
                                .comment = *cell[3] ? cell[3] : NULL};
        PUSH(arena, table->columns, column);
    }
    return ST_OK;
}

enum status catalog_table(struct clickhouse *ch, struct arena *arena, struct table_name name,
                          struct table *table, struct error *err)
{
    const char *sql = arena_printf(
        arena,
        "SELECT " TABLE_UUID ", engine, "
        "engine_full, partition_key, sorting_key, create_table_query, as_select, comment, "
        "view_database, view_name FROM system.tables LEFT ARRAY JOIN dependencies_database AS "
        "view_database, dependencies_table AS view_name WHERE database = %s AND name = %s "
        "ORDER BY view_database, view_name",
        sql_string(arena, name.database), sql_string(arena, name.table));
    struct rows rows;
    TRY(clickhouse_select(ch, arena, sql, &rows, err));
    *table = (struct table){.name = name, .exists = rows.count > 0};
    if (!rows.count)
        return ST_OK;
    const char **cell = rows.items[0].items;
    *table = (struct table){name,    true,    {0},     cell[0], cell[1], cell[2],
                            cell[3], cell[4], cell[5], cell[6], cell[7], {0}};
    /* Replicas may have UUIDs of their own, but share a path. */
    struct strings arguments = engine_arguments(arena, table);
    if (string_starts_with(table->engine, "Replicated") && arguments.count &&
        !strstr(arguments.items[0], "{uuid}"))
        table->identity = arguments.items[0];
    EACH (row, rows)
        if (*row->items[9])
            PUSH(arena, table->views, (struct table_name){row->items[8], row->items[9]});
    return read_columns(ch, arena, table, err);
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
            "SELECT count() > 0 FROM system.tables WHERE " TABLE_UUID
            " = %1$s OR (startsWith(engine, 'Replicated') AND position(engine_full, %1$s) > 0)",
            sql_string(arena, identity)),
        exists, err);
}

enum status catalog_has_rows(struct clickhouse *ch, struct arena *arena, struct table_name name,
                             bool *has_rows, struct error *err)
{
    return ask(ch, arena, arena_printf(arena, "SELECT 1 FROM %s LIMIT 1", sql_table(arena, name)),
               has_rows, err);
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

enum status catalog_has_grant(struct clickhouse *ch, struct arena *arena, const char *grant,
                              bool *granted, struct error *err)
{
    return ask(ch, arena, arena_printf(arena, "CHECK GRANT %s", grant), granted, err);
}
