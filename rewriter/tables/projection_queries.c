/* The queries of a matched projection: loading rows, and finding and counting their flaws. */
#include "rewriter/tables/projection.h"

#include "base/text.h"
#include "parser/quote.h"
#include "parser/select_list.h"
#include "rewriter/sql/template.h"
#include "rewriter/tables/like_checks.h"
#include "rewriter/tables/projection_queries.sql.h"
#include "rewriter/tables/strict_parsing.h"
#include "rewriter/types/guard.h"

#define MAX_SHOWN_VALUE 400

static const char *flag_name(struct arena *arena, const struct merged_check *check)
{
    return arena_printf(arena, HIDDEN_PREFIX "flaw%s", check->members.items[0]);
}

/* The relation after WHERE and COLUMNS, with a flag for each check of the inputs. */
static const char *filtered_and_selected(const struct projection *projection, const char *relation,
                                         bool explains)
{
    struct arena *arena = projection->arena;
    struct text list = text_new(arena), passed = text_new(arena), doubts = text_new(arena);
    EACH (input, projection->inputs)
        text_item(&list, ", ", "%s AS %s", input->sql, sql_name(arena, input->name));
    struct strings extras = {0};
    EACH (name, projection->carried)
        PUSH(arena, extras, sql_name(arena, *name));
    if (explains)
        PUSH(arena, extras, HIDDEN_FILE ", " HIDDEN_ROW);
    EACH (extra, extras) {
        text_printf(&list, ", %s", *extra);
        text_printf(&passed, ", %s", *extra);
    }
    struct merged_checks flags = like_checks_of_inputs(projection);
    EACH (flag, flags) {
        const struct check *check = flag->first;
        text_printf(&list, ", (%s) AS %s", flag->sql, flag_name(arena, flag));
        text_printf(&passed, ", %s", flag_name(arena, flag));
        /* Keep a row that has a flaw in a column that WHERE reads, since WHERE may be wrong. */
        if (flaw_is_fatal(check->flaw) &&
            (!*check->column || expression_mentions(arena, projection->where, check->column)))
            text_printf(&doubts, " OR %s", flag_name(arena, flag));
    }
    for (size_t i = 0; explains && i < projection->input_checks.count; i++) {
        text_printf(&list, ", toString(%s) AS " HIDDEN_PREFIX "value%zu",
                    projection->input_checks.items[i].value, i);
        text_printf(&passed, ", " HIDDEN_PREFIX "value%zu", i);
    }
    const char *sql = arena_printf(arena, "(SELECT %s FROM %s)", list.data, relation);
    if (projection->keeps_unselected) {
        sql = arena_printf(
            arena, "(SELECT *, toUInt8(NOT ifNull((%s), 0)) AS " HIDDEN_UNSELECTED " FROM %s)",
            projection->where ? parsing_strictly(projection, projection->where) : "1", sql);
        text_add(&passed, ", " HIDDEN_UNSELECTED);
    } else if (projection->where)
        sql = arena_printf(arena, "(SELECT * FROM %s WHERE (%s)%s)", sql,
                           parsing_strictly(projection, projection->where), doubts.data);
    if (projection->max_rows)
        sql = arena_printf(arena, "(SELECT * FROM %s LIMIT %lld)", sql,
                           (long long)projection->max_rows);
    if (projection->columns) {
        struct strings unnamed = {0};
        const char *columns = select_list_parsing_strictly(
            projection, select_list_hiding(arena, projection->columns, HIDDEN_PREFIX), &unnamed);
        const char *filter = unnamed.count ? sql_fill(arena, " WHERE NOT ignore($x)",
                                                      strings_join(arena, unnamed, ", "))
                                           : "";
        sql = arena_printf(arena, "(SELECT %s%s FROM %s AS " INPUT_ALIAS "%s)", columns,
                           passed.data, sql, filter);
    }
    return sql;
}

/* All checks, over filtered_and_selected. */
static struct merged_checks merged_checks(const struct projection *projection)
{
    struct merged_checks all = like_checks_of_inputs(projection),
                         own = like_checks_of_outputs(projection);
    EACH (flag, all)
        flag->sql = flag_name(projection->arena, flag);
    EACH (check, own)
        PUSH(projection->arena, all, *check);
    return all;
}

