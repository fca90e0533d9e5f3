#include "jobs/sync/rows/selection.h"

#include "base/text.h"

/* The names before IS, and first in isNull() and its like. Those in a subquery are another table's,
 * and a lambda's parameter is no field. */
static struct strings tested_for_null(struct arena *arena, const char *where)
{
    struct strings names = {0}, parameters = {0}, fields = {0};
    struct span rest = span_of(where ? where : "");
    struct token before = {0}, previous = {0};
    int depth = 0, subquery_depth = -1;
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END;
         before = previous, previous = token) {
        struct token next = lexer_peek(rest);
        depth += token_nesting(token);
        if (depth < subquery_depth)
            subquery_depth = -1;
        if (subquery_depth < 0 && token_is_word(token, "SELECT"))
            subquery_depth = depth;
        if (subquery_depth >= 0 || !token_is_name(token) || token_is_symbol(previous, '.'))
            continue;
        bool is_argument = token_is_symbol(previous, '(') &&
                           token_is_word(before, "isNull isNotNull ifNull coalesce") &&
                           (token_is_symbol(next, ')') || token_is_symbol(next, ','));
        if (is_argument || token_is_word(next, "IS"))
            PUSH(arena, names, token_value(arena, token).data);
        if (token_is_symbol(next, '-') && string_starts_with(next.text.data, "->"))
            PUSH(arena, parameters, token_value(arena, token).data);
    }
    EACH (name, names)
        if (!strings_contain(parameters, *name) && !strings_contain(fields, *name))
            PUSH(arena, fields, *name);
    return fields;
}

struct selection selection_of(struct arena *arena, const struct table_clauses *clauses)
{
    struct selection selection = {.list = select_list_parse(arena, clauses->columns)};
    struct name_uses tested = expression_uses(arena, clauses->where);
    selection.is_opaque = selection.list.has_pattern || selection.list.has_apply;
    EACH (use, tested) {
        PUSH(arena, selection.tested, use->name);
        PUSH(arena, selection.paths, use->path);
    }
    EACH (item, selection.list.items) {
        struct strings *names =
            item->kind == SELECT_COLUMN ? &selection.listed : &selection.computed;
        EACH (use, item->uses) {
            PUSH(arena, *names, use->name);
            if (item->kind != SELECT_COLUMN)
                PUSH(arena, selection.reads, *use);
        }
    }
    struct strings optional = tested_for_null(arena, clauses->where);
    EACH (name, optional)
        if (strings_contain(selection.tested, *name) && !selection_definition(&selection, *name))
            PUSH(arena, selection.optional, *name);
    return selection;
}

const struct select_item *selection_definition(const struct selection *selection, const char *name)
{
    EACH (item, selection->list.items)
        if (string_equal(item->alias, name))
            return item;
    return NULL;
}

/* The server stores a Nested column n as columns named n.a and n.b. */
static bool is_accepted(const struct selection *selection, const char *name)
{
    size_t size = strlen(name);
    if (!selection->accepted)
        return true;
    EACH (column, *selection->accepted)
        if (strncasecmp(column->name, name, size) == 0 && strchr(".", column->name[size]))
            return !string_in(name, "_version _deleted _collection _twin");
    return false;
}

enum field_role selection_role(const void *context, const char *name)
{
    const struct selection *selection = context;
    const struct select_item *definition = selection_definition(selection, name);
    bool listed = strings_contain(selection->listed, name);
    /* Under an alias that hides it, another item's use of the name is not the field. */
    if (listed && (!definition || string_equal(definition->source, name)))
        return FIELD_KEPT;
    if (select_list_brings(&selection->list, name) && is_accepted(selection, name))
        return selection->is_opaque ? FIELD_COMPUTED : FIELD_KEPT;
    if (listed || strings_contain(selection->computed, name))
        return FIELD_COMPUTED;
    return strings_contain(selection->tested, name) ? FIELD_TESTED : FIELD_UNUSED;
}

bool selection_masks(const struct selection *selection, const char *name)
{
    const struct select_item *definition = selection_definition(selection, name);
    return definition && definition->replaces && selection_role(selection, name) == FIELD_UNUSED;
}

/* As in n * 2 + 1, whose result tells n. */
static bool is_plain_arithmetic(const struct select_item *item)
{
    struct span rest = span_of(item->sql);
    size_t names = 0;
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END;) {
        names += token_is_name(token);
        if (!token_is_name(token) && token.kind != TOKEN_NUMBER &&
            !(token.kind == TOKEN_SYMBOL && strchr("+-*/", *token.text.data)))
            return false;
    }
    return names == 1;
}

bool selection_hides(const void *context, const char *name)
{
    const struct selection *selection = context;
    if (selection_role(selection, name) == FIELD_KEPT)
        return false;
    EACH (item, selection->list.items)
        if (name_uses_include(item->uses, name) && !is_plain_arithmetic(item))
            return true;
    return selection->is_opaque || selection->list.reads_all ||
           strings_contain(selection->list.withheld, name);
}

bool selection_computes(const struct selection *selection)
{
    return selection->reads.count || selection->list.has_apply || selection->list.reads_all;
}

/* path is empty, or starts with a dot. Where the type has no such field, that is all of it. */
static const struct type *type_at(struct arena *arena, const struct type *type, const char *path)
{
    if (*path && type->kind == TYPE_ARRAY)
        return type_at(arena, type->fields.items[0].type, path);
    if (!*path || type->kind != TYPE_TUPLE)
        return type;
    size_t size = strcspn(path + 1, ".");
    const struct field *field = fields_find_exact(type->fields, arena_copy(arena, path + 1, size));
    return field ? type_at(arena, field->type, path + 1 + size) : type;
}

/* A scalar that has only been NULL is NULL in any type, but an absent array is empty. */
static bool reads_otherwise(struct arena *arena, const struct type *before,
                            const struct type *after)
{
    return before->kind == TYPE_NOTHING ? type_is_container(after)
                                        : !type_equal(arena, before, after);
}

bool selection_is_affected(const struct selection *selection, struct arena *arena,
                           struct fields before, struct fields after)
{
    const struct select_list *list = &selection->list;
    EACH (field, after) {
        const struct field *old = fields_find_exact(before, field->name);
        const struct type *was = old ? old->type : type_parse(arena, "Nullable(Nothing)");
        if (old && type_equal(arena, was, field->type))
            continue;
        if (list->reads_all || (list->has_apply && select_list_brings(list, field->name)))
            return true;
        if (was->kind == TYPE_NOTHING && type_is_container(field->type) &&
            strings_contain(selection->tested, field->name))
            return true;
        EACH (use, selection->reads) {
            if (!string_equal(use->name, field->name) ||
                (was->kind == TYPE_ARRAY && string_in(use->function, "length empty notEmpty")))
                continue;
            const char *path = use->path + strlen(use->name);
            if (reads_otherwise(arena, type_at(arena, was, path),
                                type_at(arena, field->type, path)))
                return true;
        }
    }
    return false;
}
