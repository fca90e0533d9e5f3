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
    for (size_t i = 0; i < projection->input_checks.count; i++) {
        const struct check *check = &projection->input_checks.items[i];
        text_printf(&list, ", (%s) AS " HIDDEN_PREFIX "flaw%zu", check->condition, i);
        text_printf(&passed, ", " HIDDEN_PREFIX "flaw%zu", i);
        if (explains) {
            text_printf(&list, ", toString(%s) AS " HIDDEN_PREFIX "value%zu", check->value, i);
            text_printf(&passed, ", " HIDDEN_PREFIX "value%zu", i);
        }
        /* Keep a row that has a flaw in a column that WHERE reads, since WHERE may be wrong. */
        if (flaw_is_fatal(check->flaw) &&
            (!*check->column || expression_mentions(arena, projection->where, check->column)))
            text_printf(&doubts, " OR " HIDDEN_PREFIX "flaw%zu", i);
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

static const char *any_flaw(const struct projection *projection, bool fatal_only)
{
    struct text any = text_new(projection->arena);
    EACH (check, projection->checks)
        if (!fatal_only || flaw_is_fatal(check->flaw))
            text_item(&any, " OR ", "(%s)", check->condition);
    return any.size ? any.data : NULL;
}

const char *projection_value_name(struct arena *arena, size_t index)
{
    return arena_printf(arena, HIDDEN_PREFIX "out%zu", index);
}

/* `checks` starts with a flag for each of input_checks. */
static struct projection with_checks_merged(struct projection projection)
{
    struct arena *arena = projection.arena;
    size_t flags = projection.input_checks.count;
    struct checks own = {0};
    for (size_t i = flags; i < projection.checks.count; i++)
        PUSH(arena, own, projection.checks.items[i]);
    own = like_checks_merge(arena, own, projection.outputs, NULL);
    projection.input_checks =
        like_checks_merge(arena, projection.input_checks, projection.texts, projection.where);
    projection.checks = (struct checks){0};
    EACH (check, projection.input_checks) {
        struct check flag = *check;
        flag.condition = arena_printf(arena, HIDDEN_PREFIX "flaw%zu", projection.checks.count);
        PUSH(arena, projection.checks, flag);
    }
    EACH (check, own)
        PUSH(arena, projection.checks, *check);
    return projection;
}

const char *projection_select(const struct projection *projection, const char *relation,
                              enum guard guard)
{
    struct arena *arena = projection->arena;
    struct projection merged = with_checks_merged(*projection);
    projection = &merged;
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
    for (size_t i = 0; i < projection->checks.count; i++) {
        const struct check *check = &projection->checks.items[i];
        if (!flaw_is_fatal(check->flaw))
            continue;
        text_printf(&which, "%s, %zu, ", check->condition, i);
        text_printf(&value, HIDDEN_PREFIX "check = %zu, toString(%s), ", i, check->value);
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
