/* For Parquet and Avro, a second engine table reads each file's schema, and the view joins it by
 * path, so that a condition on folders reaches both. The server cannot read only the schema of ORC
 * and Arrow, but can read a column twice: once as Dynamic, which keeps each value's own type.
 * Either way, a condition on values still skips row groups. */
#include "jobs/link/kinds.h"

#include "base/text.h"
#include "jobs/link/kinds.sql.h"
#include "jobs/link/orc_dates.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/formats/nested_predicate.h"
#include "rewriter/formats/typed/out_of_range_dates.h"
#include "rewriter/sql/template.h"
#include "rewriter/types/guard.h"

#define SHORT_INTEGERS "U?Int(8|16|32)"
#define INTEGERS SHORT_INTEGERS "|Int64"
#define MAY_BE_ROUNDED "abs(CAST($x, 'Nullable(Float64)')) >= 9007199254740992"

const char *link_pattern(const struct load *load)
{
    return load->session.pattern ? glob_for_listing(&load->session, load->session.pattern) : NULL;
}

const char *link_numbered(const struct load *load, const char *table, const char *visible)
{
    return reader_numbered(load->arena, &load->session, &(struct read_request){.structure = ""},
                           (struct file_reader){table, visible})
        .table;
}

struct schema_reading {
    const char *format;
    const char *kinds;
};

static const struct schema_reading *schema_reading_of(const char *format)
{
    static const struct schema_reading parquet = {"ParquetMetadata", PARQUET_KINDS_SQL},
                                       avro = {"LineAsString", AVRO_KINDS_SQL};
    return string_in(format, "Parquet") ? &parquet : string_in(format, "Avro") ? &avro : NULL;
}

static const char *kinds_sql(const struct load *load, const struct schema_reading *reading,
                             const char *table, const char *visible)
{
    struct arena *arena = load->arena;
    if (string_equal(reading->format, "LineAsString"))
        table = link_numbered(load, table, visible);
    return arena_printf(arena, "(%s)",
                        SQL_FILL(arena, reading->kinds, "table", table, "visible", visible));
}

/* A condition on kinds: a column of the link is of a kind that none of today's files gives it. */
static enum status find_change(struct load *load, const struct link *link, const char *files,
                               const char **changed, struct error *err)
{
    struct arena *arena = load->arena;
    struct text known = text_new(arena);
    struct rows rows;
    struct clickhouse_query query = {
        .sql = sql_fill(arena, "SELECT DISTINCT untuple(arrayJoin(kinds)) FROM $x", files),
        /* Prefetching would download each small file whole. */
        .settings = options_with(arena, link->settings, "remote_filesystem_read_prefetch", "0")};
    TRY(clickhouse_collect(load->job->clickhouse, arena, query, &rows, err));
    EACH (row, rows)
        text_item(&known, ", ", "(%s)", sql_strings(arena, *row));
    *changed =
        sql_fill(arena,
                 "empty(kinds) OR arrayExists(k -> k.2 NOT IN ('', 'null') AND NOT has([$x], k) "
                 "AND has([$x].1, k.1), kinds)",
                 known.data);
    return ST_OK;
}

static enum status join_schemas(struct load *load, const struct schema_reading *reading,
                                struct link *link, const char *visible, const char **table,
                                struct error *err)
{
    struct arena *arena = load->arena;
    const char *function, *changed;
    TRY(load->source->function_for(&load->session, arena, link_pattern(load),
                                   &(struct read_request){.format = reading->format}, &function,
                                   err));
    link->schemas.engine = engine_of_function(arena, function);
    TRY(find_change(load, link, kinds_sql(load, reading, function, visible), &changed, err));
    const char *files = kinds_sql(load, reading, sql_table(arena, link->schemas.name), visible);
    const char *message = arena_printf(
        arena,
        "chgate: a file of %s has a column of another type. LINK TABLE again to infer the "
        "types anew",
        plain_table(arena, load->job->statement.target));
    *table = arena_printf(arena,
                          "%s AS linked LEFT SEMI JOIN (SELECT _path FROM %s WHERE NOT "
                          "throwIf(%s, %s)) AS checked USING _path",
                          *table, files, changed, sql_string(arena, message));
    return ST_OK;
}

/* A pattern for the types whose values the leaf's holds. NULL for all. */
static const char *fitting_types(struct arena *arena, const struct type *leaf)
{
    struct text scales = text_new(arena);
    for (int scale = 0; scale <= leaf->scale; scale++)
        text_item(&scales, "|", "%d", scale);
    switch (leaf->kind) {
    case TYPE_STRING:
        return NULL;
    case TYPE_INTEGER:
        return leaf->is_signed ? INTEGERS : "UInt(8|16|32|64)";
    case TYPE_FLOAT:
        return leaf->bits == 64 ? INTEGERS "|Float32" : "U?Int(8|16)";
    case TYPE_DECIMAL:
        return arena_printf(arena, INTEGERS "|UInt64|Decimal[(][0-9]+, (%s)[)]", scales.data);
    case TYPE_TIME:
        return arena_printf(arena, "DateTime64[(](%s)%s[)]", scales.data,
                            leaf->zone ? "(,.*)?" : "");
    case TYPE_DAY_NUMBER:
        return "Date32";
    default:
        return "Nothing";
    }
}

