#include "rewriter/formats/read_plan.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/options.h"
#include "parser/print.h"
#include "parser/quote.h"
#include "rewriter/formats/nested_predicate.h"
#include "rewriter/sql/pinned.h"

#include <ctype.h>

const struct type *read_plan_text_type(struct arena *arena, enum text_kinds kinds)
{
    return type_copy(
        arena, &(struct type){.kind = TYPE_STRING, .nullable = true, .text_kinds = (int)kinds});
}

const char *read_plan_read_name(struct arena *arena, const char *name)
{
    if (!string_in(name, "_path _file _row_number") || !islower((unsigned char)name[1]))
        return name;
    return arena_printf(arena, "_%c%s", toupper((unsigned char)name[1]), name + 2);
}

const char *read_plan_after_steps(struct arena *arena, const struct read_plan *read_plan,
                                  const char *from)
{
    EACH (step, read_plan->steps)
        from = arena_printf(arena, "(SELECT _path, _row_number, %s FROM %s) WHERE 1", *step, from);
    return from;
}

bool read_plan_uses_row_numbers(const struct read_plan *read_plan)
{
    bool uses = read_plan->filter && strstr(read_plan->filter, "_row_number");
    EACH (column, read_plan->columns)
        uses |= column->sql && strstr(column->sql, "_row_number");
    return uses;
}

/* A day number is spelled Int32, and a time without a zone as one in UTC. */
static const struct type *add_meaning(struct arena *arena, const struct type *leaf, void *key)
{
    (void)arena;
    text_printf(key, " %d.%d", leaf->kind, leaf->naive);
    return leaf;
}

const char *read_plan_key(struct arena *arena, const struct read_plan *read_plan)
{
    struct text key = text_new(arena);
    text_printf(&key, "%s %s %s %s", read_plan->format,
                print_options(arena, read_plan->settings, PRINT_WHOLE), read_plan->structure,
                read_plan->filter ? read_plan->filter : "");
    text_add(&key, strings_join(arena, read_plan->steps, " "));
    EACH (column, read_plan->columns) {
        text_printf(&key, " %s %s", sql_name(arena, column->name), column->sql ? column->sql : "");
        type_map_leaves(arena, column->type, add_meaning, &key);
    }
    return key.data;
}

static const struct type *copy_type(struct arena *arena, const struct type *type)
{
    struct type *copy = type_copy(arena, type);
    copy->zone = arena_strdup(arena, type->zone);
    copy->name = arena_strdup(arena, type->name);
    copy->fields = (struct fields){0};
    EACH (field, type->fields) {
        struct field own = {arena_strdup(arena, field->name), copy_type(arena, field->type)};
        PUSH(arena, copy->fields, own);
    }
    return copy;
}

struct read_plan read_plan_copy(struct arena *arena, const struct read_plan *read_plan)
{
    struct read_plan copy = {.format = arena_strdup(arena, read_plan->format),
                             .structure = arena_strdup(arena, read_plan->structure),
                             .filter = arena_strdup(arena, read_plan->filter),
                             .skipped_rows = read_plan->skipped_rows,
                             .is_delimited = read_plan->is_delimited,
                             .quoting = read_plan->quoting,
                             .remark = arena_strdup(arena, read_plan->remark)};
    EACH (setting, read_plan->settings)
        PUSH(arena, copy.settings,
             option_of(arena_strdup(arena, setting->name), arena_strdup(arena, setting->text)));
    EACH (step, read_plan->steps)
        PUSH(arena, copy.steps, arena_strdup(arena, *step));
    EACH (column, read_plan->columns)
        PUSH(arena, copy.columns,
             (struct raw_column){arena_strdup(arena, column->name),
                                 arena_strdup(arena, column->sql), copy_type(arena, column->type)});
    EACH (check, read_plan->checks)
        PUSH(arena, copy.checks,
             (struct check){arena_strdup(arena, check->condition), check->flaw,
                            arena_strdup(arena, check->column), arena_strdup(arena, check->value),
                            arena_strdup(arena, check->reason)});
    return copy;
}

struct options read_plan_typed_settings(struct arena *arena)
{
    return settings_of(arena,
                       "schema_inference_make_columns_nullable=auto schema_inference_mode=default "
                       "input_format_parquet_local_time_as_utc=0 "
                       "input_format_parquet_enable_json_parsing=0 "
                       "input_format_parquet_allow_geoparquet_parser=0 "
                       "input_format_parquet_allow_missing_columns=0 "
                       "input_format_orc_allow_missing_columns=0 "
                       "input_format_orc_dictionary_as_low_cardinality=0 "
                       "input_format_orc_reader_time_zone_name=GMT");
}

