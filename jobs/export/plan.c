/* What is exported, and in which types. */
#include "jobs/export/export.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "parser/expression.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "parser/select_list.h"
#include "rewriter/formats/nested_predicate.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/types/guard.h"

#define DEFAULT_MAX_FILE_SIZE (1LL << 30)
#define GIVEN_KEY HIDDEN_PREFIX "given"

/* Snappy, since older readers lack zstd. */
static const struct export_format formats[] = {
    {"Parquet", "Parquet", "parquet",
     "output_format_parquet_compression_method=snappy output_format_parquet_string_as_string=1 "
     "output_format_parquet_datetime_as_uint32=0 output_format_parquet_write_bloom_filter=0"},
    {"ORC", "ORC", "orc",
     "output_format_orc_compression_method=snappy output_format_orc_string_as_string=1"},
    {"CSV CSVWithNames", "CSVWithNames", "csv", "format_csv_null_representation="},
    {"JSONEachRow JSONLines JSONL NDJSON JSON", "JSONEachRow", "json",
     "output_format_json_named_tuples_as_objects=1"},
};

static bool writes(const struct exporter *exporter, const char *extension)
{
    return string_equal(exporter->format->extension, extension);
}

static enum status choose_format(struct exporter *exporter, struct error *err)
{
    struct arena *arena = exporter->arena;
    struct options options = exporter->job->source.options;
    const char *suggested = format_from_name(arena, exporter->job->source.location);
    const char *name = options_text(options, "format", suggested ? suggested : "Parquet");
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (string_in(name, formats[i].names))
            exporter->format = &formats[i];
    if (!exporter->format)
        return error_set(err, CH_UNKNOWN_FORMAT,
                         "EXPORT writes Parquet, ORC, CSV or JSONEachRow, not %s", name);
    struct options ours = options_with(arena, settings_of(arena, exporter->format->settings),
                                       "output_format_orc_writer_time_zone_name",
                                       options_text(options, "timezone", "GMT"));
    EACH (setting, ours)
        if (!options_find(exporter->job->statement.tail.settings, setting->name))
            PUSH(arena, exporter->settings, *setting);
    exporter->settings = options_merge(arena, exporter->settings,
                                       settings_of(arena, exporter->destination->settings));
    return ST_OK;
}

enum status export_open(struct job *job, struct exporter *exporter, struct error *err)
{
    *exporter = (struct exporter){.job = job,
                                  .arena = job->arena,
                                  .files = job->source.connector->files,
                                  .destination = job->source.connector->export,
                                  .dialect = job->source.connector->export->dialect,
                                  .session = {.arena = job->arena,
                                              .source = &job->source,
                                              .clickhouse = job->clickhouse,
                                              .stop = job->stop},
                                  .max_file_size = options_count(
                                      job->source.options, "max_file_size", DEFAULT_MAX_FILE_SIZE)};
    const char *path;
    TRY(exporter->destination->path_of(&exporter->session, &path, err));
    if (has_glob(path) || strpbrk(path, "$^"))
        return error_set(
            err, CH_BAD_ARGUMENTS,
            "EXPORT writes to a folder, whose name the server can list: without *, ?, {, $ or ^");
    exporter->folder =
        !*path || string_ends_with(path, "/") ? path : arena_printf(job->arena, "%s/", path);
    return choose_format(exporter, err);
}

const char *export_column(struct arena *arena, size_t index)
{
    return arena_printf(arena, HIDDEN_PREFIX "column%zu", index);
}

const char *export_key(struct arena *arena, size_t index)
{
    return arena_printf(arena, HIDDEN_PREFIX "key%zu", index);
}

const char *export_column_list(const struct exporter *exporter)
{
    struct text list = text_new(exporter->arena);
    for (size_t i = 0; i < exporter->columns.count; i++)
        text_item(&list, ", ", "%s", export_column(exporter->arena, i));
    return list.data;
}

static bool is_bracketed(const char *sql)
{
    struct span rest = span_of(sql);
    int depth = 0;
    do
        depth += token_nesting(lexer_next(&rest));
    while (depth > 0 && rest.size);
    return *sql == '(' && !rest.size;
}

/* A key is named by its alias, or else by its words: toYYYYMM(day) makes toyyyymm_day. */
static const char *name_key(struct arena *arena, const char **sql)
{
    struct span rest = span_of(*sql);
    struct text words = text_new(arena);
    int depth = 0;
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END;) {
        depth += token_nesting(token);
        if (!depth && token_is_word(token, "AS")) {
            *sql = arena_copy(arena, *sql, (size_t)(token.text.data - *sql));
            return token_value(arena, lexer_peek(rest)).data;
        }
        if (token_is_name(token) || token.kind == TOKEN_NUMBER)
            text_item(&words, "_", "%s", token_value(arena, token).data);
    }
    return words.data;
}

