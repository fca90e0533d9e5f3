/* Finds out where the rows go: the server, the target and the schema option. */
#include "jobs/load/load.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "parser/expression.h"
#include "parser/options.h"
#include "parser/quote.h"

#define MAX_INSERT_THREADS 8

static enum status ask_server(struct load *load, struct error *err)
{
    struct arena *arena = load->arena;
    struct options options = load->job->source.options;
    const char *zone = options_text(options, "timezone", NULL);
    struct text_encoding encoding = encoding_of(options);
    struct strings row;
    struct clickhouse_query query = {
        .sql = arena_printf(
            arena, "SELECT timezone(), toUInt64(getSetting('max_threads')), toDateTime(0, %s), %s",
            sql_string(arena, zone ? zone : "UTC"), encoding_is_readable_sql(arena, encoding)),
        .columns = 4};
    TRY(clickhouse_row(load->job->clickhouse, arena, query, &row, err));
    if (!integer_of(row.items[3]))
        return error_set(err, CH_BAD_ARGUMENTS,
                         "The server cannot find rows and cells in text of encoding = %s, which "
                         "does not keep ASCII as it is. Save the files as UTF-8",
                         sql_string(arena, encoding.charset));
    load->destination = (struct destination){
        .clauses = &load->job->statement.clauses,
        .timezone = zone,
        .locale = {.given_point = *options_text(options, "decimal_separator", ""),
                   .given_first = *options_text(options, "date_order", "")},
        .server_zone = row.items[0]};
    int64_t cores = load->server_threads = integer_of(row.items[1]);
    load->insert_threads = options_count(options, "parallelism",
                                         cores < MAX_INSERT_THREADS ? cores : MAX_INSERT_THREADS);
    return ST_OK;
}

static enum status read_foreign_schema(struct load *load, const char *schema,
                                       struct fields *declared, struct error *err)
{
    TRY(load->foreign_schema.syntax->parse(load->arena, schema, &load->foreign_schema, err));
    *declared = load->foreign_schema.fields;
    load->session.hints.column_comments = load->foreign_schema.comments;
    return ST_OK;
}

static enum status read_schema_option(struct load *load, struct fields *declared, struct error *err)
{
    const char *schema = options_text(load->job->source.options, "schema", NULL);
    if (!schema)
        return ST_OK;
    const struct schema_syntax *syntax = load->foreign_schema.syntax = schema_syntax_of(schema);
    struct strings columns = expression_split(load->arena, syntax ? "" : schema);
    EACH (column, columns)
        if (!strpbrk(*column, "`\"") && strcasestr(*column, " DEFAULT "))
            return error_set(err, CH_BAD_ARGUMENTS,
                             "The schema option describes the source, and takes no DEFAULT. Put it "
                             "in the table, or use ifNull in COLUMNS");
    /* The server spells the types its own way: INT becomes Int32. */
    const char *relation =
        arena_printf(load->arena, "format(JSONEachRow, %s, '')", sql_string(load->arena, schema));
    enum status st = syntax ? read_foreign_schema(load, schema, declared, err)
                            : catalog_describe(load->job->clickhouse, load->arena, relation,
                                               (struct options){0}, declared, err);
    if (st == ST_FAILED)
        error_prefix(err, "In the schema option: ");
    return st;
}

enum status load_resolve_target(struct load *load, struct error *err)
{
    struct arena *arena = load->arena;
    struct destination *destination = &load->destination;
    TRY(ask_server(load, err));
    destination->wanted = load->session.declared;
    TRY(read_schema_option(load, &destination->wanted, err));
    destination->is_declared = destination->wanted.count > 0;
    EACH (field, destination->wanted)
        PUSH(arena, load->known_names, field->name);
    EACH (column, load->target.columns) {
        PUSH(arena, load->known_names, column->name);
        if (!destination->is_declared)
            PUSH(arena, destination->wanted, (struct field){column->name, column->type});
    }
    return ST_OK;
}
