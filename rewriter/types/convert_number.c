#include "rewriter/types/convert_scalar.h"

#include "base/text.h"
#include "rewriter/types/text_forms.h"

#include <float.h>
#include <math.h>

#define LARGEST_EXACT_POWER_OF_TEN 22

const char *digits_shift(struct arena *arena, const char *digits, int places)
{
    int size = (int)strlen(digits) + places;
    if (size <= (*digits == '-') || string_equal(digits, "0"))
        return "0";
    if (places <= 0)
        return arena_copy(arena, digits, (size_t)size);
    return arena_printf(arena, "%s%0*d", digits, places, 0);
}

/* Both have the same sign, or are zero. */
static bool is_nearer_zero(const char *a, const char *b)
{
    if (string_equal(a, "0") || string_equal(b, "0"))
        return !string_equal(b, "0");
    return strlen(a) != strlen(b) ? strlen(a) < strlen(b) : strcmp(a, b) < 0;
}

/* A power of two is exact as a double, and never ends in 0. */
static const char *power_of_two_less_one(struct arena *arena, int exponent)
{
    char *digits = arena_printf(arena, "%.0f", ldexp(1, exponent));
    digits[strlen(digits) - 1]--;
    return digits;
}

struct grid number_grid(struct arena *arena, const struct type *type)
{
    if (type->kind == TYPE_BOOL)
        return (struct grid){"UInt8", 0, "0", "1"};
    if (type->kind == TYPE_INTEGER)
        return (struct grid){
            type_print(arena, type_plain(arena, type)), 0,
            type->is_signed ? arena_printf(arena, "-%.0f", ldexp(1, type->bits - 1)) : "0",
            power_of_two_less_one(arena, type->bits - type->is_signed)};
    int digits = type->precision;
    char *min = memset(arena_alloc(arena, (size_t)digits + 2), '9', (size_t)digits + 1);
    min[0] = '-';
    const char *integer = digits <= 9    ? "Int32"
                          : digits <= 18 ? "Int64"
                          : digits <= 38 ? "Int128"
                                         : "Int256";
    return (struct grid){integer, type->scale, min, min + 1};
}

static const char *literal(struct arena *arena, const char *digits, struct grid grid)
{
    return arena_printf(arena, "CAST('%s', '%s')", digits, grid.integer_type);
}

struct scalar grid_rescale(struct arena *arena, const char *ticks, struct grid from, struct grid to)
{
    int finer = from.scale - to.scale;
    const char *min = digits_shift(arena, to.min, finer), *max = digits_shift(arena, to.max, finer);
    struct scalar out = {.lowest = literal(arena, to.min, to),
                         .highest = literal(arena, to.max, to)};
    if (is_nearer_zero(min, from.min))
        out.below = arena_printf(arena, "%s < %s", ticks, literal(arena, min, from));
    if (is_nearer_zero(max, from.max))
        out.above = arena_printf(arena, "%s > %s", ticks, literal(arena, max, from));
    if (finer > 0) {
        const char *unit = literal(arena, digits_shift(arena, "1", finer), from);
        out.invalid = arena_printf(arena, "%s %% %s != 0", ticks, unit);
        ticks = arena_printf(arena, "intDiv(%s, %s)", ticks, unit);
    } else if (finer < 0) {
        ticks = arena_printf(arena, "CAST(%s, '%s') * %s", ticks, to.integer_type,
                             literal(arena, digits_shift(arena, "1", -finer), to));
    }
    out.value = arena_printf(arena, "CAST(%s, '%s')", ticks, to.integer_type);
    return out;
}

struct scalar scalar_wrap(struct arena *arena, struct scalar scalar, const char *template)
{
    scalar.value = sql_fill(arena, template, scalar.value);
    scalar.lowest = sql_fill(arena, template, scalar.lowest);
    scalar.highest = sql_fill(arena, template, scalar.highest);
    return scalar;
}

#define NUMBER_PATTERN "'^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,4})?$'"

/* The slow path, READ_DIGITS, yields a tuple of the value and one of these outcomes. */
#define EXACT "0"
#define NO_NUMBER "1"
#define BELOW "2"
#define ABOVE "3"
#define INEXACT "4"

/* clang-format off */
/* Works on the digits of the text v, so it is exact at any width. It rounds to nearest. */
#define READ_DIGITS \
    LET("text", "trim(v)", \
    LET("mantissa", "extract(text, '^[+-]?([0-9.]*)')", \
    LET("digits", "trimLeft(replaceAll(mantissa, '.', ''), '0')", \
    LET("width", "if(empty(digits), 0, length(digits) - length(extract(mantissa, '[.]([0-9]*)')) + " \
                 "toInt32OrZero(extract(text, '[eE]([+-]?[0-9]+)')) + {scale:sql})", \
    LET("whole", "rightPad(digits, toUInt8(least(greatest(width, 0), 80)), '0')", \
    LET("inexact", "length(trimRight(digits, '0')) > width", \
    LET("negative", "startsWith(text, '-') AND notEmpty(digits)", \
        "(CAST(accurateCastOrDefault(concat(if(negative, '-0', '0'), whole), {type:string}) + " \
        "CAST(if(width >= 0 AND substring(digits, width + 1, 1) >= '5', 1 - 2 * negative, 0), {type:string}), {type:string}), " \
        "multiIf(NOT match(text, " NUMBER_PATTERN "), " NO_NUMBER ", " \
        "negative AND (length(whole), whole, inexact) > (length({min:string}), {min:string}, 0), " BELOW ", " \
        "NOT negative AND (length(whole), whole, inexact) > (length({max:string}), {max:string}, 0), " ABOVE ", " \
        "inexact AND NOT ({is_noise:sql}), " INEXACT ", " EXACT "))")))))))