static const char *is_misfit(struct arena *arena, const struct type *leaf)
{
    const char *fitting = fitting_types(arena, leaf);
    if (!fitting)
        return NULL;
    return arena_printf(arena,
                        "dynamicType($x) NOT IN ('None', %s) AND (NOT match(dynamicType($x), "
                        "'^(%s)$') OR %s)",
                        sql_string(arena, type_print(arena, type_plain(arena, leaf))), fitting,
                        leaf->kind == TYPE_FLOAT ? MAY_BE_ROUNDED : "0");
}

/* From ORC, an Int32 may be a date, which would show as its number of days. */
static const char *may_be_date(struct arena *arena, const struct type *leaf)
{
    (void)arena;
    return leaf->kind == TYPE_INTEGER ? NULL : "dynamicType($x) = 'Int32'";
}

static const struct type *dynamic(struct arena *arena, const struct type *leaf, void *context)
{
    (void)leaf, (void)context;
    return type_parse(arena, "Dynamic");
}

static const struct type *number_as_text(struct arena *arena, const struct type *leaf,
                                         void *context)
{
    (void)context;
    struct type *text = type_copy(arena, read_plan_text_type(arena, 0));
    text->nullable = leaf->nullable;
    return type_is_number(leaf) ? text : leaf;
}

/* Adds what the engine table needs for the field to its structure. Where a column cannot be read
 * twice, its numbers are read as text. */
static enum status read_guarded(struct load *load, const struct link *link, struct orc_dates *dates,
                                bool has_integers, struct fields all, struct field field,
                                struct fields *structure, const char **value, struct error *err)
{
    struct arena *arena = load->arena;
    const char *format = load->groups.items[0]->read_plan.format,
               *sql = sql_name(arena, field.name);
    const char *message = link_misfit_message(arena, link, field.name, field.type, FILES_ADVICE);
    const char *respelled = respelled_name(arena, field.name);
    if (string_in(format, "Native") || fields_find_exact(all, respelled)) {
        const struct type *text = type_map_leaves(arena, field.type, number_as_text, NULL);
        PUSH(arena, *structure, (struct field){field.name, text});
        return guarded_conversion(arena, field.name, sql, text, field.type, message, value, err);
    }
    const char *misfit = sql_any_leaf(arena, sql_name(arena, respelled), field.type, is_misfit);
    if (string_in(format, "ORC") && !has_integers)
        misfit = sql_or(arena, misfit,
                        sql_any_leaf(arena, sql_name(arena, respelled), field.type, may_be_date));
    if (string_in(format, "ORC"))
        misfit = sql_or(arena, misfit, orc_dates_check(dates, field, respelled));
    PUSH(arena, *structure, field);
    if (misfit)
        PUSH(arena, *structure,
             (struct field){respelled, type_map_leaves(arena, field.type, dynamic, NULL)});
    *value = guarded_value(arena, sql, field.type, misfit, message);
    return ST_OK;
}

/* Where today's files have both integers and doubles, the server makes doubles of all. */
static const char *read_plain(struct arena *arena, const struct link *link, struct fields integers,
                              struct field field)
{
    const char *sql = sql_name(arena, field.name);
    if (field.type->kind != TYPE_FLOAT || !fields_find(integers, field.name))
        return sql;
    return guarded_value(arena, sql, field.type,
                         sql_fill(arena, "ifNull(" MAY_BE_ROUNDED ", 0)", sql),
                         link_misfit_message(arena, link, field.name, field.type, FILES_ADVICE));
}

enum status link_check_kinds(struct load *load, struct link *link, struct typed_files files,
                             const char **table, struct error *err)
{
    struct arena *arena = load->arena;
    const char *format = load->groups.items[0]->read_plan.format;
    const struct schema_reading *reading = schema_reading_of(format);
    if (!reading && !string_in(format, "ORC Arrow ArrowStream Native"))
        return ST_OK;
    struct fields all =
        type_parse(arena, sql_fill(arena, "Tuple($x)", link->rows.structure))->fields;
    struct fields structure = {0};
    struct orc_dates dates = {.arena = arena};
    struct text list = text_new(arena);
    EACH (field, all) {
        const char *value = read_plain(arena, link, files.integers, *field);
        if (!reading)
            TRY(read_guarded(load, link, &dates, fields_find(files.integers, field->name), all,
                             *field, &structure, &value, err));
        text_printf(&list, "%s AS %s, ", value, sql_name(arena, field->name));
    }
    if (dates.flags.count) {
        const char *function;
        TRY(load->source->function_for(&load->session, arena, link_pattern(load),
                                       &(struct read_request){.format = format}, &function, err));
        *table = orc_dates_join(&dates, link, engine_of_function(arena, function), *table,
                                files.visible);
    }
    *table = arena_printf(arena, "(SELECT %s_path FROM %s)", list.data, *table);
    if (reading)
        return join_schemas(load, reading, link, files.visible, table, err);
    link->rows.structure = fields_print(arena, structure);
    return ST_OK;
}
