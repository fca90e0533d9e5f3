#include "connectors/hive/type.h"

#include "base/text.h"

static const struct {
    const char *hive;
    const char *clickhouse;
} scalars[] = {{"boolean", "Bool"},
               {"tinyint", "Int8"},
               {"smallint", "Int16"},
               {"int", "Int32"},
               {"bigint", "Int64"},
               {"float", "Float32"},
               {"double", "Float64"},
               {"date", "Date32"},
               {"string", "String"},
               {"varchar", "String"},
               {"char", "String"},
               {"binary", "String"},
               {"void", "String"},
               {"integer", "Int32"},
               {"double precision", "Float64"},
               {"decimal", "Decimal(10, 0)"},
               {"timestamp", "DateTime64(9)"},
               {"timestamp with local time zone", "DateTime64(9)"}};

static bool take(const char **at, char wanted)
{
    *at += strspn(*at, " ");
    bool found = **at == wanted;
    *at += found;
    return found;
}

static const char *take_until(struct arena *arena, const char **at, const char *ends)
{
    struct span word = span_trim((struct span){*at, strcspn(*at, ends)});
    *at += strcspn(*at, ends);
    return arena_copy(arena, word.data, word.size);
}

static const struct type *parse_scalar(struct arena *arena, const char *family, const char **at)
{
    struct type *type = NULL;
    for (size_t i = 0; i < COUNT_OF(scalars); i++)
        if (string_equal(family, scalars[i].hive))
            type = type_copy(arena, type_parse(arena, scalars[i].clickhouse));
    if (!type)
        return NULL;
    type->nullable = true;
    type->name = family;
    if (!take(at, '('))
        return type;
    int64_t precision, scale = 0;
    if (!string_to_count(take_until(arena, at, ",)"), &precision) ||
        (take(at, ',') && !string_to_count(take_until(arena, at, ")"), &scale)) || !take(at, ')'))
        return NULL;
    if (type->kind != TYPE_DECIMAL)
        return type;
    type->precision = (int)precision;
    type->scale = (int)scale;
    return precision && precision <= MAX_DECIMAL_DIGITS && scale <= precision ? type : NULL;
}

static const struct type *parse_at(struct arena *arena, const char **at, int depth)
{
    const char *family = string_lower(arena, take_until(arena, at, "<>(),"));
    if (!take(at, '<'))
        return parse_scalar(arena, family, at);
    bool is_struct = string_equal(family, "struct");
    struct fields fields = {0};
    do {
        struct field field = {0};
        if (is_struct)
            field.name = string_replace(arena, take_until(arena, at, ":<>,"), "`", "");
        if (depth == MAX_TYPE_DEPTH || (is_struct && (!*field.name || !take(at, ':'))))
            return NULL;
        field.type = parse_at(arena, at, depth + 1);
        if (!field.type)
            return NULL;
        PUSH(arena, fields, field);
    } while (take(at, ','));
    if (!take(at, '>'))
        return NULL;
    if (string_equal(family, "array") && fields.count == 1)
        return type_array(arena, fields.items[0].type);
    if (string_equal(family, "map") && fields.count == 2)
        return type_map(arena, type_plain(arena, fields.items[0].type), fields.items[1].type);
    return is_struct ? type_tuple(arena, fields) : NULL;
}

const struct type *hive_type_parse(struct arena *arena, const char *spelling)
{
    const struct type *type = parse_at(arena, &spelling, 0);
    return spelling[strspn(spelling, " ")] ? NULL : type;
}

bool hive_has_timestamps(struct fields columns)
{
    EACH (column, columns)
        if (column->type->kind == TYPE_TIME || hive_has_timestamps(column->type->fields))
            return true;
    return false;
}

const char *hive_type_print(struct arena *arena, const struct type *type)
{
    if (type->kind == TYPE_DECIMAL)
        return arena_printf(arena, "decimal(%d,%d)", type->precision, type->scale);
    if (type->kind == TYPE_TIME)
        return "timestamp";
    const char *spelling = type_print(arena, type_plain(arena, type));
    for (size_t i = 0; i < COUNT_OF(scalars); i++)
        if (string_equal(spelling, scalars[i].clickhouse))
            return scalars[i].hive;
    struct text inner = text_new(arena);
    EACH (field, type->fields)
        text_item(&inner, ",", "%s%s%s", field->name ? hive_quote_name(arena, field->name) : "",
                  field->name ? ":" : "", hive_type_print(arena, field->type));
    const char *family = type->kind == TYPE_ARRAY ? "array"
                         : type->kind == TYPE_MAP ? "map"
                                                  : "struct";
    return arena_printf(arena, "%s<%s>", family, inner.data);
}

const char *hive_quote_name(struct arena *arena, const char *name)
{
    return arena_printf(arena, "`%s`", string_replace(arena, name, "`", "``"));
}