/* WHERE sees the table's columns, whatever COLUMNS names its own. */
static enum status select_rows(struct exporter *exporter, struct strings *key_names,
                               struct error *err)
{
    struct arena *arena = exporter->arena;
    const struct statement *statement = &exporter->job->statement;
    const char *partition_by = statement->clauses.partition_by,
               *columns = statement->clauses.columns;
    const struct table table = exporter->table;
    if (!table.exists)
        return error_set(err, CH_UNKNOWN_TABLE, "There is no table %s",
                         plain_table(arena, statement->target));
    struct fields inputs = {0};
    EACH (column, table.columns)
        PUSH(arena, inputs, (struct field){column->name, column->type});
    TRY(exceptions_check(arena, columns, inputs, err));
    struct select_list list = select_list_parse(arena, columns);
    struct text computed = text_new(arena), keys = text_new(arena);
    EACH (column, table.columns)
        if (column->computed && (select_list_reads(&list, column->name) ||
                                 expression_mentions(arena, partition_by, column->name)))
            text_printf(&computed, ", %s", sql_name(arena, column->name));
    if (partition_by && is_bracketed(partition_by))
        partition_by = arena_copy(arena, partition_by + 1, strlen(partition_by) - 2);
    struct strings parts =
        partition_by ? expression_split(arena, partition_by) : (struct strings){0};
    EACH (part, parts) {
        const char *name =
            string_lower(arena, exporter->dialect->column_name(arena, name_key(arena, part)));
        text_printf(&keys, ", (%s) AS " GIVEN_KEY "%zu", *part, key_names->count);
        PUSH(arena, *key_names, name);
    }
    exporter->selected = arena_printf(
        arena, "(SELECT %s%s FROM (SELECT *%s FROM %s WHERE (%s)) AS " INPUT_ALIAS ")",
        columns ? columns : "*", keys.data, computed.data, sql_table(arena, statement->target),
        statement->clauses.where ? statement->clauses.where : "1");
    return ST_OK;
}

/* The names in a tuple may change, so its fields go by position. */
static const struct type *unnamed(struct arena *arena, const struct type *type)
{
    struct type *copy = type_copy(arena, type);
    copy->fields = (struct fields){0};
    EACH (field, type->fields) {
        const struct type *inner = unnamed(arena, field->type);
        PUSH(arena, copy->fields, (struct field){NULL, inner});
    }
    return copy;
}

/* Where clocks go back, readers take a repeated reading for the earlier moment. This is true for
 * the later one: going back by the change of offset leads to before the change. */
static const char *repeats_a_reading(struct arena *arena, const struct type *leaf)
{
    (void)arena;
    return leaf->kind == TYPE_TIME
               ? "timezoneOffset(subtractSeconds($x, greatest(0, timezoneOffset(subtractHours($x, "
                 "24)) - timezoneOffset($x)))) > timezoneOffset($x)"
               : NULL;
}

static const char *unambiguous(struct arena *arena, const char *name, const char *value,
                               const struct type *type, const char *zone)
{
    const char *repeats = sql_any_leaf(arena, value, type, repeats_a_reading);
    const char *message =
        arena_printf(arena,
                     "chgate: column %s has a time that clocks in %s show twice, so it would be "
                     "read as an earlier one. Leave timezone out to write UTC",
                     name, zone);
    return repeats ? guarded_value(arena, value, type, repeats, message) : value;
}

static enum status convert_field(struct exporter *exporter, const struct field *field,
                                 const char *name, struct fields *into, const char **value,
                                 struct error *err)
{
    struct arena *arena = exporter->arena;
    const char *zone = options_text(exporter->job->source.options, "timezone", "UTC");
    const struct type *type =
        exporter->dialect->type_holding(arena, field->type, zone, !writes(exporter, "parquet"));
    if (strstr(type_print(arena, field->type), "AggregateFunction("))
        return error_set(err, CH_TYPE_MISMATCH,
                         "Column %s holds aggregation states, which only ClickHouse reads. Finish "
                         "them in COLUMNS, with finalizeAggregation",
                         name);
    if (fields_find(*into, name))
        return error_set(
            err, CH_AMBIGUOUS_COLUMN_NAME,
            "Two columns would be named %s, since readers of the files ignore case. Rename "
            "one with AS",
            name);
    TRY(guarded_conversion(arena, name, sql_name(arena, field->name), unnamed(arena, field->type),
                           type,
                           arena_printf(arena,
                                        "chgate: column %s has a value that cannot be written "
                                        "exactly as %s. Round it in COLUMNS, or, for nanoseconds, "
                                        "choose format = 'ORC'",
                                        name, type_print(arena, type)),
                           value, err));
    bool writes_readings = into == &exporter->keys || !writes(exporter, "parquet");
    if (writes_readings && !string_equal(zone, "UTC"))
        *value = unambiguous(arena, name, *value, type, zone);
    if (writes(exporter, "csv") && type_is_container(type)) {
        *value = sql_fill(arena, "toJSONString($x)", *value);
        type = type_parse(arena, "String");
    }
    PUSH(arena, *into, (struct field){name, type});
    return ST_OK;
}

