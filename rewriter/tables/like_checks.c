#include "rewriter/tables/like_checks.h"

#include "base/json.h"
#include "base/text.h"
#include "parser/expression.h"

#define MIN_MERGED 64 /* Fewer gain less than it costs to copy their columns into an array. */
#define CELL HIDDEN_PREFIX "cell"

struct like_checks {
    const char *condition; /* On CELL. */
    struct checks members;
    struct strings operands;
};

/* Generated SQL quotes every column's name, except our own. */
static bool is_column(struct token token)
{
    return token.kind == TOKEN_QUOTED_NAME ||
           (token.kind == TOKEN_WORD && string_starts_with(token.text.data, HIDDEN_PREFIX));
}

/* The condition with CELL for its column. NULL unless it reads exactly one. */
static const char *on_cell(struct arena *arena, const char *condition, struct token *column)
{
    struct text text = text_new(arena);
    struct span rest = span_of(condition);
    *column = (struct token){0};
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END;) {
        struct span piece = token.text;
        if (is_column(token)) {
            if (column->kind != TOKEN_END && !spans_equal(piece, column->text))
                return NULL;
            *column = token;
            piece = span_of(CELL);
        }
        text_add(&text, token.spaced ? " " : "");
        text_append(&text, piece.data, piece.size);
    }
    return column->kind == TOKEN_END ? NULL : text.data;
}

/* Equal for checks that can be merged, and NULL for one that cannot. */
static const char *likeness(struct arena *arena, const struct check *check, const char *condition,
                            const struct field *column)
{
    if (!column || !*check->column ||
        !(type_is_string(column->type) || type_is_number(column->type) ||
          type_is_temporal(column->type)))
        return NULL;
    return arena_printf(arena, "%d %s %s", check->flaw, type_print(arena, column->type), condition);
}

static void add_merged(struct arena *arena, const struct like_checks *like, struct checks *merged)
{
    if (like->members.count < MIN_MERGED) {
        EACH (check, like->members)
            PUSH(arena, *merged, *check);
        return;
    }
    struct check check = like->members.items[0];
    check.condition = arena_printf(arena, "arrayExists(" CELL " -> %s, [%s])", like->condition,
                                   strings_join(arena, like->operands, ", "));
    PUSH(arena, *merged, check);
}

struct checks like_checks_merge(struct arena *arena, struct checks checks, struct fields columns,
                                const char *where)
{
    if (checks.count < MIN_MERGED)
        return checks;
    struct {
        struct like_checks *items;
        size_t count;
    } kinds = {0};
    struct checks merged = {0};
    json_t *index_of = json_owned(arena, json_object());
    EACH (check, checks) {
        struct token name;
        const char *condition = on_cell(arena, check->condition, &name), *key = NULL;
        if (condition && !expression_mentions(arena, where, check->column))
            key = likeness(arena, check, condition,
                           fields_find_exact(columns, token_value(arena, name).data));
        if (!key) {
            PUSH(arena, merged, *check);
            continue;
        }
        size_t index =
            json_object_get(index_of, key) ? (size_t)json_integer_at(index_of, key) : kinds.count;
        if (index >= kinds.count) {
            json_object_set_new_nocheck(index_of, key, json_integer((json_int_t)index));
            PUSH(arena, kinds, (struct like_checks){.condition = condition});
        }
        struct like_checks *like = &kinds.items[index];
        PUSH(arena, like->members, *check);
        PUSH(arena, like->operands, arena_copy(arena, name.text.data, name.text.size));
    }
    EACH (like, kinds)
        add_merged(arena, like, &merged);
    return merged;
}
