#include "rewriter/formats/typed/out_of_range_dates.h"

#include "base/text.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/formats/nested_predicate.h"
#include "rewriter/sql/pinned.h"

#include <ctype.h>

/* In days since 1970. */
#define FIRST_GREGORIAN_DAY "-141427"
#define YEAR_ONE "-719162"
#define JULIAN_YEAR_ONE "-719164"
#define YEAR_10000 "2932897"
#define IN_MICROSECONDS " * 86400000000"

/* An INT96 is the nanoseconds of a day, and then that day's number since 4713 BC. */
#define INT96_NANOSECONDS "reinterpretAsInt64($x)"
#define INT96_DAY "(least(reinterpretAsUInt32(substring($x, 9)), 9999999) - 2440588)"

bool far_time_was_met(const struct error *err)
{
    return err->cause == CAUSE_DATE_RANGE;
}

static const char *is_early_day(struct arena *arena, const struct type *leaf)
{
    (void)arena;
    return leaf->kind == TYPE_DAY_NUMBER ? "$x < " FIRST_GREGORIAN_DAY " AND $x != " YEAR_ONE
                                         : NULL;
}

static const char *is_early_time(struct arena *arena, const struct type *leaf)
{
    if (leaf->kind != TYPE_TIME)
        return NULL;
    return sql_fill(
        arena, "$x < " FIRST_GREGORIAN_DAY IN_MICROSECONDS " AND $x != " YEAR_ONE IN_MICROSECONDS,
        "toUnixTimestamp64Micro($x)");
}

/* A day's margin lets in the end of 9999 as any zone writes it. */
static const char *is_late_time(struct arena *arena, const struct type *leaf)
{
    (void)arena;
    return leaf->kind == TYPE_TIME ? "toUnixTimestamp64Micro($x) > (" YEAR_10000
                                     " + 1)" IN_MICROSECONDS
                                   : NULL;
}

static void doubt_calendar(struct arena *arena, struct read_plan *read_plan,
                           const struct raw_column *column, leaf_test_fn *is_early)
{
    const char *early = sql_any_leaf(arena, column->sql, column->type, is_early);
    const char *shown = column->type->kind == TYPE_DAY_NUMBER
                            ? "toString(addDays(toDateTime64(0, 0, 'UTC'), $x))"
                            : "$x";
    if (early)
        PUSH(arena, read_plan->checks,
             (struct check){early, FLAW_INVALID, column->name, sql_fill(arena, shown, column->sql),
                            "lies before 15 October 1582, and is days off if the file's writer "
                            "used the Julian calendar. Store it as text"});
}

void read_plan_doubt_early_dates(struct arena *arena, struct read_plan *read_plan)
{
    EACH (column, read_plan->columns) {
        if (column->type->kind == TYPE_DAY_NUMBER)
            column->sql =
                sql_fill(arena, "if($x = " JULIAN_YEAR_ONE ", " YEAR_ONE ", $x)", column->sql);
        doubt_calendar(arena, read_plan, column, is_early_day);
    }
}

static const struct type *rescaled(struct arena *arena, const struct type *leaf, void *scale)
{
    struct type *copy = type_copy(arena, leaf);
    copy->scale = leaf->kind == TYPE_TIME ? *(int *)scale : leaf->scale;
    return copy;
}

static const struct type *with_scale(struct arena *arena, const struct type *type, int scale)
{
    return type_map_leaves(arena, type, rescaled, &scale);
}

static const char *has_seventh_digit(struct arena *arena, const struct type *leaf)
{
    (void)arena;
    return leaf->kind == TYPE_TIME ? "reinterpret(assumeNotNull($x), 'Int64') % 10 != 0 AND "
                                     "isNotNull($x)"
                                   : NULL;
}

/* A far time reads as either end of Int64. */
static const char *has_nanoseconds(struct arena *arena, const struct type *leaf)
{
    if (leaf->kind != TYPE_TIME)
        return NULL;
    return sql_fill(arena,
                    "$x % 1000 != 0 AND $x NOT IN (-9223372036854775808, 9223372036854775807)",
                    "toUnixTimestamp64Nano($x)");
}

static const char *is_in_nanoseconds(struct arena *arena, const struct type *leaf)
{
    (void)arena;
    return leaf->kind == TYPE_TIME && leaf->scale == 9 ? "1" : NULL;
}

bool may_hold_far_times(struct arena *arena, const struct read_plan *read_plan,
                        const struct type *type)
{
    return string_in(read_plan->format, "ORC Parquet") &&
           sql_any_leaf(arena, "", type, is_in_nanoseconds);
}

