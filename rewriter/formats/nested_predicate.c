#include "rewriter/formats/nested_predicate.h"

#include "rewriter/tables/projection.h"

static const char *any_below(struct arena *arena, const char *sql, const struct type *type,
                             leaf_test_fn *test, bool tests_containers, int depth)
{
    const char *any = type_is_container(type) && !tests_containers ? NULL : test(arena, type);
    any = sql_fill(arena, "ifNull($x, 0)", any ? sql_fill(arena, any, sql) : NULL);
    const char *item = arena_printf(arena, HIDDEN_PREFIX "leaf%d", depth);
    for (size_t i = 0; i < type->fields.count; i++) {
        const char *part =
            type->kind == TYPE_TUPLE ? arena_printf(arena, "tupleElement(%s, %zu)", sql, i + 1)
            : type->kind == TYPE_MAP ? sql_fill(arena, i ? "mapValues($x)" : "mapKeys($x)", sql)
                                     : sql;
        bool is_list = type->kind != TYPE_TUPLE;
        const char *found = any_below(arena, is_list ? item : part, type->fields.items[i].type,
                                      test, tests_containers, depth + 1);
        if (found && is_list)
            found = arena_printf(arena, "arrayExists(%s -> %s, %s)", item, found, part);
        any = sql_or(arena, any, found);
    }
    return any;
}

const char *sql_any_leaf(struct arena *arena, const char *sql, const struct type *type,
                         leaf_test_fn *test)
{
    return any_below(arena, sql, type, test, false, 0);
}

const char *sql_any_part(struct arena *arena, const char *sql, const struct type *type,
                         leaf_test_fn *test)
{
    return any_below(arena, sql, type, test, true, 0);
}