/* clang-format on */

/* For READ_DIGITS: whether the digits that do not fit are gone once the float is rounded to those
 * that its type is sure of, as in 0.30000000000000004 and 0.7999999999999999. */
static const char *is_noise_sql(struct arena *arena, int sure_digits)
{
    const char *template =
        arena_printf(arena,
                     "width >= 0 AND (substring(digits, $x + 1) < substring('%s5', $x + 1) OR "
                     "substring(digits, $x + 1) >= substring('%.*s5', $x + 1))",
                     arena_printf(arena, "%0*d", sure_digits, 0), sure_digits, "999999999999999");
    return sql_fill(arena, template,
                    arena_printf(arena, "least(greatest(width, 0), %d)", sure_digits - 1));
}

/* texts is an array with one text, or none for a row that needs no reading. sure_digits is 0 unless
 * they spell floats whose noise may be dropped. */
static struct scalar read_digits(struct arena *arena, const char *texts, struct grid to,
                                 int sure_digits)
{
    const char *tuple = SQL_FILL(arena, "(arrayMap(v -> " READ_DIGITS ", {texts:sql})[1])", "texts",
                                 texts, "type", to.integer_type, "min", to.min + 1, "max", to.max,
                                 "scale", string_of_integer(arena, to.scale), "is_noise",
                                 sure_digits ? is_noise_sql(arena, sure_digits) : "0");
    return (struct scalar){
        .value = sql_fill(arena, "$x.1", tuple),
        .invalid = sql_fill(
            arena, sure_digits ? "$x.2 = " NO_NUMBER : "$x.2 IN (" NO_NUMBER ", " INEXACT ")",
            tuple),
        .below = sql_fill(arena, "$x.2 = " BELOW, tuple),
        .above = sql_fill(arena, "$x.2 = " ABOVE, tuple),
        .lowest = literal(arena, to.min, to),
        .highest = literal(arena, to.max, to),
        .rounded = sure_digits ? sql_fill(arena, "$x.2 = " INEXACT, tuple) : NULL,
        .exclusive = true};
}

/* A double means its shortest spelling. If scaling up, rounding and scaling down gives the double
 * back, and 15 digits suffice, the rounded number is that spelling; only other rows are printed. */
static struct scalar float_to_grid(struct arena *arena, const char *sql, const struct type *from,
                                   struct grid to, bool drops_noise)
{
    int sure_digits = !drops_noise ? 0 : from->bits == 64 ? DBL_DIG : FLT_DIG + 1;
    static const char spell[] = "arrayMap(f -> replaceOne(toString(f), 'inf', '1e999'), $x)";
    if (from->bits != 64 || to.scale > LARGEST_EXACT_POWER_OF_TEN)
        return read_digits(arena, sql_fill(arena, spell, sql_fill(arena, "[$x]", sql)), to,
                           sure_digits);
    const char *ticks = arena_printf(arena, "round(%s * 1e%d)", sql, to.scale);
    const char *is_quick = arena_printf(
        arena, "(%s / 1e%d = %s AND %s BETWEEN %s AND %s)", ticks, to.scale, sql, ticks,
        is_nearer_zero(to.min, "-999999999999999") ? to.min : "-999999999999999",
        is_nearer_zero(to.max, "999999999999999") ? to.max : "999999999999999");
    const char *if_slow = arena_printf(arena, "arrayResize([%s], NOT %s)", sql, is_quick);
    struct scalar out = read_digits(arena, sql_fill(arena, spell, if_slow), to, sure_digits);
    /* One of the two terms is zero. */
    out.value = arena_printf(arena, "CAST(CAST(toInt64(if(%s, %s, 0)), '%s') + %s, '%s')", is_quick,
                             ticks, to.integer_type, out.value, to.integer_type);
    return out;
}

