/* Exported files as Hive and Spark read them. */
#include "base/text.h"
#include "connectors/export.h"
#include "connectors/hive/type.h"
#include "parser/quote.h"

/* With '_' for each character that Hive refuses. */
static const char *column_name(struct arena *arena, const char *name)
{
    char *allowed = arena_strdup(arena, name);
    for (char *at = allowed; (at = strpbrk(at, ".:,")); at++)
        *at = '_';
    return allowed;
}

static const char *scalar_holding(struct arena *arena, const struct type *type)
{
    int bits = type->bits * (type->is_signed ? 1 : 2);
    switch (type->kind) {
    case TYPE_INTEGER:
        return bits <= 64         ? arena_printf(arena, "Int%d", bits)
               : type->bits == 64 ? "Decimal(20, 0)"
                                  : "String";
    case TYPE_DATE:
        return "Date32";
    case TYPE_DECIMAL:
    case TYPE_BOOL:
    case TYPE_FLOAT:
        return type->precision > MAX_DECIMAL_DIGITS ? "String"
                                                    : type_print(arena, type_plain(arena, type));
    default:
        return "String";
    }
}

static const struct type *type_holding(struct arena *arena, const struct type *type,
                                       const char *zone, bool has_nanoseconds)
{
    struct type *held = type_copy(arena, type);
    if (type_is_container(type)) {
        held->fields = (struct fields){0};
        EACH (field, type->fields) {
            const char *name = field->name ? column_name(arena, field->name)
                               : type->kind == TYPE_TUPLE
                                   ? arena_printf(arena, "col%zu", held->fields.count + 1)
                                   : NULL;
            const struct type *inner = type_holding(arena, field->type, zone, has_nanoseconds);
            PUSH(arena, held->fields, (struct field){name, inner});
        }
        return held;
    }
    if (type->kind == TYPE_TIME) {
        held->zone = zone;
        held->scale = type->scale > 6 && !has_nanoseconds ? 6 : type->scale;
    } else if (type->kind != TYPE_STRING) {
        *held = *type_parse(arena, scalar_holding(arena, type));
    }
    held->nullable = type_holds_null(type);
    held->low_cardinality = type->low_cardinality && type->kind == TYPE_STRING;
    return held;
}

/* Escapes what Hive's FileUtils.escapePathName does. */
static void add_escaped(struct text *path, struct span name)
{
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        bool is_special = byte < ' ' || strchr("\"#%'*/:=?\\\x7F{[]^", byte);
        text_printf(path, is_special ? "%%%02X" : "%c", byte);
    }
}

static const char *folder_name(struct arena *arena, const char *key, struct span value)
{
    struct text name = text_new(arena);
    add_escaped(&name, span_of(key));
    text_add(&name, "=");
    add_escaped(&name, value);
    return name.data;
}

static const char *column_list(struct arena *arena, struct fields fields, bool as_text)
{
    struct text list = text_new(arena);
    EACH (field, fields)
        text_item(&list, ", ", "%s %s", hive_quote_name(arena, field->name),
                  as_text ? "string" : hive_type_print(arena, field->type));
    return list.data;
}

static const char *create_table(struct arena *arena, const struct exported_table *table)
{
    const char *name = hive_quote_name(arena, table->name);
    bool is_csv = string_equal(table->format, "CSVWithNames");
    struct text sql = text_new(arena);
    /* Hive's reader of quoted CSV knows only text. */
    text_printf(&sql, "CREATE EXTERNAL TABLE %s (%s)", name,
                column_list(arena, table->columns, is_csv));
    if (table->keys.count)
        text_printf(&sql, " PARTITIONED BY (%s)", column_list(arena, table->keys, false));
    if (is_csv)
        text_add(&sql, " ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde' WITH "
                       "SERDEPROPERTIES ('escapeChar' = '\\000')");
    text_printf(&sql, " STORED AS %s LOCATION %s",
                is_csv                                   ? "TEXTFILE"
                : string_equal(table->format, "Parquet") ? "PARQUET"
                : string_equal(table->format, "ORC")     ? "ORC"
                                                         : "JSONFILE",
                sql_string(arena, table->url));
    if (is_csv)
        text_add(&sql, " TBLPROPERTIES ('skip.header.line.count' = '1')");
    if (table->keys.count)
        text_printf(&sql, "; MSCK REPAIR TABLE %s", name);
    return sql.data;
}

const struct export_dialect hive_dialect = {"Hive", column_name, type_holding, folder_name,
                                            create_table};
