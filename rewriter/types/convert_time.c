#include "rewriter/types/convert_scalar.h"

#include "base/text.h"
#include "parser/quote.h"
#include "rewriter/types/far_times.h"
#include "rewriter/types/text_forms.h"

#define INT64_LOW "-9223372036854775808"
#define INT64_HIGH "9223372036854775807"
#define WIDE_LOW "-99999999999999999999999999999999999999"

/* Ticks since 1970. */
struct moment {
    const char *ticks;
    struct grid grid;
    bool is_wall; /* They are a clock's reading, and not yet a point in time. */
    const char *invalid;
    const char *tuple; /* For text, where it differs by row: (ticks, is_wall, invalid). */
};

static bool is_utc(const char *zone)
{
    return string_in(zone, "UTC Etc/UTC GMT Etc/GMT UCT Universal Zulu");
}

/* With a margin, it holds the years 1 to 9999 of any zone. */
static struct grid time_grid(struct arena *arena, const struct type *type, bool with_margin)
{
    if (type->bits == 32)
        return (struct grid){"UInt32", 0, "0", "4294967295"};
    const char *min = digits_shift(arena, with_margin ? "-62135654400" : FIRST_SECOND, type->scale);
    const char *max = arena_printf(arena, "%s%.*s", with_margin ? "253402358399" : "253402300799",
                                   type->scale, "999999999");
    return (struct grid){"Int64", type->scale, type->scale > 8 ? INT64_LOW : min,
                         type->scale > 7 ? INT64_HIGH : max};
}

static struct grid day_grid(const struct type *type)
{
    if (type->kind == TYPE_DAY_NUMBER)
        return (struct grid){"Int32", 0, "-2147483648", "2147483647"};
    return type->bits == 16 ? (struct grid){"UInt16", 0, "0", "65535"}
                            : (struct grid){"Int32", 0, "-25567", "120529"};
}

static struct grid wide_grid(int scale)
{
    return (struct grid){"Int128", scale, WIDE_LOW, &WIDE_LOW[1]};
}

static const char *ticks_of(struct arena *arena, const char *sql, struct grid grid)
{
    bool is_date32 = string_equal(grid.integer_type, "Int32");
    return arena_printf(arena, is_date32 ? "CAST(%s, '%s')" : "reinterpret(%s, '%s')", sql,
                        grid.integer_type);
}

/* The server's parsers roll 30 February into March, so the reading must print back as it was. */
static struct moment read_text(const struct converter *converter, const char *sql)
{
    struct arena *arena = converter->arena;
    const char *near = converter->lacks_far_times ? NEAR_TEXT("wall") : "wall";
    const char *cycles = converter->lacks_far_times ? " + " SECONDS_BEYOND_NEAR("wall") : "";
    /* clang-format off */
    const char *template = arena_printf(
        arena,
        LET("text", "replaceRegexpOne(trim($x), '^([0-9]{4})([0-9]{2})([0-9]{2})$', '\\\\1-\\\\2-\\\\3')",
        LET("wall", "concat(replaceAll(substring(text, 1, 10), '/', '-'), ' ', "
                    "multiIf(length(text) <= 10, '00:00:00', substring(text, 17, 1) = ':', "
                    "substring(text, 12, 8), concat(substring(text, 12, 5), ':00')))",
        LET("seconds", SECONDS_OF("%s", "'UTC'"),
        LET("zone", "replaceOne(extract(substring(text, 17), '([+-].*|[Zz]|UTC|GMT)$'), ':', '')",
            "((toInt128(seconds)%s - if(startsWith(zone, '-'), -60, 60) * "
            "(60 * toInt32OrZero(substring(zone, 2, 2)) + toInt32OrZero(substring(zone, 4, 2)))) * 1000000000 + "
            "toInt32OrZero(rightPad(extract(substring(text, 20), '^[.,]([0-9]+)'), 9, '0')), "
            "empty(zone), "
            "toString(" TIME_OF("seconds") ") != %s OR NOT match(text, '" ISO_TIME_PATTERN("9") "'))")))),
        cycles, near, near);
    /* clang-format on */
    const char *tuple = sql_fill(arena, template, sql);
    return (struct moment){sql_fill(arena, "$x.1", tuple), wide_grid(9), true,
                           sql_fill(arena, "$x.3", tuple), tuple};
}

