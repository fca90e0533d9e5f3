#include "parser/select_list.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/quote.h"
#include "parser/spelling.h"

static bool is_identifier(struct token token)
{
    return token_is_name(token) && !token_is_word(token, "NULL TRUE FALSE NOT DISTINCT");
}

/* The name or path that is all of sql, perhaps in round brackets. NULL if it is anything else. */
static const char *whole_path(struct arena *arena, struct span rest)
{
    while (token_is_symbol(lexer_peek(rest), '('))
        lexer_next(&rest);
    if (!is_identifier(lexer_peek(rest)))
        return NULL;
    const char *path = expression_take_path(arena, &rest);
    while (token_is_symbol(lexer_peek(rest), ')'))
        lexer_next(&rest);
    return lexer_peek(rest).kind == TOKEN_END ? path : NULL;
}

static struct select_item parse_item(struct arena *arena, const char *sql)
{
    struct select_item item = {.kind = SELECT_EXPRESSION};
    struct span rest = span_of(sql), body = rest;
    struct token previous = {0}, last = {0};
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END; last = token)
        previous = last;
    if (is_identifier(last) && previous.kind != TOKEN_END) {
        bool has_as = token_is_word(previous, "AS");
        struct span before = {sql, (size_t)((has_as ? previous : last).text.data - sql)};
        if (has_as || (!token_is_symbol(previous, '.') && whole_path(arena, before))) {
            item.alias = token_value(arena, last).data;
            body = span_trim(before);
        }
    }
    item.sql = arena_copy(arena, body.data, body.size);
    item.uses = expression_uses(arena, item.sql);
    item.source = whole_path(arena, body);
    if (item.source)
        item.kind = strchr(item.source, '.') ? SELECT_FIELD : SELECT_COLUMN;
    return item;
}

/* What follows EXCEPT, REPLACE, APPLY or COLUMNS, with or without brackets. */
static struct strings take_arguments(struct arena *arena, struct span *rest)
{
    const char *start = lexer_peek(*rest).text.data;
    bool is_bracketed = token_is_symbol(lexer_peek(*rest), '(');
    for (int depth = 0; lexer_peek(*rest).kind != TOKEN_END;) {
        depth += token_nesting(lexer_next(rest));
        if (!depth && (is_bracketed || token_is_word(lexer_peek(*rest), "EXCEPT REPLACE APPLY")))
            break;
    }
    size_t size = (size_t)(rest->data - start);
    return expression_split(arena, is_bracketed && size > 1 ? arena_copy(arena, start + 1, size - 2)
                                                            : arena_copy(arena, start, size));
}

static void parse_wildcard(struct arena *arena, const char *sql, struct select_list *list)
{
    struct span rest = span_of(sql);
    list->has_wildcard = true;
    for (struct token word; (word = lexer_next(&rest)).kind != TOKEN_END;) {
        if (token_is_symbol(word, '*'))
            continue;
        list->has_pattern |= token_is_word(word, "COLUMNS");
        /* A wildcard inside an expression is computed with, as by APPLY. */
        list->has_apply |= !token_is_word(word, "COLUMNS EXCEPT REPLACE");
        if (!token_is_word(word, "COLUMNS EXCEPT REPLACE APPLY"))
            continue;
        if (token_is_word(lexer_peek(rest), "STRICT"))
            lexer_next(&rest);
        struct strings arguments = take_arguments(arena, &rest);
        if (!token_is_word(word, "EXCEPT REPLACE"))
            continue;
        EACH (argument, arguments) {
            struct select_item item = parse_item(arena, *argument);
            item.replaces = token_is_word(word, "REPLACE");
            const char *name = item.replaces ? item.alias : item.source;
            if (item.replaces)
                PUSH(arena, list->items, item);
            if (name)
                PUSH(arena, list->withheld, name);
            list->has_pattern |= !name;
            list->excepts_by_pattern |= !name;
        }
    }
}

static bool has_star_argument(const char *sql)
{
    struct span rest = span_of(sql);
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END;)
        if ((token_is_symbol(token, '(') || token_is_symbol(token, ',')) &&
            token_is_symbol(lexer_peek(rest), '*'))
            return true;
    return false;
}

struct select_list select_list_parse(struct arena *arena, const char *sql)
{
    struct select_list list = {0};
    struct strings parts = expression_split(arena, sql ? sql : "*");
    EACH (part, parts) {
        if (expression_has_wildcard(*part))
            parse_wildcard(arena, *part, &list);
        else
            PUSH(arena, list.items, parse_item(arena, *part));
        list.reads_all |= has_star_argument(*part);
    }
    return list;
}

