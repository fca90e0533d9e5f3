/* Which tables and partitions can be read, and how. */
#include "connectors/hive/hive.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/hive/text.h"
#include "parser/options.h"
#include "parser/print.h"
#include "rewriter/formats/typed/out_of_range_dates.h"

#define HIVE_IO "org.apache.hadoop.hive.ql.io."
#define TEXT_FORMAT "HiveText " /* An index in text_read_plans follows. */

enum status hive_check_table(const struct hive_table *table, struct error *err)
{
    struct options parameters = table->parameters;
    const char *provider = options_text(parameters, "spark.sql.sources.provider", "hive");
    const char *manager =
        options_text(parameters, "storage_handler", options_text(parameters, "table_type", NULL));
    if (string_equal(table->type, "VIRTUAL_VIEW"))
        return error_set(err, CH_NOT_IMPLEMENTED,
                         "is a view, and has no files. Import the tables that it reads");
    if (string_equal_nocase(options_text(parameters, "transactional", NULL), "true"))
        return error_set(err, CH_NOT_IMPLEMENTED,
                         "is an ACID (transactional) table, whose files also hold deleted and "
                         "aborted rows. In Hive, copy it with CREATE EXTERNAL TABLE ... AS SELECT");
    if (manager || string_in(provider, "delta hudi iceberg"))
        return error_set(err, CH_NOT_IMPLEMENTED,
                         "is managed by %s, so its files are not simply its rows",
                         manager ? manager : provider);
    return ST_OK;
}

static enum status text_format(struct hive *hive, const struct hive_storage *storage,
                               const char **format, struct error *err)
{
    struct arena *arena = hive->arena;
    /* Columns go by position, and a partition knows only those that the table had then. */
    struct fields columns = hive->columns;
    if (storage->column_count && storage->column_count < columns.count)
        columns.count = storage->column_count;
    const char *key = arena_printf(arena, "%zu %s", columns.count,
                                   print_options(arena, storage->serde_parameters, PRINT_WHOLE));
    *format = json_text_at(hive->formats, key);
    if (*format)
        return ST_OK;
    struct read_plan read_plan;
    TRY(hive_text_read_plan(arena,
                            options_merge(arena, storage->serde_parameters, hive->table.parameters),
                            columns, &read_plan, err));
    *format = arena_printf(arena, TEXT_FORMAT "%zu", hive->text_read_plans.count);
    json_object_set_new_nocheck(hive->formats, key, json_string(*format));
    PUSH(arena, hive->text_read_plans, read_plan);
    return ST_OK;
}

static bool is_stored_as(const struct hive_storage *storage, const char *input_format,
                         const char *serde)
{
    return string_equal(storage->input_format, input_format) && string_equal(storage->serde, serde);
}

enum status hive_format(struct hive *hive, const struct hive_storage *storage, const char **format,
                        struct error *err)
{
    if (is_stored_as(storage, "org.apache.hadoop.mapred.TextInputFormat",
                     "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"))
        return text_format(hive, storage, format, err);
    if (is_stored_as(storage, HIVE_IO "orc.OrcInputFormat", HIVE_IO "orc.OrcSerde"))
        *format = "ORC";
    else if (is_stored_as(storage, HIVE_IO "parquet.MapredParquetInputFormat",
                          HIVE_IO "parquet.serde.ParquetHiveSerDe"))
        *format = "Parquet";
    else
        return error_set(err, CH_NOT_IMPLEMENTED,
                         "keeps %s as %s with %s. chgate reads Parquet, ORC and delimited text "
                         "from Hive; IMPORT FROM hdfs also reads Avro, CSV and JSON",
                         storage->location, storage->input_format, storage->serde);
    return ST_OK;
}

enum status hive_read_plan(struct file_session *session, struct arena *arena,
                           const struct source_file *file, struct read_plan *read_plan,
                           struct error *err)
{
    (void)arena;
    (void)err;
    const struct hive *hive = session->state;
    if (string_starts_with(file->format, TEXT_FORMAT))
        *read_plan = hive->text_read_plans.items[integer_of(file->format + strlen(TEXT_FORMAT))];
    return ST_OK;
}

/* Old versions of Hive named a file's columns _col0, _col1 and so on. */
static bool goes_by_position(const struct hive *hive, const struct read_plan *read_plan)
{
    const char *property = string_equal(read_plan->format, "ORC") ? "orc.force.positional.evolution"
                                                                  : "parquet.column.index.access";
    bool is_unnamed = true;
    EACH (column, read_plan->columns)
        is_unnamed &=
            string_starts_with(column->name, "_col") && !fields_find(hive->columns, column->name);
    const char *forced =
        options_text(hive->table.parameters, property,
                     options_text(hive->table.storage.serde_parameters, property, ""));
    return is_unnamed || string_equal_nocase(forced, "true");
}

struct leaves {
    bool has_char;
    bool has_time;
};

static const struct type *unfixed(struct arena *arena, const struct type *leaf, void *context)
{
    struct leaves *leaves = context;
    leaves->has_char |= leaf->kind == TYPE_FIXED_STRING;
    leaves->has_time |= leaf->kind == TYPE_TIME;
    struct type *text = type_copy(arena, leaf);
    text->kind = leaf->kind == TYPE_FIXED_STRING ? TYPE_STRING : leaf->kind;
    return text;
}

void hive_adjust(struct file_session *session, struct arena *arena, struct read_plan *read_plan)
{
    const struct hive *hive = session->state;
    bool by_position = goes_by_position(hive, read_plan);
    struct read_plan found = *read_plan;
    struct fields structure = {0};
    struct leaves leaves = {0};
    read_plan->columns.items = NULL;
    read_plan->columns.count = 0;
    for (size_t i = 0; i < found.columns.count; i++) {
        struct raw_column column = found.columns.items[i];
        column.type = type_map_leaves(arena, column.type, unfixed, &leaves);
        if (column.type->kind != TYPE_NOTHING)
            PUSH(arena, structure,
                 (struct field){read_plan_read_name(arena, column.name), column.type});
        /* What the table lacks is dropped, so a partition's value wins over a file's column. */
        const struct field *declared = !by_position ? fields_find(hive->columns, column.name)
                                       : i < hive->columns.count ? &hive->columns.items[i]
                                                                 : NULL;
        if (!declared)
            continue;
        column.name = declared->name;
        if (string_equal(declared->type->name, "char") && column.type->kind == TYPE_STRING)
            column.sql = sql_fill(arena, "trimRight($x)", column.sql);
        PUSH(arena, read_plan->columns, column);
    }
    read_plan->structure = fields_print(arena, structure);
    read_plan_doubt_early_dates(arena, read_plan);
    /* The usual ORC decoder fails on a char(n) of more than n bytes. The other one has no such
     * limit, but is not trusted with times. */
    if (leaves.has_char && !leaves.has_time)
        read_plan->settings =
            options_with(arena, read_plan->settings, "input_format_orc_use_fast_decoder", "0");
}
