/* NULLs, containers and the choice of a scalar conversion. */
#include "rewriter/types/convert_scalar.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/expression.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/types/far_times.h"
#include "rewriter/types/text_forms.h"

struct converter converter_of(struct arena *arena, struct options options, const char *server_zone)
{
    return (struct converter){.arena = arena,
                              .out_of_range =
                                  options_is(options, "out_of_range", "clamp")  ? RANGE_CLAMP
                                  : options_is(options, "out_of_range", "null") ? RANGE_NULL
                                                                                : RANGE_ERROR,
                              .nulls_become_defaults = options_is(options, "nulls", "default"),
                              .timezone = options_text(options, "timezone", NULL),
                              .server_zone = server_zone};
}

void converter_fit(struct converter *converter, struct features features)
{
    converter->lacks_far_times = !features.has[FEATURE_FAR_TIMES];
    converter->far_times = converter->out_of_range;
}

enum range_policy range_policy_for(const struct converter *converter, const struct type *to)
{
    return converter->lacks_far_times && type_holds_far_times(to) ? converter->far_times
                                                                  : converter->out_of_range;
}

const char *sql_or(struct arena *arena, const char *a, const char *b)
{
    return a && b ? arena_printf(arena, "(%s) OR (%s)", a, b) : a ? a : b;
}

const char *sql_and(struct arena *arena, const char *a, const char *b)
{
    return a && b ? arena_printf(arena, "(%s) AND (%s)", a, b) : NULL;
}

static const char *type_literal(struct arena *arena, const struct type *type)
{
    return sql_string(arena, type_print(arena, type));
}

static const char *cast(struct arena *arena, const char *sql, const struct type *type)
{
    return arena_printf(arena, "CAST(%s, %s)", sql, type_literal(arena, type));
}

static const char *default_of(struct arena *arena, const struct type *type)
{
    return arena_printf(arena, "defaultValueOfTypeName(%s)", type_literal(arena, type));
}

static enum status refuse(struct arena *arena, const char *path, const struct type *from,
                          const struct type *to, struct error *err)
{
    return error_set(err, CH_TYPE_MISMATCH,
                     "Column %s is %s in the source, which cannot be stored as %s without a guess. "
                     "Say how in COLUMNS",
                     path, type_print(arena, type_plain(arena, from)), type_print(arena, to));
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
    if (!converter->lacks_far_times || type->kind != TYPE_TIME || type->bits == 32)
        return sql;
    const char *seconds = arena_printf(arena, "intDiv(reinterpret(assumeNotNull(%s), 'Int64'), %s)",
                                       sql, digits_shift(arena, "1", type->scale));
    return arena_printf(arena,
                        "if(isNull(%1$s) OR %2$s BETWEEN " FIRST_NEAR_SECOND " AND " END_NEAR_SECOND
                        " - 1, toString(%1$s), %3$s)",
                        sql, seconds, far_time_print(arena, seconds));
}

/* The server would print a far time as a near one. */
static const char *prints_wrongly(const struct converter *converter, const char *sql,
                                  const struct type *from)
{
    struct converter strict = *converter;
    struct conversion kept;
    struct error ignored;
    strict.far_times = RANGE_ERROR;
    bool is_at_risk = converter->lacks_far_times && type_holds_far_times(from);
    return is_at_risk && convert(&strict, "", sql, from, from, &kept, &ignored) == ST_OK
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
        .value = cast(arena, arena_printf(arena, "[%s][greatest(%s, 1)]", numbers.data, index), to),
        .invalid = sql_fill(arena, "$x = 0", index)};
}