static const struct type *readable(struct arena *arena, const struct type *type, const char *format)
{
    struct type *read = type_copy(arena, type);
    if (type_is_container(type)) {
        read->fields = (struct fields){0};
        EACH (field, type->fields) {
            /* A NULL struct must not read as one of zeros. */
            const struct type *inner = readable(arena, field->type, format);
            PUSH(arena, read->fields,
                 (struct field){field->name,
                                type->kind == TYPE_TUPLE ? type_nullable(arena, inner) : inner});
        }
    } else if (type->kind == TYPE_DATE && type->bits == 32 &&
               string_in(format, "Parquet ORC Avro Arrow ArrowStream")) {
        read->kind = TYPE_DAY_NUMBER; /* As a Date32, 9999-12-31 would fail the whole read. */
    } else if (type->kind == TYPE_TIME && !type->zone && !type->naive) {
        read->naive = string_in(format, "Parquet ORC Arrow ArrowStream");
        read->zone = string_in(format, "Avro") ? "UTC" : NULL;
    }
    return read;
}

/* The server reads Arrow's date64 as seconds, cut to 32 bits. A day is 128 * 675 seconds, so the
 * inverse of 675 gives its number back. */
#define DATE64_DAY "bitShiftRight(toInt32(toUInt32($x) * 757186827), 7)"

static const char *is_no_date64_day(struct arena *arena, const struct type *leaf)
{
    (void)arena;
    return leaf->kind == TYPE_TIME && leaf->bits == 32 ? "toUInt32($x) % 86400 != 0" : NULL;
}

static void restore_date64(struct arena *arena, struct read_plan *read_plan,
                           struct raw_column *column)
{
    const char *wrong = sql_any_leaf(arena, column->sql, column->type, is_no_date64_day);
    if (!wrong)
        return;
    const char *reason = "holds a date64 outside 1970 to 2106, which the server reads only in a "
                         "column of its own. Write it as a date32";
    if (!type_is_container(column->type)) {
        struct type day = {.kind = TYPE_DAY_NUMBER, .bits = 32, .nullable = column->type->nullable};
        wrong = sql_fill(arena,
                         "ifNull(toUInt32($x) % 128 != 0 OR " DATE64_DAY
                         " NOT BETWEEN -719162 AND 2932896, 0)",
                         column->sql);
        reason = "is a date64 that is not a whole day";
        *column = (struct raw_column){column->name, sql_fill(arena, DATE64_DAY, column->sql),
                                      type_copy(arena, &day)};
    }
    PUSH(arena, read_plan->checks,
         (struct check){wrong, FLAW_INVALID, column->name, sql_name(arena, column->name), reason});
}

struct read_plan read_plan_of_typed(struct arena *arena, const char *format,
                                    struct fields described)
{
    struct read_plan read_plan = {.format = format, .settings = read_plan_typed_settings(arena)};
    struct fields structure = {0};
    EACH (field, described) {
        struct field read = {read_plan_read_name(arena, field->name),
                             readable(arena, field->type, format)};
        if (read.type->kind == TYPE_NOTHING) {
            PUSH(arena, read_plan.columns, (struct raw_column){field->name, "NULL", read.type});
            continue;
        }
        struct raw_column column = {field->name, sql_name(arena, read.name), read.type};
        if (string_in(format, "Parquet Avro") && type_is_family(read.type, "Time64")) {
            /* Read as a Time64, it would be shifted by the server's zone. */
            column.sql =
                arena_printf(arena, "CAST(%s, '%s')", column.sql, type_print(arena, read.type));
            int scale = (int)integer_of(strchr(read.type->name, '(') + 1);
            read.type = type_nullable(arena, type_time(arena, scale, "UTC"));
        }
        if (string_in(format, "Arrow ArrowStream"))
            restore_date64(arena, &read_plan, &column);
        PUSH(arena, structure, read);
        PUSH(arena, read_plan.columns, column);
        if (read.name != field->name)
            read_plan.settings = options_merge(
                arena, read_plan.settings,
                settings_of(arena, "input_format_parquet_case_insensitive_column_matching=1 "
                                   "input_format_orc_case_insensitive_column_matching=1"));
    }
    read_plan.structure = fields_print(arena, structure);
    return read_plan;
}