static struct scalar to_grid(struct arena *arena, const char *sql, const struct type *from,
                             const struct type *to)
{
    struct grid grid = number_grid(arena, to);
    if (from->kind == TYPE_FLOAT)
        return float_to_grid(arena, sql, from, grid, to->kind == TYPE_DECIMAL && !from->from_text);
    if (from->kind == TYPE_STRING && to->kind == TYPE_BOOL)
        sql = sql_fill(arena,
                       "transform(lower(trim($x)), ['true', 't', 'yes', 'y', 'on', 'false', 'f', "
                       "'no', 'n', 'off'], ['1', '1', '1', '1', '1', '0', '0', '0', '0', '0'], $x)",
                       sql);
    if (from->kind == TYPE_STRING)
        return read_digits(arena, sql_fill(arena, "[$x]", sql), grid, 0);
    struct grid source = number_grid(arena, from);
    if (from->kind != TYPE_INTEGER)
        sql = arena_printf(arena, "reinterpret(%s, '%s')", sql, source.integer_type);
    return grid_rescale(arena, sql, source, grid);
}

/* A whole number must come back digit for digit. A fraction takes the nearest double if it has no
 * more digits than programs print for one: 17, or 19 with an exponent. */
static struct scalar text_to_float64(struct arena *arena, const char *sql)
{
    /* clang-format off */
    static const char template[] =
        LET("text", "trim($x)",
        LET("number", "toFloat64OrZero(text)",
        LET("given", SIGNIFICANT_DIGITS("text"),
            "(number, multiIf(NOT match(text, " NUMBER_PATTERN "), "
            "if(match(text, '(?i)^[+-]?(nan|inf|infinity)$'), " EXACT ", " NO_NUMBER "), "
            "isInfinite(number), if(number < 0, " BELOW ", " ABOVE "), "
            "given != " SIGNIFICANT_DIGITS("toString(number)") " AND (abs(number) < 1e-300 OR "
            "match(text, '^[+-]?[0-9]+[.]?0*$') OR "
            "length(given) > if(positionCaseInsensitive(text, 'e') > 0, 19, 17)), " NO_NUMBER ", " EXACT "))")));
    /* clang-format on */
    const char *tuple = sql_fill(arena, template, sql);
    return (struct scalar){.value = sql_fill(arena, "$x.1", tuple),
                           .invalid = sql_fill(arena, "$x.2 = " NO_NUMBER, tuple),
                           .below = sql_fill(arena, "$x.2 = " BELOW, tuple),
                           .above = sql_fill(arena, "$x.2 = " ABOVE, tuple),
                           .exclusive = true,
                           .lowest = arena_printf(arena, "%.17g", -DBL_MAX),
                           .highest = arena_printf(arena, "%.17g", DBL_MAX)};
}

/* 0.1 is a Float32 although the bits differ, because it reads back as 0.1. */
static struct scalar narrow_float(struct arena *arena, struct scalar wide)
{
    const char *limit = arena_printf(arena, "%.17g", (double)FLT_MAX);
    const char *status = sql_fill(
        arena,
        LET("f", "$x",
            "multiIf(isFinite(f) AND isInfinite(toFloat32(f)), if(f < 0, " BELOW ", " ABOVE "), "
            "toFloat32(f) != f AND NOT isNaN(f) AND toFloat64OrZero(toString(toFloat32(f))) != "
            "f, " NO_NUMBER ", " EXACT ")"),
        wide.value);
    return (struct scalar){
        .value = sql_fill(arena, "toFloat32($x)", wide.value),
        .invalid = sql_or(arena, wide.invalid, sql_fill(arena, "$x = " NO_NUMBER, status)),
        .below = sql_or(arena, wide.below, sql_fill(arena, "$x = " BELOW, status)),
        .above = sql_or(arena, wide.above, sql_fill(arena, "$x = " ABOVE, status)),
        .exclusive = true,
        .lowest = arena_printf(arena, "toFloat32(-%s)", limit),
        .highest = arena_printf(arena, "toFloat32(%s)", limit)};
}

static struct scalar to_float(struct arena *arena, const char *sql, const struct type *from,
                              const struct type *to)
{
    if (from->kind == TYPE_STRING || from->kind == TYPE_DECIMAL || from->bits > 64) {
        struct scalar wide = text_to_float64(arena, sql_fill(arena, "toString($x)", sql));
        return to->bits == 64 ? wide : narrow_float(arena, wide);
    }
    if (from->kind == TYPE_FLOAT && to->bits < from->bits)
        return narrow_float(arena, (struct scalar){.value = sql});
    struct scalar out = {.value = arena_printf(arena, "toFloat%d(%s)", to->bits, sql)};
    if (from->kind == TYPE_INTEGER && from->bits >= to->bits)
        out.invalid = arena_printf(arena, "%s != %s", out.value, sql);
    return out;
}

struct scalar convert_to_number(struct arena *arena, const char *sql, const struct type *from,
                                const struct type *to)
{
    if (to->kind == TYPE_FLOAT)
        return to_float(arena, sql, from, to);
    const char *template = to->kind == TYPE_BOOL ? "CAST($x, 'Bool')" : "$x";
    if (to->kind == TYPE_DECIMAL)
        template = arena_printf(arena, "reinterpret($x, '%s')", type_print(arena, to));
    return scalar_wrap(arena, to_grid(arena, sql, from, to), template);
}