const char *respelled_name(struct arena *arena, const char *name)
{
    char *respelled = arena_strdup(arena, name), *at = respelled + strlen(respelled);
    while (at > respelled && !isalpha((unsigned char)*--at))
        continue;
    *at = (char)(isupper((unsigned char)*at) ? tolower((unsigned char)*at)
                                             : toupper((unsigned char)*at));
    return respelled;
}

struct far_reading {
    const char *sql;
    const char *is_finer;
};

/* Seven fraction digits are the most that reach the year 9999. A second reading of the column,
 * under its respelled name, shows whether the last two are set. */
static struct far_reading read_orc(struct arena *arena, struct field field,
                                   struct fields *structure)
{
    const char *respelled = respelled_name(arena, field.name), *sql = sql_name(arena, field.name);
    PUSH(arena, *structure, (struct field){field.name, with_scale(arena, field.type, 7)});
    PUSH(arena, *structure, (struct field){respelled, field.type});
    return (struct far_reading){
        sql, sql_or(arena, sql_any_leaf(arena, sql, field.type, has_seventh_digit),
                    sql_any_leaf(arena, sql_name(arena, respelled), field.type, has_nanoseconds))};
}

static struct far_reading read_int96(struct arena *arena, struct field field,
                                     struct fields *structure)
{
    const char *bytes = sql_name(arena, field.name);
    PUSH(arena, *structure,
         (struct field){field.name, type_parse(arena, "Nullable(FixedString(12))")});
    const char *sql = sql_fill(arena,
                               "fromUnixTimestamp64Micro(" INT96_DAY IN_MICROSECONDS
                               " + intDiv(" INT96_NANOSECONDS ", 1000), 'UTC')",
                               bytes);
    return (struct far_reading){
        sql, sql_fill(arena, "ifNull(" INT96_NANOSECONDS " % 1000 != 0, 0)", bytes)};
}

static void adopt(struct arena *arena, struct read_plan *read_plan, struct raw_column *column,
                  struct far_reading reading, bool may_cut)
{
    const char *sql = reading.sql;
    column->type = with_scale(arena, column->type, 6);
    if (column->type->kind == TYPE_TIME)
        sql = sql_fill(
            arena,
            "addSeconds($x, if(toUnixTimestamp64Micro($x) = " JULIAN_YEAR_ONE IN_MICROSECONDS
            ", 2 * 86400, 0))",
            sql);
    column->sql = arena_printf(arena, "CAST(%s, %s)", sql,
                               sql_string(arena, type_print(arena, column->type)));
    doubt_calendar(arena, read_plan, column, is_early_time);
    PUSH(arena, read_plan->checks,
         (struct check){sql_any_leaf(arena, column->sql, column->type, is_late_time), FLAW_INVALID,
                        column->name, "'after 9999-12-31'", "is later than any type can hold"});
    PUSH(arena, read_plan->checks,
         (struct check){
             reading.is_finer, may_cut ? FLAW_CLAMPED : FLAW_INVALID, column->name, reading.sql,
             may_cut ? arena_printf(arena, "times cut to microseconds in %s", column->name)
                     : "has digits past the microsecond, and no type holds those beside "
                       "times outside 1678 to 2262. out_of_range = 'clamp' cuts them"});
}

void read_plan_reach_far_times(struct arena *arena, struct read_plan *read_plan,
                               struct strings int96, bool may_cut)
{
    bool is_orc = string_equal_nocase(read_plan->format, "ORC");
    struct fields stored =
        type_parse(arena, sql_fill(arena, "Tuple($x)", read_plan->structure))->fields;
    struct fields structure = {0};
    EACH (field, stored)
        if (is_orc && may_hold_far_times(arena, read_plan, field->type) &&
            string_equal(field->name, respelled_name(arena, field->name)))
            return; /* The column cannot be read twice, so lost digits would not show. */
    EACH (field, stored) {
        struct raw_column *column = NULL;
        EACH (candidate, read_plan->columns)
            if (string_equal(candidate->sql, sql_name(arena, field->name)))
                column = candidate;
        if (column && is_orc && may_hold_far_times(arena, read_plan, field->type))
            adopt(arena, read_plan, column, read_orc(arena, *field, &structure), may_cut);
        else if (column && strings_contain(int96, field->name))
            adopt(arena, read_plan, column, read_int96(arena, *field, &structure), may_cut);
        else
            PUSH(arena, structure, *field);
    }
    if (stored.count)
        read_plan->structure = fields_print(arena, structure);
    if (stored.count && is_orc)
        read_plan->settings = options_merge(
            arena, read_plan->settings,
            settings_of(arena, "date_time_overflow_behavior=saturate "
                               "input_format_orc_case_insensitive_column_matching=1"));
}