/* A cell of text that holds JSON, or the same in single quotes. It must print back as it was. */
static struct scalar text_to_container(struct arena *arena, const char *sql, const struct type *to)
{
    const char *json =
        sql_fill(arena, "if(isValidJSON($x), $x, translate($x, '\\'()', '\"[]'))", sql);
    const char *value = arena_printf(arena, "JSONExtract(%s, %s)", json, type_literal(arena, to));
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

/* The server rounds what does not fit the type that it gives a path, so each value is looked for
 * in what would be stored. */
static struct scalar to_json(struct arena *arena, const char *text, const struct type *to)
{
    const char *is_object = arena_printf(arena, "JSONType(%s) = 'Object'", text);
    struct scalar out = {
        .value = cast(arena, arena_printf(arena, "if(%s, %s, '{}')", is_object, text), to),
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
    const char *text = as_text(arena, sql, from), *type = type_literal(arena, to);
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
        const char *value = cast(arena, sql, to);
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

/* Both types are plain. False if there is no such conversion. */
static bool convert_scalar(const struct converter *converter, const char *sql,
                           const struct type *from, const struct type *to, struct scalar *out)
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
        *out = (struct scalar){.value = sql};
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
    if (converter->refuses_codes && from->kind == TYPE_STRING && type_is_number(to))
        out->invalid =
            sql_or(arena, out->invalid, sql_fill(arena, "match($x, '" CODE_PATTERN "')", sql));
    return true;
}

static void add_flaw(struct arena *arena, struct conversion *out, enum flaw flaw,
                     const char *condition)
{
    out->flaws[flaw] = sql_or(arena, out->flaws[flaw], condition);
}

/* Makes out->value NULL, or what stands for NULL in that type, where the condition holds. */
static void store_null(const struct converter *converter, const char *condition,
                       const struct type *to, struct conversion *out)
{
    struct arena *arena = converter->arena;
    bool is_natural = type_holds_null(to) || type_is_container(to) || type_is_family(to, "JSON");
    if (!is_natural)
        add_flaw(arena, out, converter->nulls_become_defaults ? FLAW_DEFAULTED : FLAW_NULL,
                 condition);
    if (is_natural || converter->nulls_become_defaults)
        out->value = arena_printf(
            arena, "if(%s, %s, %s)", condition,
            type_holds_null(to) ? "NULL" : default_of(arena, type_plain(arena, to)), out->value);
}

static void apply_range_policy(const struct converter *converter, const struct scalar *scalar,
                               const struct type *to, struct conversion *out)
{
    struct arena *arena = converter->arena;
    enum range_policy policy = range_policy_for(converter, to);
    const char *outside = sql_or(arena, scalar->below, scalar->above);
    const char *inside =
        scalar->exclusive || policy == RANGE_ERROR ? NULL : sql_fill(arena, "NOT ($x)", outside);
    *out = (struct conversion){.value = scalar->value};
    out->flaws[FLAW_INVALID] = inside ? sql_and(arena, inside, scalar->invalid) : scalar->invalid;
    out->flaws[FLAW_ROUNDED] = inside ? sql_and(arena, inside, scalar->rounded) : scalar->rounded;
    if (!outside)
        return;
    if (policy == RANGE_CLAMP) {
        out->flaws[FLAW_CLAMPED] = outside;
        out->value = arena_printf(arena, "multiIf(%s, %s, %s, %s, %s)",
                                  scalar->below ? scalar->below : "0", scalar->lowest,
                                  scalar->above ? scalar->above : "0", scalar->highest, out->value);
    } else if (policy == RANGE_NULL && (to->nullable || converter->nulls_become_defaults)) {
        out->flaws[FLAW_NULLED] = outside;
        store_null(converter, outside, to, out);
    } else {
        out->flaws[FLAW_OUT_OF_RANGE] = outside;
    }
}

static enum status convert_elements(struct converter *converter, const char *path, const char *sql,
                                    const struct type *from, const struct type *to,
                                    struct conversion *out, struct error *err)
{
    struct arena *arena = converter->arena;
    const char *element = arena_printf(arena, "e%d", ++converter->depth);
    TRY(convert(converter, path, element, from, to, out, err));
    converter->depth--;
    out->value = string_equal(out->value, element)
                     ? sql
                     : arena_printf(arena, "arrayMap(%s -> %s, %s)", element, out->value, sql);
    for (size_t i = 0; i < FLAW_KINDS; i++)
        if (out->flaws[i])
            out->flaws[i] =
                arena_printf(arena, "arrayExists(%s -> %s, %s)", element, out->flaws[i], sql);
    return ST_OK;
}

static void merge_flaws(struct arena *arena, struct conversion *out, const struct conversion *part)
{
    for (enum flaw flaw = 0; flaw < FLAW_KINDS; flaw++)
        add_flaw(arena, out, flaw, part->flaws[flaw]);
}

static enum status convert_map(struct converter *converter, const char *path, const char *sql,
                               const struct type *from, const struct type *to,
                               struct conversion *out, struct error *err)
{
    struct arena *arena = converter->arena;
    struct conversion values;
    TRY(convert_elements(converter, path, sql_fill(arena, "mapKeys($x)", sql),
                         from->fields.items[0].type, to->fields.items[0].type, out, err));
    TRY(convert_elements(converter, path, sql_fill(arena, "mapValues($x)", sql),
                         from->fields.items[1].type, to->fields.items[1].type, &values, err));
    out->value = arena_printf(arena, "mapFromArrays(%s, %s)", out->value, values.value);
    merge_flaws(arena, out, &values);
    return ST_OK;
}

static enum status convert_tuple(struct converter *converter, const char *path, const char *sql,
                                 const struct type *from, const struct type *to,
                                 struct conversion *out, struct error *err)
{
    static const struct type absent = {.kind = TYPE_NOTHING, .nullable = true};
    struct arena *arena = converter->arena;
    struct fields sources = from->fields, targets = to->fields;
    bool by_name = from->kind == TYPE_NOTHING || (sources.items[0].name && targets.items[0].name);
    if (!by_name && sources.count != targets.count)
        return refuse(arena, path, from, to, err);
    struct text values = text_new(arena);
    *out = (struct conversion){0};
    for (size_t i = 0; i < targets.count; i++) {
        const char *name = targets.items[i].name;
        const struct field *source =
            by_name ? fields_counterpart(targets, name, sources) : &sources.items[i];
        struct conversion part;
        TRY(convert(
            converter, name ? arena_printf(arena, "%s.%s", path, name) : path,
            source ? arena_printf(arena, "tupleElement(%s, %td)", sql, source - sources.items + 1)
                   : "NULL",
            source ? source->type : &absent, targets.items[i].type, &part, err));
        text_item(&values, ", ", "%s", part.value);
        merge_flaws(arena, out, &part);
    }
    EACH (source, sources)
        if (by_name && !fields_counterpart(sources, source->name, targets))
            PUSH(arena, converter->skipped, arena_printf(arena, "%s.%s", path, source->name));
    out->value = cast(arena, arena_printf(arena, "tuple(%s)", values.data), type_plain(arena, to));
    return ST_OK;
}

/* from is plain, and sql is never NULL. */
static enum status convert_present(struct converter *converter, const char *path, const char *sql,
                                   const struct type *from, const struct type *to,
                                   struct conversion *out, struct error *err)
{
    struct arena *arena = converter->arena;
    if (from->kind == TYPE_ARRAY && to->kind == TYPE_ARRAY)
        return convert_elements(converter, path, sql, from->fields.items[0].type,
                                to->fields.items[0].type, out, err);
    if (from->kind == TYPE_MAP && to->kind == TYPE_MAP)
        return convert_map(converter, path, sql, from, to, out, err);
    if (from->kind == TYPE_TUPLE && to->kind == TYPE_TUPLE)
        return convert_tuple(converter, path, sql, from, to, out, err);
    struct scalar scalar;
    if (!convert_scalar(converter, sql, from, type_plain(arena, to), &scalar))
        return refuse(arena, path, from, to, err);
    apply_range_policy(converter, &scalar, to, out);
    return ST_OK;
}

static enum status convert_nothing(struct converter *converter, const char *path, const char *sql,
                                   const struct type *from, const struct type *to,
                                   struct conversion *out, struct error *err)
{
    struct arena *arena = converter->arena;
    if (to->kind == TYPE_TUPLE && !to->nullable) {
        TRY(convert_tuple(converter, path, sql, &(struct type){.kind = TYPE_NOTHING}, to, out,
                          err));
    } else {
        struct conversion flawed = {.value = ""};
        store_null(converter, "1", to, &flawed);
        *out = flawed;
        out->value = default_of(arena, to);
    }
    if (from->form)
        add_flaw(arena, out, FLAW_INVALID, sql_fill(arena, "isNotNull($x)", sql));
    return ST_OK;
}

/* Most text takes this way. The reading passes NULLs on by itself: inside an if, the server would
 * work it out again for the test. */
static bool convert_by_form(struct converter *converter, const char *path, const char *sql,
                            const struct type *from, const struct type *to, struct conversion *out)
{
    struct arena *arena = converter->arena;
    struct error ignored;
    if (!from->form || !from->form->read || !from->nullable || type_is_string(to))
        return false;
    const struct type *read = type_nullable(arena, text_form_type(arena, from->form));
    const char *value = sql_fill(arena, from->form->read, sql);
    if (!converter->timezone && type_equal(arena, read, to))
        *out = (struct conversion){.value = value};
    else if (convert(converter, path, value, read, to, out, &ignored) != ST_OK)
        return false;
    add_flaw(arena, out, FLAW_INVALID,
             sql_fill(arena,
                      arena_printf(arena, "isNotNull($x) AND NOT ifNull(%s, 0)", from->form->test),
                      sql));
    return true;
}

enum status convert(struct converter *converter, const char *path, const char *sql,
                    const struct type *from, const struct type *to, struct conversion *out,
                    struct error *err)
{
    struct arena *arena = converter->arena;
    if (from->kind == TYPE_NOTHING || (from->form == text_form_of_nothing() && !type_is_string(to)))
        return convert_nothing(converter, path, sql, from, to, out, err);
    if (convert_by_form(converter, path, sql, from, to, out))
        return ST_OK;
    if (!type_holds_null(from))
        return convert_present(converter, path, sql, type_plain(arena, from), to, out, err);

    const char *present = from->nullable ? sql_fill(arena, "assumeNotNull($x)", sql) : sql;
    TRY(convert_present(converter, path, present, type_plain(arena, from), to, out, err));
    for (size_t i = 0; i < FLAW_KINDS; i++)
        out->flaws[i] = sql_and(arena, sql_fill(arena, "isNotNull($x)", sql), out->flaws[i]);
    if (type_holds_null(to) && string_equal(out->value, present))
        out->value = sql;
    else
        store_null(converter, sql_fill(arena, "isNull($x)", sql), to, out);
    return ST_OK;
}