const struct select_item *select_list_output(const struct select_list *list, const char *name)
{
    EACH (item, list->items)
        if (string_equal(item->alias ? item->alias : item->source, name))
            return item;
    return NULL;
}

bool select_list_brings(const struct select_list *list, const char *column)
{
    return list->has_wildcard && !strings_contain(list->withheld, column);
}

bool select_list_reads(const struct select_list *list, const char *column)
{
    EACH (item, list->items)
        if (name_uses_include(item->uses, column))
            return true;
    return list->reads_all || (list->has_apply && select_list_brings(list, column));
}

enum status select_list_check_paths(struct arena *arena, const struct select_list *list,
                                    struct strings columns, struct error *err)
{
    EACH (name, list->withheld) {
        const char *parent = arena_copy(arena, *name, strcspn(*name, "."));
        if (!strings_contain(columns, *name) && strings_contain(columns, parent) &&
            select_list_brings(list, parent))
            return error_set(err, CH_THERE_IS_NO_COLUMN,
                             "EXCEPT and REPLACE take whole columns, and %s is a field of %s. "
                             "Leave %s out, and list the fields that you want",
                             *name, parent, parent);
    }
    return ST_OK;
}

/* The server passes over a name that is no column's, and keeps the column that was meant. */
static enum status check_withheld(struct arena *arena, const struct select_list *list,
                                  struct strings columns, struct error *err)
{
    struct strings kept = {0};
    EACH (column, columns)
        if (!strings_contain(list->withheld, *column))
            PUSH(arena, kept, string_lower(arena, *column));
    EACH (name, list->withheld) {
        if (strings_contain(columns, *name))
            continue;
        const char *meant = spelling_suggest(arena, string_lower(arena, *name), kept);
        EACH (column, columns)
            if (meant && string_equal_nocase(*column, meant))
                return error_set(err, CH_THERE_IS_NO_COLUMN,
                                 "EXCEPT or REPLACE names %s, which is no column. Did you mean %s?",
                                 *name, *column);
    }
    return ST_OK;
}

/* An alias hides the column of that name from the other items. That is what is meant only where
 * it is computed from that column, as in round(a) AS a, a * 2 AS b. Whether REPLACE hides it
 * depends on the server's version. */
static enum status check_alias(struct arena *arena, const struct select_list *list,
                               const struct select_item *hiding, struct error *err)
{
    const char *name = plain_name(arena, hiding->alias);
    if (!hiding->replaces && name_uses_include(hiding->uses, hiding->alias))
        return ST_OK;
    EACH (item, list->items) {
        if (item == hiding || (item->replaces && hiding->replaces))
            continue;
        EACH (use, item->uses)
            if (!use->is_qualified && string_equal(use->name, hiding->alias))
                return error_set(err, CH_AMBIGUOUS_COLUMN_NAME,
                                 "In COLUMNS, %s is a column of the source and also an alias, so "
                                 "%s could read either. Write " INPUT_ALIAS
                                 ".%s for the source's, or %s for the other",
                                 name, item->sql, name, hiding->sql);
    }
    return ST_OK;
}

enum status select_list_check(struct arena *arena, const struct select_list *list,
                              struct strings columns, struct error *err)
{
    EACH (item, list->items)
        if (item->alias && !string_equal(item->alias, item->source) &&
            strings_contain(columns, item->alias))
            TRY(check_alias(arena, list, item, err));
    TRY(select_list_check_paths(arena, list, columns, err));
    return check_withheld(arena, list, columns, err);
}

const char *select_list_hiding(struct arena *arena, const char *sql, const char *prefix)
{
    const char *except = sql_string(arena, arena_printf(arena, "^%s", prefix));
    struct text out = text_new(arena);
    struct span rest = span_of(sql);
    int depth = 0, matcher_depth = -1;
    struct token before = {0}, previous = {0};
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END; previous = token) {
        if (token_is_word(previous, "COLUMNS") && token_is_symbol(token, '(') &&
            lexer_peek(rest).kind == TOKEN_STRING)
            matcher_depth = depth;
        depth += token_nesting(token);
        bool starts_operand = previous.kind == TOKEN_END || token_is_symbol(previous, ',') ||
                              (token_is_symbol(previous, '(') && !token_is_word(before, "count"));
        before = previous;
        if (depth != matcher_depth && !(starts_operand && token_is_symbol(token, '*')))
            continue;
        text_printf(&out, "%.*s EXCEPT (%s) ", (int)(rest.data - sql), sql, except);
        sql = rest.data;
        matcher_depth = -1;
    }
    text_add(&out, sql);
    return out.data;
}
