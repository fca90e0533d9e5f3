#include "rewriter/tables/like_checks.h"

#include "base/json.h"
#include "base/text.h"
#include "parser/expression.h"

#define MIN_MERGED 64 /* Fewer gain less than it costs to copy their columns into an array. */
#define MIN_MERGED_IF_SLOW 4
#define CELL HIDDEN_PREFIX "cell"

/* One for each check. The first of those that are alike gathers them all. */
struct like {
    size_t first;
    const char *condition; /* On CELL. */
    struct strings members;
    struct strings operands;
};

struct likes {
    struct like *items;
    size_t count;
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

/* Equal for checks that can be merged, and NULL for one that cannot. Changes are counted one by
 * one. */
static const char *likeness(struct arena *arena, const struct check *check, const char *condition,
                            const struct field *column)
{
    if (!column || !*check->column || !flaw_is_fatal(check->flaw) ||
        !(type_is_string(column->type) || type_is_number(column->type) ||
          type_is_temporal(column->type)))
        return NULL;
    return arena_printf(arena, "%d %s %s", check->flaw, type_print(arena, column->type), condition);
}

/* checks[0] has the index `base`. Only checks that read one of `columns` and nothing else merge. */
static struct merged_checks merge(const struct projection *projection, struct checks checks,
                                  size_t base, struct fields columns, const char *where)
{
    struct arena *arena = projection->arena;
    size_t fewest = projection->plans_slowly ? MIN_MERGED_IF_SLOW : MIN_MERGED;
    struct likes likes = {0};
    json_t *first_of = json_owned(arena, json_object());
    for (size_t i = 0; i < checks.count; i++) {
        const struct check *check = &checks.items[i];
        struct token name;
        const char *condition =
                       checks.count < fewest ? NULL : on_cell(arena, check->condition, &name),
                   *key = NULL;
        if (condition && !expression_mentions(arena, where, check->column))
            key = likeness(arena, check, condition,
                           fields_find_exact(columns, token_value(arena, name).data));
        if (key && !json_object_get(first_of, key))
            json_object_set_new_nocheck(first_of, key, json_integer((json_int_t)i));
        PUSH(arena, likes,
             (struct like){.first = key ? (size_t)json_integer_at(first_of, key) : i,
                           .condition = condition});
        struct like *first = &likes.items[likes.items[i].first];
        PUSH(arena, first->members, string_of_integer(arena, (int64_t)(base + i)));
        if (key)
            PUSH(arena, first->operands, arena_copy(arena, name.text.data, name.text.size));
    }
    struct merged_checks merged = {0};
    for (size_t i = 0; i < likes.count; i++) {
        const struct like *first = &likes.items[likes.items[i].first];
        struct merged_check check = {&checks.items[i], .sql = checks.items[i].condition};
        if (first->members.count < fewest) {
            PUSH(arena, check.members, string_of_integer(arena, (int64_t)(base + i)));
        } else if (first == &likes.items[i]) {
            check.members = first->members;
            check.sql = arena_printf(arena, "arrayFirstIndex(" CELL " -> %s, [%s])",
                                     first->condition, strings_join(arena, first->operands, ", "));
        } else {
            continue;
        }
        PUSH(arena, merged, check);
    }
    return merged;
}

struct merged_checks like_checks_of_inputs(const struct projection *projection)
{
    return merge(projection, projection->input_checks, 0, projection->texts, projection->where);
}

struct merged_checks like_checks_of_outputs(const struct projection *projection)
{
    struct checks own = {0};
    for (size_t i = projection->input_checks.count; i < projection->checks.count; i++)
        PUSH(projection->arena, own, projection->checks.items[i]);
    return merge(projection, own, projection->input_checks.count, projection->outputs, NULL);
}

const char *merged_check_condition(struct arena *arena, const struct merged_check *check)
{
    return check->members.count == 1 ? check->sql : arena_printf(arena, "%s > 0", check->sql);
}

const char *merged_check_index(struct arena *arena, const struct merged_check *check)
{
    return check->members.count == 1
               ? check->members.items[0]
               : arena_printf(arena, "[%s][%s]", strings_join(arena, check->members, ", "),
                              check->sql);
}
