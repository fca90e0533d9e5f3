#include "parser/parameters.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/lexer.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "parser/recognize.h"

struct parameter {
    struct span name;
    struct span type;
};

enum value_form { FORM_STRING, FORM_NAME, FORM_NUMBER, FORM_CONTAINER, FORM_NULL };

static bool take_parameter(struct span *rest, struct parameter *parameter)
{
    struct span ahead = *rest;
    if (!token_is_symbol(lexer_next(&ahead), '{'))
        return false;
    struct token name = lexer_next(&ahead), token;
    if (name.kind != TOKEN_WORD || !token_is_symbol(lexer_next(&ahead), ':'))
        return false;
    const char *type = ahead.data;
    while (!token_is_symbol(token = lexer_next(&ahead), '}'))
        if (token.kind == TOKEN_END || token_is_symbol(token, '{'))
            return false;
    *parameter = (struct parameter){
        name.text, span_trim((struct span){type, (size_t)(token.text.data - type)})};
    *rest = ahead;
    return true;
}

static enum value_form form_of(struct span type, const char *value)
{
    struct token name = lexer_next(&type);
    for (; token_is_word(name, "Nullable LowCardinality"); name = lexer_next(&type)) {
        if (token_is_word(name, "Nullable") && string_equal(value, "\\N"))
            return FORM_NULL;
        lexer_next(&type);
    }
    if (token_is_word(name, "Identifier"))
        return FORM_NAME;
    if (token_is_word(name, "Array Map Tuple"))
        return FORM_CONTAINER;
    return token_is_word(name,
                         "Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float32 Float64 Bool")
               ? FORM_NUMBER
               : FORM_STRING;
}

static enum status refuse(struct parameter parameter, const char *problem, struct error *err)
{
    return error_set(err, CH_BAD_QUERY_PARAMETER, "The value of the query parameter %.*s %s",
                     (int)parameter.name.size, parameter.name.data, problem);
}

static enum status read_value(struct arena *arena, struct options values,
                              struct parameter parameter, enum value_form *form, const char **value,
                              struct error *err)
{
    const char *name = arena_copy(arena, parameter.name.data, parameter.name.size);
    const struct option *given = options_find(values, name);
    if (!given)
        return error_set(err, CH_UNKNOWN_QUERY_PARAMETER, "Substitution `%s` is not set", name);
    *value = given->text;
    if (!*value)
        return refuse(parameter, "has a NUL byte", err);
    *form = form_of(parameter.type, *value);
    if (*form != FORM_STRING)
        return ST_OK;
    struct span text = span_unescaped(arena, span_of(*value));
    *value = text.data;
    return strlen(text.data) == text.size ? ST_OK : refuse(parameter, "has a NUL byte", err);
}

static bool take_scalar(struct span *rest, bool may_be_string)
{
    struct token token = lexer_next(rest);
    if (token_is_symbol(token, '-'))
        return lexer_next(rest).kind == TOKEN_NUMBER;
    return token.kind == TOKEN_NUMBER || token_is_word(token, "true false") ||
           (may_be_string && token.kind == TOKEN_STRING);
}

static bool take_list(struct span *rest)
{
    if (!token_is_symbol(lexer_next(rest), '['))
        return false;
    for (bool first = true; !token_is_symbol(lexer_peek(*rest), ']'); first = false)
        if ((!first && !token_is_symbol(lexer_next(rest), ',')) || !take_scalar(rest, true))
            return false;
    lexer_next(rest);
    return true;
}

enum status parameter_take_literal(struct arena *arena, struct options values, struct span *rest,
                                   const char **literal, struct error *err)
{
    struct parameter parameter;
    enum value_form form;
    *literal = NULL;
    if (!take_parameter(rest, &parameter))
        return ST_OK;
    TRY(read_value(arena, values, parameter, &form, literal, err));
    if (form == FORM_STRING || form == FORM_NAME) {
        *literal = form == FORM_NAME ? sql_name(arena, *literal) : sql_string(arena, *literal);
        return ST_OK;
    }
    /* These go in unquoted, so they must hold nothing else. */
    struct span text = span_of(*literal);
    bool fits = form == FORM_NUMBER ? take_scalar(&text, false) : take_list(&text);
    if (fits && lexer_next(&text).kind == TOKEN_END)
        return ST_OK;
    return refuse(parameter, form == FORM_NUMBER ? "is not a number" : "cannot stand here", err);
}

/* The server's CAST wraps a number that is too large for its type, unless it is the accurate one.
 */
static const char *typed_value(struct arena *arena, struct span type, enum value_form form,
                               const char *value)
{
    if (form == FORM_NAME)
        return sql_name(arena, value);
    return arena_printf(arena, "%s(%s, %s)", form == FORM_NUMBER ? "accurateCast" : "CAST",
                        sql_string(arena, form == FORM_NULL ? NULL : value),
                        sql_string(arena, arena_copy(arena, type.data, type.size)));
}

enum status parameters_expand(struct arena *arena, struct options values, const char **sql,
                              struct error *err)
{
    struct text out = text_new(arena);
    for (struct span rest = span_of(*sql); lexer_peek(rest).kind != TOKEN_END;) {
        const char *start = rest.data, *value;
        struct parameter parameter;
        enum value_form form;
        if (!take_parameter(&rest, &parameter)) {
            lexer_next(&rest);
            text_append(&out, start, (size_t)(rest.data - start));
            continue;
        }
        TRY(read_value(arena, values, parameter, &form, &value, err));
        text_item(&out, " ", "%s", typed_value(arena, parameter.type, form, value));
        if (out.size > MAX_STATEMENT_SIZE)
            return refuse(parameter, "makes the statement too long", err);
    }
    *sql = out.data;
    return ST_OK;
}

bool parameters_occur(struct span sql)
{
    struct parameter parameter;
    while (!take_parameter(&sql, &parameter))
        if (lexer_next(&sql).kind == TOKEN_END)
            return false;
    return true;
}
