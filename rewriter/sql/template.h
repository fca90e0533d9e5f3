/* rewriter/sql/template.h: SQL with named holes. No I/O.
 *
 * SQL of more than three lines lives in a .sql file beside its C file. There, a line
 * "-- name: moved_rows" starts a statement. #include "folder/file.sql.h" then defines it as the
 * string MOVED_ROWS_SQL, on one line and without the lines that are comments. */
#ifndef REWRITER_SQL_TEMPLATE_H
#define REWRITER_SQL_TEMPLATE_H
#include "base/arena.h"

/* holes alternates names and values. {x:name} quotes its value as a name, {x:string} as a literal,
 * and {x:sql} takes it as it is. Other braces are text, and so is all that a value holds. A hole
 * without a value is a bug, and becomes a call that fails the query. */
const char *sql_fill_holes(struct arena *arena, const char *template, struct strings holes);

#define SQL_FILL(arena, template, ...) sql_fill_holes(arena, template, STRINGS(__VA_ARGS__))

/* The template with sql in place of each word $x. Quoted text and names stay as they are. */
const char *sql_fill(struct arena *arena, const char *template, const char *sql);
#endif
