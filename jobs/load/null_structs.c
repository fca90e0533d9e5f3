#include "jobs/load/null_structs.h"

#include "base/text.h"
#include "parser/quote.h"
#include "rewriter/formats/nested_predicate.h"

/* A condition that holds for what a NULL becomes in that type, or NULL if it cannot store one. */
static const char *is_blank(struct arena *arena, const char *sql, const struct type *type)
{
    if (type_holds_null(type))
        return sql_fill(arena, "isNull($x)", sql);
    if (type->kind != TYPE_TUPLE)
        return type_is_container(type) ? sql_fill(arena, "empty($x)", sql) : NULL;
    struct text all = text_new(arena);
    text_add(&all, "1");
    for (size_t i = 0; i < type->fields.count; i++) {
        const char *field = arena_printf(arena, "tupleElement(%s, %zu)", sql, i + 1);
        const char *blank = is_blank(arena, field, type->fields.items[i].type);
        if (!blank)
            return NULL;
        text_printf(&all, " AND %s", blank);
    }
    return all.data;
}

static const char *is_blank_struct(struct arena *arena, const struct type *type)
{
    if (type->kind != TYPE_TUPLE)
        return NULL;
    const char *blank = is_blank(arena, "$x", type_plain(arena, type));
    return type->nullable ? sql_and(arena, "isNotNull($x)", blank) : blank;
}

static bool is_filled(const struct load *load, const char *column)
{
    EACH (group, load->groups)
        if (strings_contain((*group)->projection.targets, column))
            return true;
    return false;
}

enum status load_note_null_structs(struct load *load, struct table_name staged, int64_t rows,
                                   struct error *err)
{
    struct arena *arena = load->arena;
    struct strings names = {0}, noted = {0};
    struct text tests = text_new(arena);
    EACH (column, load->columns) {
        const char *blank =
            sql_any_part(arena, sql_name(arena, column->name), column->type, is_blank_struct);
        if (!blank || !is_filled(load, column->name))
            continue;
        PUSH(arena, names, column->name);
        text_printf(&tests, ", max(%s)", blank);
    }
    if (!names.count || !rows)
        return ST_OK;
    struct strings found;
    const char *sql =
        arena_printf(arena, "SELECT count()%s FROM %s", tests.data, sql_table(arena, staged));
    TRY(clickhouse_row(load->job->clickhouse, arena,
                       (struct clickhouse_query){.sql = sql, .columns = 1 + names.count}, &found,
                       err));
    /* Rows that only pass through to views cannot be looked at. */
    bool sees_all = integer_of(found.items[0]) == rows;
    for (size_t i = 0; i < names.count; i++)
        if (!sees_all || integer_of(found.items[i + 1]))
            PUSH(arena, noted, names.items[i]);
    const char *list = strings_join(arena, noted, ", ");
    if (noted.count)
        job_note(load->job, arena_printf(arena, "structs %s", list),
                 "a NULL struct is stored as a struct of NULLs in: %s", list);
    return ST_OK;
}
