/* parser/print.h: a statement back to text that parses to the same tree. */
#ifndef PARSER_PRINT_H
#define PARSER_PRINT_H
#include "parser/ast.h"

enum print_style {
    PRINT_WHOLE,    /* With secrets: to be stored encrypted. */
    PRINT_MASKED,   /* To be shown. */
    PRINT_IDENTITY, /* Equal for statements that do the same: no secrets, tuning or SETTINGS. */
};

/* For the statements that make jobs or sources. Leaves out EXPLAIN, ASYNC, LIMIT and FORMAT. */
const char *print_statement(struct arena *arena, const struct statement *statement,
                            enum print_style style);
/* "a = 'x', b = 1", sorted by name. */
const char *print_options(struct arena *arena, struct options options, enum print_style style);
#endif
