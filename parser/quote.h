/* parser/quote.h: the only way that text from a user or a source enters SQL. */
#ifndef PARSER_QUOTE_H
#define PARSER_QUOTE_H
#include "parser/ast.h"

const char *sql_string(struct arena *arena, const char *text); /* NULL gives NULL, the keyword. */
const char *sql_name(struct arena *arena, const char *name);   /* Always in backticks. */
const char *sql_table(struct arena *arena, struct table_name name);
const char *sql_strings(struct arena *arena, struct strings texts); /* 'a', 'b' */
const char *sql_names(struct arena *arena, struct strings names);   /* `a`, `b` */

/* For people to read, and still valid SQL: quoted only where it must be. */
const char *plain_name(struct arena *arena, const char *name);
const char *plain_table(struct arena *arena, struct table_name name);
#endif