static const char *any_flaw(const struct projection *projection, bool fatal_only)
{
    struct text any = text_new(projection->arena);
    struct merged_checks checks = merged_checks(projection);
    EACH (check, checks)
        if (!fatal_only || flaw_is_fatal(check->first->flaw))
            text_item(&any, " OR ", "(%s)", merged_check_condition(projection->arena, check));
    return any.size ? any.data : NULL;
}

const char *projection_value_name(struct arena *arena, size_t index)
{
    return arena_printf(arena, HIDDEN_PREFIX "out%zu", index);
}

const char *projection_select(const struct projection *projection, const char *relation,
                              enum guard guard)
{
    struct arena *arena = projection->arena;
    const char *flawed = any_flaw(projection, guard != GUARD_ALL);
    struct text list = text_new(arena);
    for (size_t i = 0; i < projection->values.count; i++) {
        bool is_guarded = i == projection->guarded && guard != GUARD_SKIPPING;
        text_item(&list, ", ", "%s",
                  guard_sql(arena, projection->values.items[i], is_guarded ? flawed : NULL,
                            CHECK_FAILED));
        if (projection->names_values)
            text_printf(&list, " AS %s", projection_value_name(arena, i));
    }
    EACH (name, projection->carried)
        text_printf(&list, ", %s", sql_name(arena, *name));
    if (projection->names_values && projection->keeps_unselected)
        text_add(&list, ", " HIDDEN_UNSELECTED);
    const char *sql = arena_printf(arena, "SELECT %s FROM %s", list.data,
                                   filtered_and_selected(projection, relation, false));
    return flawed && guard == GUARD_SKIPPING ? arena_printf(arena, "%s WHERE NOT (%s)", sql, flawed)
                                             : sql;
}

const char *projection_insert(const struct projection *projection, struct table_name into,
                              const char *relation, enum guard guard)
{
    struct arena *arena = projection->arena;
    return arena_printf(
        arena, "INSERT INTO %s (%s%s%s) %s", sql_table(arena, into),
        sql_names(arena, projection->targets), projection->carried.count ? ", " : "",
        sql_names(arena, projection->carried), projection_select(projection, relation, guard));
}

const char *projection_find(const struct projection *projection, const char *relation,
                            int64_t limit)
{
    struct arena *arena = projection->arena;
    struct text which = text_new(arena), value = text_new(arena);
    struct merged_checks checks = merged_checks(projection);
    EACH (check, checks) {
        if (!flaw_is_fatal(check->first->flaw))
            continue;
        struct text values = text_new(arena);
        EACH (member, check->members)
            text_item(&values, ", ", "%s", projection->checks.items[integer_of(*member)].value);
        const char *members = strings_join(arena, check->members, ", ");
        text_printf(&which, "%s, %s, ", merged_check_condition(arena, check),
                    merged_check_index(arena, check));
        if (check->members.count == 1)
            text_printf(&value, HIDDEN_PREFIX "check = %s, toString(%s), ", members, values.data);
        else
            text_printf(&value,
                        "has([%s], " HIDDEN_PREFIX
                        "check), toString([%s][indexOf([%s], " HIDDEN_PREFIX "check)]), ",
                        members, values.data, members);
    }
    return SQL_FILL(arena, FLAWED_ROWS_SQL, "which", which.data, "value", value.data, "shown",
                    string_of_integer(arena, MAX_SHOWN_VALUE), "relation",
                    filtered_and_selected(projection, relation, true), "limit",
                    string_of_integer(arena, limit));
}

const char *projection_count_changes(const struct projection *projection, const char *relation)
{
    struct arena *arena = projection->arena;
    struct text counts = text_new(arena);
    bool has_changes = false;
    EACH (check, projection->checks) {
        has_changes |= !flaw_is_fatal(check->flaw);
        text_item(&counts, ", ", "countIf(%s)",
                  flaw_is_fatal(check->flaw) ? "0" : check->condition);
    }
    const char *fatal = any_flaw(projection, true);
    return has_changes ? arena_printf(arena, "SELECT %s FROM %s WHERE NOT (%s)", counts.data,
                                      filtered_and_selected(projection, relation, false),
                                      fatal ? fatal : "0")
                       : NULL;
}
