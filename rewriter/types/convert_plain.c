/* Chooses the conversion between two plain types, and has those to text, enums, JSON and the like.
 */
#include "rewriter/types/convert_scalar.h"

#include "base/text.h"
#include "parser/expression.h"
#include "parser/quote.h"
#include "rewriter/types/far_times.h"
#include "rewriter/types/text_forms.h"

const char *sql_type_literal(struct arena *arena, const struct type *type)
{
    return sql_string(arena, type_print(arena, type));
}

const char *sql_cast(struct arena *arena, const char *sql, const struct type *type)
{
    return arena_printf(arena, "CAST(%s, %s)", sql, sql_type_literal(arena, type));
}

static const char *as_text(struct arena *arena, const char *sql, const struct type *from)
{
    if (from->kind == TYPE_STRING)
        return sql;
    if (from->kind == TYPE_FIXED_STRING) /* toString would drop trailing NULs. */
        return sql_fill(arena, "substring($x, 1)", sql);
    if (from->kind == TYPE_DAY_NUMBER)
        return sql_fill(
            arena, "substring(toString(toDateTime64(toInt64($x) * 86400, 0, 'UTC')), 1, 10)", sql);
    return sql_fill(arena, type_is_container(from) ? "toJSONString($x)" : "toString($x)", sql);
}

static const char *far_day_print(struct arena *arena, const char *day)
{
    const char *seconds = sql_fill(arena, "toInt64(assumeNotNull($x)) * 86400", day);
    return sql_fill(arena, "left($x, -9)", far_time_print(arena, seconds));
}

const char *converter_shown(const struct converter *converter, const char *sql,
                            const struct type *type)
{
    struct arena *arena = converter->arena;
    if (converter->lacks_far_times && type->kind == TYPE_DAY_NUMBER)
        return arena_printf(arena, "if(isNull(%s), NULL, %s)", sql, far_day_print(arena, sql));
    if (type->kind != TYPE_TIME || type->bits == 32)
        return sql;
    const char *seconds = arena_printf(arena, "intDiv(reinterpret(assumeNotNull(%s), 'Int64'), %s)",
                                       sql, digits_shift(arena, "1", type->scale));
    const char *span = converter->lacks_far_times ? FIRST_NEAR_SECOND " AND " END_NEAR_SECOND
                                                  : FIRST_SECOND " AND " END_SECOND;
    return arena_printf(arena, "if(isNull(%1$s) OR %2$s BETWEEN %3$s - 1, toString(%1$s), %4$s)",
                        sql, seconds, span, far_time_print(arena, seconds));
}

/* The server would print a far time as a near one. */
static const char *prints_wrongly(const struct converter *converter, const char *sql,
                                  const struct type *from)
{
    struct converter strict = *converter;
    struct conversion kept;
    struct error ignored;
    strict.far_times = strict.out_of_range = RANGE_ERROR;
    strict.year_check = YEARS_ALWAYS;
    return type_holds_far_times(from) &&
                   convert(&strict, "", sql, from, from, &kept, &ignored) == ST_OK
               ? kept.flaws[FLAW_OUT_OF_RANGE]
               : NULL;
}

static struct scalar to_enum(struct arena *arena, const char *sql, const struct type *from,
                             const struct type *to)
{
    const char *open = strchr(to->name, '(');
    struct strings entries = expression_split(arena, arena_copy(arena, open + 1, strlen(open) - 2));
    struct text keys = text_new(arena), numbers = text_new(arena);
    EACH (entry, entries) {
        const char *equals = strrchr(*entry, '=');
        text_item(&numbers, ",", "%s", equals + 1);
        if (from->kind == TYPE_INTEGER)
            text_item(&keys, ",", "'%s'", equals + 2);
        else
            text_item(&keys, ",", "%.*s", (int)(equals - *entry), *entry);
    }
    const char *index =
        arena_printf(arena, "indexOf([%s], %s)", keys.data, as_text(arena, sql, from));
    return (struct scalar){
        .value =
            sql_cast(arena, arena_printf(arena, "[%s][greatest(%s, 1)]", numbers.data, index), to),
        .invalid = sql_fill(arena, "$x = 0", index)};
}