static struct moment read_moment(const struct converter *converter, const char *sql,
                                 const struct type *from)
{
    struct arena *arena = converter->arena;
    if (from->kind == TYPE_STRING)
        return read_text(converter, sql);
    if (from->kind == TYPE_INTEGER) /* 20200101 is a day to most, and hardly a second in 1970. */
        return (struct moment){.ticks = sql,
                               .grid = number_grid(arena, from),
                               .invalid = sql_fill(arena, "$x BETWEEN 19000101 AND 20991231", sql)};
    if (type_is_number(from)) {
        struct scalar seconds =
            convert_to_number(arena, sql, from, type_parse(arena, "Decimal(38, 9)"));
        return (struct moment){.ticks = ticks_of(arena, seconds.value, wide_grid(9)),
                               .grid = wide_grid(9),
                               .invalid =
                                   sql_or(arena, sql_or(arena, seconds.invalid, seconds.rounded),
                                          sql_or(arena, seconds.below, seconds.above))};
    }
    /* A file may hold any Int64, whatever the server can print. */
    struct grid grid = {"Int64", from->scale, INT64_LOW, INT64_HIGH};
    if (from->kind != TYPE_TIME)
        return (struct moment){.ticks = arena_printf(arena, "(toInt64(%s) * 86400)",
                                                     ticks_of(arena, sql, day_grid(from))),
                               .grid = grid,
                               .is_wall = true};
    if (from->bits == 32)
        grid = time_grid(arena, from, false);
    return (struct moment){
        .ticks = ticks_of(arena, sql, grid), .grid = grid, .is_wall = from->naive};
}

/* Prints the moment in one zone and reads it in another, on the rows where it is, or is not, a
 * wall-clock reading. One that the second zone's clocks skipped does not print back, and is
 * invalid. */
static struct moment reread(const struct converter *converter, struct moment moment, bool if_wall,
                            const char *printed_in, const char *read_in)
{
    struct arena *arena = converter->arena;
    const char *unit = digits_shift(arena, "1", moment.grid.scale);
    const char *first = converter->lacks_far_times ? FIRST_NEAR_SECOND : FIRST_SECOND;
    const char *end = converter->lacks_far_times ? END_NEAR_SECOND : END_SECOND;
    const char *parts =
        moment.tuple ? moment.tuple
                     : arena_printf(arena, "(toInt128(%s), %d, 0)", moment.ticks, moment.is_wall);
    /* clang-format off */
    const char *tuple = SQL_FILL(
        arena,
        LET("m", "{parts:sql}",
        LET("given", "toInt64(least(greatest("
                     "intDiv(m.1 - positiveModulo(m.1, toInt128({unit:sql})), {unit:sql}), "
                     "{first:sql} + 86400), {end:sql} - 86400))",
        LET("printed", "toString(" TIME_OF("given") ", {printed_in:string})",
        LET("read", SECONDS_OF("printed", "{read_in:string}"),
            "(m.1 + toInt128(read - given) * {unit:sql} * (m.2 = {if_wall:sql}), "
            "m.3 OR (m.2 = {if_wall:sql} AND "
            "toString(" TIME_OF("read") ", {read_in:string}) != printed))")))),
        "parts", parts, "unit", unit, "first", first, "end", end, "printed_in", printed_in,
        "read_in", read_in, "if_wall", if_wall ? "1" : "0");
    /* clang-format on */
    return (struct moment){.ticks = sql_fill(arena, "$x.1", tuple),
                           .grid = wide_grid(moment.grid.scale),
                           .invalid = sql_fill(arena, "$x.2", tuple)};
}

/* The years 1900 to 2299 of the zone in which the column is shown. A day is clamped to a day. */
static struct scalar keep_near(const struct converter *converter, struct moment moment,
                               struct scalar out, const struct type *from, const struct type *to)
{
    struct arena *arena = converter->arena;
    const char *zone = sql_string(arena, to->naive  ? "UTC"
                                         : to->zone ? to->zone
                                                    : converter->server_zone);
    const char *unit = digits_shift(arena, "1", to->scale);
    const char *first = sql_fill(arena, SECONDS_OF("'1900-01-01 00:00:00'", "$x"), zone);
    const char *end = sql_fill(arena, "(" SECONDS_OF("'2299-12-31 23:59:59'", "$x") " + 1)", zone);
    const char *tick = digits_shift(arena, "1", moment.grid.scale);
    out.below = arena_printf(arena, "%s < toInt128(%s) * %s", moment.ticks, first, tick);
    out.lowest = arena_printf(arena, "(%s * %s)", first, unit);
    out.exclusive = false;
    if (to->scale > 8) /* Nanoseconds end in 2262. */
        return out;
    out.above = arena_printf(arena, "%s >= toInt128(%s) * %s", moment.ticks, end, tick);
    bool is_day = from->kind == TYPE_DATE || from->kind == TYPE_DAY_NUMBER;
    out.highest = arena_printf(arena, "(%s * %s - %s)", end, unit,
                               is_day ? digits_shift(arena, "86400", to->scale) : "1");
    return out;
}

