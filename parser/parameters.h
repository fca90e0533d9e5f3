/* parser/parameters.h: query parameters, such as {day:Date}. A job outlives its request, so
 * their values are written into its statement. Errors never repeat a value. */
#ifndef PARSER_PARAMETERS_H
#define PARSER_PARAMETERS_H
#include "parser/ast.h"

/* In these, values has each parameter's text as ClickHouse takes it: a TabSeparated field. */

/* If rest starts with a parameter, takes it off and gives its value as one name, string, number or
 * list. Otherwise literal is NULL. */
MUST_CHECK enum status parameter_take_literal(struct arena *arena, struct options values,
                                              struct span *rest, const char **literal,
                                              struct error *err);

/* Replaces each parameter in an expression by its value, cast to its type. */
MUST_CHECK enum status parameters_expand(struct arena *arena, struct options values,
                                         const char **sql, struct error *err);

bool parameters_occur(struct span sql);
#endif