static const char *folder_text(struct arena *arena, const char *name, const char *value)
{
    return guarded_value(arena, sql_fill(arena, "ifNull(toString($x), '" NULL_FOLDER "')", value),
                         type_parse(arena, "String"),
                         sql_fill(arena, "ifNull(toString($x) = '" NULL_FOLDER "', 0)", value),
                         arena_printf(arena,
                                      "chgate: the key %s has the text " NULL_FOLDER
                                      ", which a folder cannot tell from NULL",
                                      name));
}

/* Readers of CSV skip a row of only empty cells. A lone "" is a value to them. */
static const char *without_blank_rows(const struct exporter *exporter, const char *relation)
{
    struct arena *arena = exporter->arena;
    struct text blank = text_new(arena);
    bool nulls_are_empty = options_find(exporter->settings, "format_csv_null_representation");
    for (size_t i = 0; i < exporter->columns.count; i++) {
        const struct type *type = exporter->columns.items[i].type;
        bool may_be_empty = type_is_string(type) && exporter->columns.count > 1;
        if (!may_be_empty && !(type->nullable && nulls_are_empty))
            return relation;
        text_item(&blank, " AND ", may_be_empty ? "ifNull(empty(%s), %d)" : "(isNull(%s) AND %d)",
                  export_column(arena, i), nulls_are_empty);
    }
    const char *first = export_column(arena, 0);
    const char *guarded = guarded_value(arena, first, exporter->columns.items[0].type, blank.data,
                                        "chgate: a row has only empty cells, and readers of CSV "
                                        "would skip it. Choose another format, "
                                        "or add a column");
    return arena_printf(arena, "(SELECT * REPLACE (%s AS %s) FROM %s)", guarded, first, relation);
}

enum status export_plan(struct exporter *exporter, struct error *err)
{
    struct arena *arena = exporter->arena;
    struct strings key_names = {0};
    struct fields described;
    struct text list = text_new(arena);
    TRY(select_rows(exporter, &key_names, err));
    TRY(catalog_describe(exporter->job->clickhouse, arena, exporter->selected, (struct options){0},
                         &described, err));
    size_t first_key = described.count - key_names.count;
    for (size_t i = 0; i < described.count; i++) {
        const struct field *field = &described.items[i];
        const char *name = exporter->dialect->column_name(arena, field->name), *value;
        if (i >= first_key) {
            name = key_names.items[i - first_key];
            if (type_is_container(field->type))
                return error_set(err, CH_TYPE_MISMATCH, "The key %s cannot name a folder", name);
            TRY(convert_field(exporter, field, name, &exporter->keys, &value, err));
            text_item(&list, ", ", "%s AS %s", folder_text(arena, name, value),
                      export_key(arena, i - first_key));
        } else if (!strings_contain(key_names, string_lower(arena, name))) {
            TRY(convert_field(exporter, field, name, &exporter->columns, &value, err));
            text_item(&list, ", ", "%s AS %s", value,
                      export_column(arena, exporter->columns.count - 1));
        }
    }
    if (!exporter->columns.count)
        return error_set(err, CH_BAD_ARGUMENTS, "PARTITION BY leaves no column for the files");
    exporter->converted = arena_printf(arena, "(SELECT %s FROM %s)", list.data, exporter->selected);
    if (writes(exporter, "csv"))
        exporter->converted = without_blank_rows(exporter, exporter->converted);
    return ST_OK;
}

const char *export_table_ddl(struct exporter *exporter)
{
    struct exported_table table = {
        exporter->job->statement.target.table, exporter->columns, exporter->keys,
        exporter->format->name,
        exporter->destination->url_of(&exporter->session, exporter->folder)};
    return exporter->dialect->create_table(exporter->arena, &table);
}