static struct scalar to_time(const struct converter *converter, struct moment moment,
                             const struct type *from, const struct type *to)
{
    struct arena *arena = converter->arena;
    const char *zone = converter->timezone ? converter->timezone
                       : to->zone          ? to->zone
                                           : converter->server_zone;
    bool shifts = moment.is_wall && !to->naive && !is_utc(zone);
    if (shifts)
        moment = reread(converter, moment, true, "UTC", zone);
    struct scalar out =
        grid_rescale(arena, moment.ticks, moment.grid, time_grid(arena, to, shifts));
    out.invalid = sql_or(arena, out.invalid, moment.invalid);
    if (converter->year_check == YEARS_NEVER && !shifts && type_holds_far_times(from) &&
        type_holds_far_times(to) && from->scale == to->scale)
        out.below = out.above = NULL;
    return converter->lacks_far_times && to->bits != 32
               ? keep_near(converter, moment, out, from, to)
               : out;
}

static struct scalar to_date(const struct converter *converter, struct moment moment,
                             const struct type *from, const struct type *to)
{
    struct arena *arena = converter->arena;
    const char *zone = from->zone                ? from->zone
                       : from->kind == TYPE_TIME ? converter->server_zone
                       : converter->timezone     ? converter->timezone
                                                 : "UTC";
    if ((!moment.is_wall || moment.tuple) && !is_utc(zone))
        moment = reread(converter, moment, false, zone, "UTC");
    const char *day =
        arena_printf(arena, "toInt64(%s)", digits_shift(arena, "86400", moment.grid.scale));
    struct grid days = wide_grid(0);
    struct scalar out =
        grid_rescale(arena, arena_printf(arena, "intDiv(toInt128(%s), %s)", moment.ticks, day),
                     days, day_grid(to));
    out.invalid = sql_or(arena, moment.invalid,
                         arena_printf(arena, "toInt128(%s) %% %s != 0", moment.ticks, day));
    return out;
}

static const char *ticks_as(struct arena *arena, const char *ticks, const struct type *type)
{
    return arena_printf(arena, "reinterpret(%s, %s)", ticks, sql_type_literal(arena, type));
}

struct scalar keep_time(const struct converter *converter, const char *sql, const struct type *type)
{
    struct arena *arena = converter->arena;
    struct moment moment = read_moment(converter, sql, type);
    bool has_offset = !type->naive && !is_utc(type->zone ? type->zone : converter->server_zone);
    struct scalar out =
        grid_rescale(arena, moment.ticks, moment.grid, time_grid(arena, type, has_offset));
    out.value = sql;
    out.lowest = ticks_as(arena, out.lowest, type);
    out.highest = ticks_as(arena, out.highest, type);
    return out;
}

struct scalar convert_to_temporal(const struct converter *converter, const char *sql,
                                  const struct type *from, const struct type *to)
{
    struct arena *arena = converter->arena;
    struct scalar out;
    if (to->kind == TYPE_DATE && (from->kind == TYPE_DATE || from->kind == TYPE_DAY_NUMBER)) {
        out =
            grid_rescale(arena, ticks_of(arena, sql, day_grid(from)), day_grid(from), day_grid(to));
    } else {
        struct moment moment = read_moment(converter, sql, from);
        out = to->kind == TYPE_TIME ? to_time(converter, moment, from, to)
                                    : to_date(converter, moment, from, to);
        /* What is no time at all must not be clamped as if it were an early one. */
        if (moment.invalid && range_policy_for(converter, to) != RANGE_ERROR) {
            out.below = sql_and(arena, sql_fill(arena, "NOT ($x)", moment.invalid), out.below);
            out.above = sql_and(arena, sql_fill(arena, "NOT ($x)", moment.invalid), out.above);
        }
    }
    if (to->kind == TYPE_DATE && to->bits == 32) /* The server cannot reinterpret as a Date32. */
        return scalar_wrap(arena, out, "(toDate32('1970-01-01') + $x)");
    out.value = ticks_as(arena, out.value, to);
    out.lowest = ticks_as(arena, out.lowest, to);
    out.highest = ticks_as(arena, out.highest, to);
    return out;
}