/* A cell of text that holds JSON, or the same in single quotes. It must print back as it was. */
static struct scalar text_to_container(struct arena *arena, const char *sql, const struct type *to)
{
    const char *json =
        sql_fill(arena, "if(isValidJSON($x), $x, translate($x, '\\'()', '\"[]'))", sql);
    const char *value =
        arena_printf(arena, "JSONExtract(%s, %s)", json, sql_type_literal(arena, to));
    return (struct scalar){
        .value = value,
        .invalid =
            arena_printf(arena, "toJSONString(%s) != JSONExtractRaw(%s) AND toString(%s) != %s",
                         value, json, value, sql)};
}

/* The distinct values in a JSON text. Of a number or a time only the significant digits count,
 * since the server spells these its own way. */
static const char json_values[] =
    "arrayDistinct(arrayMap(v -> if(match(v, '^-?[0-9][-+0-9.:eE TZ]*$'), "
    "replaceRegexpAll(replaceRegexpAll(v, '[eE].*|[^0-9]', ''), '^0+|0+$', ''), v), "
    "arrayMap(t -> if(startsWith(t, '\"'), JSONExtractString(t), t), "
    "arrayFilter(t -> NOT endsWith(t, ':'), "
    "extractAll($x, '" JSON_STRING_PATTERN "(?:\\\\s*:)?|" JSON_NUMBER_PATTERN "|true|false')))))";

/* Whether a JSON text has a key whose value is null or {}. */
#define HAS_EMPTY_MEMBER \
    "match($x, '^(?:[^\"]|" JSON_STRING_PATTERN ")*:\\\\s*(?:null|[{]\\\\s*[}])')"

/* The server rounds what does not fit the type that it gives a path, so each value is looked for
 * in what would be stored. */
static struct scalar to_json(struct arena *arena, const char *text, const struct type *to)
{
    const char *is_object = arena_printf(arena, "JSONType(%s) = 'Object'", text);
    struct scalar out = {
        .value = sql_cast(arena, arena_printf(arena, "if(%s, %s, '{}')", is_object, text), to),
        .invalid = sql_fill(arena, "NOT ($x)", is_object)};
    if (strstr(to->name, "SKIP "))
        return out;
    const char *given = sql_fill(arena, json_values, text);
    const char *stored =
        sql_fill(arena, json_values, sql_fill(arena, "toJSONString($x)", out.value));
    out.invalid = sql_or(
        arena, out.invalid,
        arena_printf(arena, "length(arrayIntersect(%s, %s)) != length(%s)", given, stored, given));
    return out;
}

static struct scalar to_other(struct arena *arena, const char *sql, const struct type *from,
                              const struct type *to)
{
    const char *text = as_text(arena, sql, from), *type = sql_type_literal(arena, to);
    if (type_is_family(to, "Enum8 Enum16"))
        return to_enum(arena, sql, from, to);
    if (type_is_family(to, "UUID"))
        return (struct scalar){
            .value = sql_fill(arena, "toUUIDOrZero($x)", text),
            .invalid = sql_fill(arena,
                                "NOT match($x, '(?i)^([0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-"
                                "[0-9a-f]{12})$')",
                                text)};
    if (type_is_family(to, "JSON"))
        return to_json(arena, text, to);
    if (type_is_container(from) || type_holds_null(to)) {
        const char *value = sql_cast(arena, sql, to);
        return (struct scalar){
            .value = value,
            .invalid = arena_printf(arena, "ifNull(toString(%s) != toString(%s), 1)", value, sql)};
    }
    const char *parsed = arena_printf(arena, "accurateCastOrNull(%s, %s)", text, type);
    struct scalar out = {.value = sql_fill(arena, "assumeNotNull($x)", parsed),
                         .invalid = sql_fill(arena, "isNull($x)", parsed)};
    static const char unpadded[] = "replaceRegexpOne($x, '[.]0*$|([.][0-9]*[1-9])0+$', '\\\\1')";
    if (!type_is_family(to, "IPv4 IPv6"))
        out.invalid =
            arena_printf(arena, "%s OR %s != %s", out.invalid,
                         sql_fill(arena, unpadded, sql_fill(arena, "toString($x)", out.value)),
                         sql_fill(arena, unpadded, text));
    return out;
}

