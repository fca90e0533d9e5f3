#include "rewriter/types/types.h"

#include "base/text.h"
#include "parser/expression.h"
#include "parser/quote.h"

#include <stdlib.h>

static const struct type *parse_at(struct arena *arena, const char *spelling, int depth);

static int number_in(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static const char *string_argument(struct arena *arena, struct strings arguments, size_t index)
{
    if (index >= arguments.count)
        return NULL;
    return token_value(arena, lexer_peek(span_of(arguments.items[index]))).data;
}

static struct fields parse_fields(struct arena *arena, struct strings arguments, int depth)
{
    struct fields fields = {0};
    EACH (argument, arguments) {
        struct span rest = span_of(*argument);
        struct token first = lexer_next(&rest);
        bool named = token_is_name(first) && lexer_peek(rest).kind == TOKEN_WORD;
        struct field field = {named ? token_value(arena, first).data : NULL,
                              parse_at(arena, named ? span_trim(rest).data : *argument, depth + 1)};
        PUSH(arena, fields, field);
    }
    return fields;
}

static bool parse_scalar(struct arena *arena, const char *family, struct strings arguments,
                         struct type *type)
{
    const char *digits = family + strcspn(family, "0123456789");
    const char *stem = arena_copy(arena, family, (size_t)(digits - family));
    int bits = number_in(digits), first = arguments.count ? number_in(arguments.items[0]) : 0;
    if (bits && string_in(stem, "Int UInt")) {
        *type = (struct type){.kind = TYPE_INTEGER, .bits = bits, .is_signed = *stem == 'I'};
    } else if (string_in(family, "Float32 Float64")) {
        *type = (struct type){.kind = TYPE_FLOAT, .bits = bits};
    } else if (string_equal(family, "Decimal") && arguments.count == 2) {
        *type = (struct type){
            .kind = TYPE_DECIMAL, .precision = first, .scale = number_in(arguments.items[1])};
    } else if (string_in(family, "Date Date32")) {
        *type = (struct type){.kind = TYPE_DATE, .bits = bits ? bits : 16};
    } else if (string_in(family, "DateTime DateTime64")) {
        *type = (struct type){.kind = TYPE_TIME, .bits = bits ? bits : 32, .scale = first};
        type->zone = string_argument(arena, arguments, bits ? 1 : 0);
    } else if (string_equal(family, "FixedString")) {
        *type = (struct type){.kind = TYPE_FIXED_STRING, .precision = first};
    } else if (string_in(family, "Bool String Nothing")) {
        type->kind = *family == 'B' ? TYPE_BOOL : *family == 'S' ? TYPE_STRING : TYPE_NOTHING;
    } else {
        return false;
    }
    return true;
}

static const struct type *parse_at(struct arena *arena, const char *spelling, int depth)
{
    struct type *type = ARENA_NEW(arena, struct type);
    const char *open = strchrnul(spelling, '('), *close = strrchr(open, ')');
    const char *family = arena_copy(arena, spelling, (size_t)(open - spelling));
    struct strings arguments = {0};
    if (close && close > open + 1 && depth < MAX_TYPE_DEPTH)
        arguments =
            expression_split(arena, arena_copy(arena, open + 1, (size_t)(close - open - 1)));

    if (arguments.count && string_in(family, "Nullable LowCardinality SimpleAggregateFunction")) {
        *type = *parse_at(arena, arguments.items[arguments.count - 1], depth + 1);
        type->nullable |= *family == 'N';
        type->low_cardinality |= *family == 'L';
    } else if (arguments.count && string_in(family, "Tuple Nested")) {
        const struct type *tuple = type_tuple(arena, parse_fields(arena, arguments, depth));
        return *family == 'N' ? type_array(arena, tuple) : tuple;
    } else if (string_equal(family, arguments.count == 1 ? "Array" : "Map") && arguments.count) {
        type->kind = arguments.count == 1 ? TYPE_ARRAY : TYPE_MAP;
        type->fields = parse_fields(arena, arguments, depth);
    } else if (!parse_scalar(arena, family, arguments, type)) {
        *type = (struct type){.kind = TYPE_OTHER, .name = arena_strdup(arena, spelling)};
    }
    return type;
}

const struct type *type_parse(struct arena *arena, const char *spelling)
{
    return parse_at(arena, spelling, 0);
}

const char *fields_print(struct arena *arena, struct fields fields)
{
    struct text out = text_new(arena);
    EACH (field, fields)
        text_item(&out, ", ", "%s%s%s", field->name ? sql_name(arena, field->name) : "",
                  field->name ? " " : "", type_print(arena, field->type));
    return out.data;
}

static const char *print_time(struct arena *arena, const struct type *type)
{
    const char *zone = sql_string(arena, type->naive ? "UTC" : type->zone);
    bool zoned = type->naive || type->zone;
    if (type->bits == 32)
        return zoned ? arena_printf(arena, "DateTime(%s)", zone) : "DateTime";
    return arena_printf(arena, "DateTime64(%d%s%s)", type->scale, zoned ? ", " : "",
                        zoned ? zone : "");
}

static const char *print_plain(struct arena *arena, const struct type *type)
{
    switch (type->kind) {
    case TYPE_NOTHING:
        return "Nothing";
    case TYPE_BOOL:
        return "Bool";
    case TYPE_INTEGER:
        return arena_printf(arena, "%sInt%d", type->is_signed ? "" : "U", type->bits);
    case TYPE_FLOAT:
        return arena_printf(arena, "Float%d", type->bits);
    case TYPE_DECIMAL:
        return arena_printf(arena, "Decimal(%d, %d)", type->precision, type->scale);
    case TYPE_STRING:
        return "String";
    case TYPE_FIXED_STRING:
        return arena_printf(arena, "FixedString(%d)", type->precision);
    case TYPE_DATE:
        return type->bits == 16 ? "Date" : "Date32";
    case TYPE_DAY_NUMBER:
        return "Int32";
    case TYPE_TIME:
        return print_time(arena, type);
    case TYPE_ARRAY:
        return arena_printf(arena, "Array(%s)", fields_print(arena, type->fields));
    case TYPE_TUPLE:
        return arena_printf(arena, "Tuple(%s)", fields_print(arena, type->fields));
    case TYPE_MAP:
        return arena_printf(arena, "Map(%s)", fields_print(arena, type->fields));
    case TYPE_OTHER:
        break;
    }
    return type->name;
}

const char *type_print(struct arena *arena, const struct type *type)
{
    const char *spelling = print_plain(arena, type);
    if (type->nullable)
        spelling = arena_printf(arena, "Nullable(%s)", spelling);
    return type->low_cardinality ? arena_printf(arena, "LowCardinality(%s)", spelling) : spelling;
}

struct type *type_copy(struct arena *arena, const struct type *type)
{
    return memcpy(ARENA_NEW(arena, struct type), type, sizeof *type);
}

const struct type *type_array(struct arena *arena, const struct type *element)
{
    struct type array = {.kind = TYPE_ARRAY};
    PUSH(arena, array.fields, (struct field){NULL, element});
    return type_copy(arena, &array);
}

const struct type *type_tuple(struct arena *arena, struct fields fields)
{
    return type_copy(arena, &(struct type){.kind = TYPE_TUPLE, .fields = fields});
}

const struct type *type_map(struct arena *arena, const struct type *key, const struct type *value)
{
    struct type map = {.kind = TYPE_MAP};
    PUSH(arena, map.fields, (struct field){NULL, key});
    PUSH(arena, map.fields, (struct field){NULL, value});
    return type_copy(arena, &map);
}

const struct type *type_time(struct arena *arena, int scale, const char *zone)
{
    return type_copy(arena,
                     &(struct type){.kind = TYPE_TIME, .bits = 64, .scale = scale, .zone = zone});
}

const struct type *type_nullable(struct arena *arena, const struct type *type)
{
    bool wraps = type->kind == TYPE_OTHER
                     ? type_is_family(type, "UUID IPv4 IPv6 Enum8 Enum16 Time Time64 BFloat16 JSON")
                     : !type_is_container(type);
    if (type->nullable || !wraps)
        return type;
    struct type *nullable = type_copy(arena, type);
    nullable->nullable = true;
    return nullable;
}

const struct type *type_plain(struct arena *arena, const struct type *type)
{
    struct type *plain = type_copy(arena, type);
    plain->nullable = plain->low_cardinality = false;
    return plain;
}

const struct type *type_optional(struct arena *arena, const struct type *type)
{
    if (type->kind != TYPE_TUPLE || type->nullable)
        return type_nullable(arena, type);
    struct fields fields = {0};
    EACH (field, type->fields)
        PUSH(arena, fields, (struct field){field->name, type_optional(arena, field->type)});
    return type_tuple(arena, fields);
}

bool type_equal(struct arena *arena, const struct type *a, const struct type *b)
{
    return string_equal(type_print(arena, a), type_print(arena, b));
}

bool type_is_container(const struct type *type)
{
    return type->kind == TYPE_ARRAY || type->kind == TYPE_TUPLE || type->kind == TYPE_MAP;
}

bool type_is_number(const struct type *type)
{
    return type->kind >= TYPE_BOOL && type->kind <= TYPE_DECIMAL;
}

bool type_is_temporal(const struct type *type)
{
    return type->kind >= TYPE_DATE && type->kind <= TYPE_TIME;
}

bool type_is_string(const struct type *type)
{
    return type->kind == TYPE_STRING || type->kind == TYPE_FIXED_STRING;
}

bool type_is_family(const struct type *type, const char *families)
{
    return type->kind == TYPE_OTHER &&
           word_in((struct span){type->name, strcspn(type->name, "(")}, families);
}

bool type_holds_null(const struct type *type)
{
    return type->nullable || type_is_family(type, "Dynamic Variant Geometry");
}

const struct type *type_map_leaves(struct arena *arena, const struct type *type, leaf_fn *replace,
                                   void *context)
{
    if (!type_is_container(type))
        return replace(arena, type, context);
    struct type *mapped = type_copy(arena, type);
    mapped->fields = (struct fields){0};
    EACH (field, type->fields) {
        const struct type *inner = type_map_leaves(arena, field->type, replace, context);
        PUSH(arena, mapped->fields, (struct field){field->name, inner});
    }
    return mapped;
}

const struct type *type_counterpart(const struct type *container, const struct field *field,
                                    const struct type *other)
{
    if (!other || other->kind != container->kind)
        return NULL;
    size_t index = (size_t)(field - container->fields.items);
    const struct field *found = index < other->fields.count ? &other->fields.items[index] : NULL;
    if (field->name && other->fields.items->name)
        found = fields_counterpart(container->fields, field->name, other->fields);
    return found ? found->type : NULL;
}

const struct type *type_zip(struct arena *arena, const struct type *a, const struct type *b,
                            pair_fn *pair, void *context)
{
    if (a->kind != b->kind || !type_is_container(a))
        return pair(arena, a, b, context);
    struct type *zipped = type_copy(arena, a);
    zipped->fields = (struct fields){0};
    EACH (field, a->fields) {
        const struct type *other = type_counterpart(a, field, b);
        PUSH(arena, zipped->fields,
             (struct field){field->name, other ? type_zip(arena, field->type, other, pair, context)
                                               : field->type});
    }
    return zipped;
}

const struct field *fields_find_exact(struct fields fields, const char *name)
{
    EACH (field, fields)
        if (string_equal(field->name, name))
            return field;
    return NULL;
}

const struct field *fields_find(struct fields fields, const char *name)
{
    const struct field *found = fields_find_exact(fields, name);
    if (found)
        return found;
    EACH (field, fields) {
        if (!string_equal_nocase(field->name, name))
            continue;
        if (found)
            return NULL;
        found = field;
    }
    return found;
}

const struct field *fields_counterpart(struct fields own, const char *name, struct fields others)
{
    const struct field *other = fields_find(others, name);
    if (!other || string_equal(other->name, name))
        return other;
    const struct field *back = fields_find(own, other->name);
    return back && string_equal(back->name, name) ? other : NULL;
}

bool fields_have_part(struct arena *arena, struct fields fields, const char *name)
{
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        const struct field *whole =
            fields_find_exact(fields, arena_copy(arena, name, (size_t)(dot - name)));
        const char *part = arena_copy(arena, dot + 1, strcspn(dot + 1, "."));
        const struct type *type = whole ? whole->type : NULL;
        while (type && type->kind == TYPE_ARRAY)
            type = type->fields.items->type;
        if (type && (string_in(part, "null size0") || fields_find_exact(type->fields, part) ||
                     (type->kind == TYPE_MAP && string_in(part, "keys values"))))
            return true;
    }
    return false;
}
