#include "jobs/sync/rows/selection.h"

#include "base/text.h"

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
        EACH (use, item->uses)
            PUSH(arena, *names, use->name);
    }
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
