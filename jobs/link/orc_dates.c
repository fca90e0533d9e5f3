/* Asked for a time, the server's other ORC reader makes a midnight of a date and seconds of an
 * integer. It is not used for the values, only to flag files, and only for the columns that a query
 * uses. */
#include "jobs/link/orc_dates.h"

#include "base/text.h"
#include "parser/quote.h"
#include "rewriter/sql/template.h"
#include "rewriter/tables/projection.h"

#define READER_SETTINGS                                                                     \
    "input_format_orc_use_fast_decoder = 0, input_format_orc_allow_missing_columns = 1, "   \
    "input_format_orc_case_insensitive_column_matching = 1, date_time_overflow_behavior = " \
    "'saturate'"

static const struct type *as_time(struct arena *arena, const struct type *leaf, void *context)
{
    (void)context;
    return leaf->kind == TYPE_INTEGER && leaf->nullable
               ? type_parse(arena, "Nullable(DateTime64(0, 'UTC'))")
               : leaf;
}

/* A link reads integers as 64 bits wide, and dates as 32. Map keys are not checked. */
static const char *is_other_kind(struct arena *arena, const char *number, const char *time,
                                 const struct type *type, int depth)
{
    if (type->kind == TYPE_INTEGER && type->nullable)
        return SQL_FILL(
            arena,
            type->bits == 32
                ? "ifNull({n:sql} != 0 AND toUnixTimestamp64Second({t:sql}) = {n:sql}, 0)"
                : "ifNull({n:sql} != 0 AND {n:sql} BETWEEN -25567 AND 120529 AND "
                  "toUnixTimestamp64Second({t:sql}) != {n:sql}, 0)",
            "n", number, "t", time);
    const char *any = NULL, *n = arena_printf(arena, HIDDEN_PREFIX "n%d", depth),
               *t = arena_printf(arena, HIDDEN_PREFIX "t%d", depth);
    for (size_t i = 0; i < type->fields.count; i++) {
        const struct type *inner = type->fields.items[i].type;
        const char *part = type->kind == TYPE_TUPLE
                               ? arena_printf(arena, "tupleElement($x, %zu)", i + 1)
                           : type->kind == TYPE_MAP ? "mapValues($x)"
                                                    : "$x";
        const char *numbers = sql_fill(arena, part, number), *times = sql_fill(arena, part, time);
        if (type->kind == TYPE_TUPLE)
            any = sql_or(arena, any, is_other_kind(arena, numbers, times, inner, depth));
        else if ((any = is_other_kind(arena, n, t, inner, depth + 1)))
            any = arena_printf(arena, "arrayExists((%s, %s) -> %s, %s, %s)", n, t, any, numbers,
                               times);
    }
    return any;
}

const char *orc_dates_check(struct orc_dates *dates, struct field field, const char *respelled)
{
    struct arena *arena = dates->arena;
    const char *condition = is_other_kind(arena, sql_name(arena, field.name),
                                          sql_name(arena, respelled), field.type, 0);
    if (!condition)
        return NULL;
    const char *flag = arena_printf(arena, HIDDEN_PREFIX "other%zu", dates->flags.count);
    PUSH(arena, dates->structure, field);
    PUSH(arena, dates->structure,
         (struct field){respelled, type_map_leaves(arena, field.type, as_time, NULL)});
    PUSH(arena, dates->flags, arena_printf(arena, "max(%s) AS %s", condition, flag));
    return flag;
}

const char *orc_dates_join(const struct orc_dates *dates, struct link *link, const char *engine,
                           const char *table, const char *visible)
{
    struct arena *arena = dates->arena;
    link->schemas.structure = fields_print(arena, dates->structure);
    link->schemas.engine = arena_printf(arena, "%s SETTINGS " READER_SETTINGS, engine);
    return SQL_FILL(arena,
                    "{table:sql} AS linked LEFT SEMI JOIN (SELECT _path, {flags:sql} FROM "
                    "{schemas:sql} WHERE {visible:sql} GROUP BY _path) AS checked USING _path",
                    "table", table, "flags", strings_join(arena, dates->flags, ", "), "schemas",
                    sql_table(arena, link->schemas.name), "visible", visible);
}
