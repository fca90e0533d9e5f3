/* Converts NULLs and containers, and applies the options. convert_plain.c converts the leaves. */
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
    converter->plans_slowly = !features.has[FEATURE_LINEAR_PLANNING];
    converter->lacks_far_times = !features.has[FEATURE_FAR_TIMES];
    converter->far_times = converter->out_of_range;
}

enum range_policy range_policy_for(const struct converter *converter, const struct type *to)
{
    bool is_apart = converter->lacks_far_times || converter->year_check == YEARS_NEVER;
    return is_apart && type_holds_far_times(to) ? converter->far_times : converter->out_of_range;
}

/* Brackets around a would nest a chain as deep as it is long, and the server limits depth. */
const char *sql_or(struct arena *arena, const char *a, const char *b)
{
    return a && b ? arena_printf(arena, "%s OR (%s)", a, b) : a ? a : b;
}

const char *sql_and(struct arena *arena, const char *a, const char *b)
{
    return a && b ? arena_printf(arena, "(%s) AND (%s)", a, b) : NULL;
}

static const char *default_of(struct arena *arena, const struct type *type)
{
    return arena_printf(arena, "defaultValueOfTypeName(%s)", sql_type_literal(arena, type));
}

static enum status refuse(struct arena *arena, const char *path, const struct type *from,
                          const struct type *to, struct error *err)
{
    return error_set(err, CH_TYPE_MISMATCH,
                     "Column %s is %s in the source, which cannot be stored as %s without a guess. "
                     "Say how in COLUMNS",
                     path, type_print(arena, type_plain(arena, from)), type_print(arena, to));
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
    out->flaws[FLAW_DROPPED] = scalar->dropped;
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
    out->value =
        sql_cast(arena, arena_printf(arena, "tuple(%s)", values.data), type_plain(arena, to));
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

/* The usual path for text. The form's expression passes NULL through by itself, so no if() is put
 * around it: the server would evaluate it twice. */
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
