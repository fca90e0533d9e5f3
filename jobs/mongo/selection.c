#include "jobs/mongo/selection.h"

#include "base/text.h"
#include "parser/expression.h"
#include "parser/options.h"

static void add_names(struct arena *arena, const char *sql, struct strings *names)
{
    struct span rest = span_of(sql ? sql : "");
    struct token previous = {0};
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END; previous = token) {
        if (!token_is_name(token) || token_is_symbol(previous, '.') ||
            token_is_word(previous, "AS"))
            continue;
        const char *name = token_value(arena, token).data;
        PUSH(arena, *names, arena_copy(arena, name, strcspn(name, ".")));
    }
}

struct strings names_in(struct arena *arena, const char *sql)
{
    struct strings names = {0};
    add_names(arena, sql, &names);
    return names;
}

static struct strings paths_in(struct arena *arena, const char *sql)
{
    struct strings paths = {0};
    struct span rest = span_of(sql ? sql : "");
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END;) {
        if (!token_is_name(token))
            continue;
        const char *path = token_value(arena, token).data;
        while (token_is_symbol(lexer_peek(rest), '.')) {
            lexer_next(&rest);
            if (!token_is_name(lexer_peek(rest)))
                break;
            path = arena_printf(arena, "%s.%s", path, token_value(arena, lexer_next(&rest)).data);
        }
        if (!token_is_symbol(lexer_peek(rest), '('))
            PUSH(arena, paths, path);
    }
    return paths;
}

/* Takes "AS name" off the end of an item, and returns that name or NULL. */
static const char *take_alias(struct arena *arena, const char **item)
{
    struct token last[2] = {{0}};
    struct span rest = span_of(*item);
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END; last[1] = token)
        last[0] = last[1];
    if (!token_is_word(last[0], "AS") || !token_is_name(last[1]))
        return NULL;
    *item = arena_copy(arena, *item, (size_t)(last[0].text.data - *item));
    return token_value(arena, last[1]).data;
}

static const char *add_item(struct arena *arena, struct selection *selection, const char *item)
{
    const char *alias = take_alias(arena, &item);
    struct span rest = span_of(item);
    struct token first = lexer_next(&rest);
    bool bare = token_is_name(first) && lexer_peek(rest).kind == TOKEN_END &&
                !strchr(token_value(arena, first).data, '.');
    add_names(arena, item, bare ? &selection->kept : &selection->computed);
    if (alias)
        PUSH(arena, selection->defined, option_of(alias, item));
    if (alias && !(bare && string_equal(alias, token_value(arena, first).data)))
        PUSH(arena, selection->shadowed, alias);
    return alias;
}

/* What follows EXCEPT or REPLACE, with or without brackets. */
static struct strings take_arguments(struct arena *arena, struct span *rest)
{
    const char *expected, *start = lexer_peek(*rest).text.data;
    if (!token_is_symbol(lexer_peek(*rest), '(')) {
        rest->size = 0;
        return expression_split(arena, start);
    }
    lexer_next(rest);
    const char *inside = expression_scan(arena, rest, ENDS_AT_BRACKET, &expected);
    lexer_next(rest);
    return expression_split(arena, inside ? inside : "");
}

static void add_wildcard(struct arena *arena, struct selection *selection, const char *item)
{
    struct span rest = span_of(item);
    selection->has_wildcard = true;
    selection->opaque |= !token_is_symbol(lexer_next(&rest), '*');
    for (struct token word; (word = lexer_next(&rest)).kind != TOKEN_END;) {
        if (!token_is_word(word, "EXCEPT REPLACE")) {
            selection->opaque = true;
            return;
        }
        if (token_is_word(lexer_peek(rest), "STRICT"))
            lexer_next(&rest);
        struct strings arguments = take_arguments(arena, &rest);
        EACH (argument, arguments) {
            struct span after = span_of(*argument);
            struct token first = lexer_next(&after);
            const char *name = NULL;
            if (token_is_word(word, "REPLACE"))
                name = add_item(arena, selection, *argument);
            else if (token_is_name(first) && lexer_peek(after).kind == TOKEN_END)
                name = token_value(arena, first).data;
            if (name)
                PUSH(arena, selection->withheld, name);
            if (name && token_is_word(word, "REPLACE"))
                PUSH(arena, selection->replaced, name);
            selection->opaque |= !name;
        }
    }
}

struct selection selection_of(struct arena *arena, const struct table_clauses *clauses)
{
    struct selection selection = {.tested = names_in(arena, clauses->where),
                                  .paths = paths_in(arena, clauses->where)};
    struct strings items = expression_split(arena, clauses->columns ? clauses->columns : "*");
    EACH (item, items) {
        if (expression_has_wildcard(*item))
            add_wildcard(arena, &selection, *item);
        else
            add_item(arena, &selection, *item);
    }
    return selection;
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
    bool listed = strings_contain(selection->kept, name);
    if (listed && !strings_contain(selection->shadowed, name))
        return FIELD_KEPT;
    if (selection->has_wildcard && !strings_contain(selection->withheld, name) &&
        is_accepted(selection, name))
        return selection->opaque ? FIELD_COMPUTED : FIELD_KEPT;
    if (listed || strings_contain(selection->computed, name))
        return FIELD_COMPUTED;
    return strings_contain(selection->tested, name) ? FIELD_TESTED : FIELD_UNUSED;
}

bool selection_masks(const struct selection *selection, const char *name)
{
    return strings_contain(selection->replaced, name) &&
           selection_role(selection, name) == FIELD_UNUSED;
}