static struct scalar to_string(struct arena *arena, const char *text, const struct type *to)
{
    if (to->kind == TYPE_STRING)
        return (struct scalar){.value = text};
    return (struct scalar){.value = arena_printf(arena, "toFixedString(substring(%s, 1, %d), %d)",
                                                 text, to->precision, to->precision),
                           .invalid = arena_printf(arena, "length(%s) > %d", text, to->precision)};
}

static bool is_same(struct arena *arena, const struct type *from, const struct type *to)
{
    return from->kind == to->kind && from->naive == to->naive && type_equal(arena, from, to);
}

bool convert_scalar(const struct converter *converter, const char *sql, const struct type *from,
                    const struct type *to, struct scalar *out)
{
    static const struct type text = {.kind = TYPE_STRING};
    struct arena *arena = converter->arena;
    if (from->form && !type_is_string(to)) {
        const struct type *typed = text_form_type(arena, from->form);
        bool direct = !from->form->read; /* The general reader serves, once the form is checked. */
        if (!convert_scalar(converter, direct ? sql : sql_fill(arena, from->form->read, sql),
                            direct ? &text : typed, to, out))
            return convert_scalar(converter, sql, &text, to, out);
        const char *fits = sql_fill(arena, from->form->test, sql);
        out->invalid = sql_or(arena, sql_fill(arena, "NOT ($x)", fits), out->invalid);
        out->below = sql_and(arena, fits, out->below);
        out->above = sql_and(arena, fits, out->above);
        return true;
    }
    bool reads_as_text = from->kind == TYPE_OTHER || from->kind == TYPE_FIXED_STRING;
    bool is_limited = converter->lacks_far_times && type_holds_far_times(from);
    if (is_same(arena, from, to) && !is_limited)
        *out = converter->year_check == YEARS_ALWAYS && type_holds_far_times(from)
                   ? keep_time(converter, sql, to)
                   : (struct scalar){.value = sql};
    else if (to->kind == TYPE_STRING && from->kind == TYPE_DAY_NUMBER && converter->lacks_far_times)
        *out = to_string(arena, far_day_print(arena, sql), to);
    else if (type_is_string(to))
        *out = to_string(arena, as_text(arena, sql, from), to);
    else if (to->kind == TYPE_OTHER)
        *out = to_other(arena, sql, from, to);
    else if (reads_as_text)
        return convert_scalar(converter, sql_fill(arena, "toString($x)", sql), &text, to, out);
    else if (type_is_container(to) && from->kind == TYPE_STRING)
        *out = text_to_container(arena, sql, to);
    else if (type_is_number(to) && (type_is_number(from) || from->kind == TYPE_STRING))
        *out = convert_to_number(arena, sql, from, to);
    else if (type_is_temporal(to) && (type_is_temporal(from) || from->kind == TYPE_STRING ||
                                      (type_is_number(from) && to->kind == TYPE_TIME)))
        *out = convert_to_temporal(converter, sql, from, to);
    else
        return false;
    if (!type_is_temporal(to))
        out->invalid = sql_or(arena, out->invalid, prints_wrongly(converter, sql, from));
    if (converter->counts_dropped && type_is_family(to, "JSON") && !is_same(arena, from, to))
        out->dropped = sql_fill(arena, HAS_EMPTY_MEMBER, as_text(arena, sql, from));
    if (converter->refuses_codes && from->kind == TYPE_STRING && type_is_number(to))
        out->invalid =
            sql_or(arena, out->invalid, sql_fill(arena, "match($x, '" CODE_PATTERN "')", sql));
    return true;
}