void read_plan_name_by_position(struct arena *arena, struct read_plan *read_plan,
                                struct fields schema)
{
    for (size_t i = 0; i < read_plan->columns.count; i++) {
        const char *name = read_plan->columns.items[i].name;
        if (!string_equal(name, arena_printf(arena, "c%zu", i + 1)) || fields_find(schema, name))
            return;
    }
    for (size_t i = 0; i < read_plan->columns.count && i < schema.count; i++)
        read_plan->columns.items[i].name = schema.items[i].name;
}

struct by_extension {
    const char *extensions;
    const char *meaning;
};

static const char *look_up(const struct by_extension *table, const char *path)
{
    const char *dot = strrchr(path, '.');
    for (; dot && table->extensions; table++)
        if (string_in(dot + 1, table->extensions))
            return table->meaning;
    return NULL;
}

const char *compression_from_name(const char *path)
{
    static const struct by_extension compressions[] = {
        {"gz gzip", "gzip"},    {"zst zstd", "zstd"}, {"xz lzma", "xz"},
        {"bz2", "bz2"},         {"lz4", "lz4"},       {"br", "br"},
        {"deflate", "deflate"}, {"snappy", "snappy"}, {NULL, NULL}};
    return look_up(compressions, path);
}

const char *format_from_name(struct arena *arena, const char *path)
{
    static const struct by_extension formats[] = {{"parquet parq pq", "Parquet"},
                                                  {"orc", "ORC"},
                                                  {"avro", "Avro"},
                                                  {"arrow feather", "Arrow"},
                                                  {"native", "Native"},
                                                  {"json jsonl ndjson", "JSONEachRow"},
                                                  {"csv", "CSV"},
                                                  {"tsv tab", "TSV"},
                                                  {NULL, NULL}};
    if (compression_from_name(path))
        path = arena_copy(arena, path, (size_t)(strrchr(path, '.') - path));
    return look_up(formats, path);
}

enum status format_from_content(const char *head, const char **format, struct error *err)
{
    static const struct {
        const char *magic;
        const char *format;
        const char *problem;
    } signatures[] = {
        {"PAR1", "Parquet", NULL},
        {"Obj\x01", "Avro", NULL},
        {"ARROW1", "Arrow", NULL},
        {"\xFF\xFF\xFF\xFF", "ArrowStream", NULL},
        {"\3757zXZ", NULL, "is compressed with xz, so its name must end in .xz"},
        {"\x04\x22\x4D\x18", NULL, "is compressed with lz4, so its name must end in .lz4"},
        {"\xD0\xCF\x11\xE0", NULL, "is an old Office file. Save it as CSV"},
        {"\x89PNG", NULL, "is an image"},
        {"\xFF\xD8\xFF", NULL, "is an image"},
        {"%PDF-", NULL, "is a PDF"},
        {"SQLite format 3", NULL, "is an SQLite database"},
        {"\x1F\x8B", NULL, "is compressed with gzip, so its name must end in .gz"},
        {"\x28\xB5\x2F\xFD", NULL, "is compressed with zstd, so its name must end in .zst"},
        {"PK\x03\x04", NULL, "is a zip archive or a spreadsheet. Unpack it, or save it as CSV"},
        {"\xFF\xFE", NULL, "is in UTF-16. Save it as UTF-8"},
        {"\xFE\xFF", NULL, "is in UTF-16. Save it as UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (!string_starts_with(head, signatures[i].magic))
            continue;
        *format = signatures[i].format;
        return *format ? ST_OK : error_set(err, CH_INCORRECT_DATA, "%s", signatures[i].problem);
    }
    bool is_binary = strstr(head, "\\0") || strpbrk(head, "\x01\x02\x03\x04\x05\x06\x07\x08");
    head += string_starts_with(head, "\xEF\xBB\xBF") ? 3 : 0;
    const char *first = head + strspn(head, " \t\r\n[");
    *format = string_starts_with(head, "ORC") && is_binary ? "ORC"
              : *first == '{'                              ? "JSONEachRow"
                                                           : DELIMITED;
    return ST_OK;
}

bool format_is_delimited(const char *format)
{
    return string_equal(format, DELIMITED) || strncasecmp(format, "CSV", 3) == 0 ||
           strncasecmp(format, "TSV", 3) == 0 || strncasecmp(format, "TabSeparated", 12) == 0;
}

bool format_is_json(const char *format)
{
    return string_in(format, "JSONEachRow JSONLines JSONL NDJSON JSON");
}
