#include "rewriter/formats/column_use.h"

#include "base/text.h"

/* Text can go to any column, so it serves two that differ. */
static const struct type *serving_both(struct arena *arena, const struct type *a,
                                       const struct type *b)
{
    if (!a || !b)
        return a ? a : b;
    if (a->kind == TYPE_TUPLE && b->kind == TYPE_TUPLE && a->fields.items->name &&
        b->fields.items->name) {
        struct fields fields = {0};
        EACH (field, a->fields) {
            const struct field *other = fields_find(b->fields, field->name);
            PUSH(arena, fields,
                 (struct field){field->name,
                                serving_both(arena, field->type, other ? other->type : NULL)});
        }
        EACH (field, b->fields)
            if (!fields_find(a->fields, field->name))
                PUSH(arena, fields, *field);
        return type_tuple(arena, fields);
    }
    bool is_alike = type_equal(arena, type_plain(arena, a), type_plain(arena, b)) ||
                    (type_is_number(a) && type_is_number(b));
    return is_alike || type_is_container(a) ? a : type_parse(arena, "Nullable(String)");
}

/* For the path ".x.y", Tuple(x Tuple(y type)). NULL if no column can nest so deeply. */
static const struct type *nested_at(struct arena *arena, const char *path, const struct type *type)
{
    struct strings names = string_split(arena, path, '.'); /* The first is empty. */
    if (names.count - 1 > MAX_TYPE_DEPTH)
        return NULL;
    for (size_t i = names.count - 1; i > 0; i--) {
        struct fields fields = {0};
        PUSH(arena, fields, (struct field){names.items[i], type});
        type = type_tuple(arena, fields);
    }
    return type;
}

static const struct type *target_type(const struct column_users *users, const char *name)
{
    const struct field *field = fields_find(users->targets, name);
    return field ? field->type : NULL;
}

static bool parses_text(const char *function)
{
    return strncasecmp(function, "parseDateTime", 13) == 0 ||
           strncasecmp(function, "replace", 7) == 0 || strncasecmp(function, "splitBy", 7) == 0 ||
           string_in(function, "trim trimLeft trimRight trimBoth lower upper substring left right "
                               "leftPad rightPad match extract startsWith endsWith MD5 SHA256");
}

/* As a float, 1.10 would print as 1.1. */
static enum text_kinds kinds_taken_by(const char *function)
{
    return parses_text(function)                    ? 0
           : string_in(function, "toString concat") ? TEXT_INTEGER | TEXT_TIME
                                                    : TEXT_ANY;
}

static void add_computations(struct name_uses uses, const char *column, struct column_use *use)
{
    EACH (name, uses) {
        if (!name_use_reads(name, column))
            continue;
        bool is_whole = string_equal_nocase(name->path, column);
        use->is_computed = true;
        use->is_parsed |= parses_text(name->function);
        use->kinds |= is_whole ? kinds_taken_by(name->function) : TEXT_ANY;
    }
}

struct column_use column_use_of(struct arena *arena, const struct column_users *users,
                                const char *column)
{
    struct column_use use = {0};
    use.is_stored = select_list_brings(&users->columns, column);
    if (use.is_stored)
        use.wanted = target_type(users, column);
    EACH (item, users->columns.items) {
        if (!item->source) {
            add_computations(item->uses, column, &use);
        } else if (name_uses_include(item->uses, column)) {
            const struct type *type = target_type(users, item->alias ? item->alias : item->source);
            const char *below = item->source + strlen(column);
            /* a.x of an array of tuples is an array too, so that does not show what a is. */
            if (type && (!*below || type->kind != TYPE_ARRAY))
                use.wanted = serving_both(arena, use.wanted, nested_at(arena, below, type));
            use.is_stored = true;
        }
    }
    add_computations(users->where, column, &use);
    if (use.is_stored || !use.is_computed)
        use.kinds = TEXT_ANY;
    if (!use.is_stored) /* As in round(amount) AS amount. */
        use.wanted = target_type(users, column);
    return use;
}
