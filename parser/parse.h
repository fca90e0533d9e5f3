/* parser/parse.h: text to syntax tree. No I/O. Errors never repeat a string from the text, since
 * it may be a secret. */
#ifndef PARSER_PARSE_H
#define PARSER_PARSE_H
#include "parser/ast.h"

/* Parses one bare statement. */
MUST_CHECK enum status parse_statement(struct arena *arena, struct span text,
                                       struct statement *statement, struct error *err);

/* A statement of ours, and the part of the query that its answer replaces. */
struct call {
    struct statement statement;
    struct span replaced;
};

struct query {
    bool bare; /* The text is the one statement, with no SELECT around it. */
    struct call *items;
    size_t count;
};

/* Parses text that recognize() called ours, in either spelling, and refuses a statement that
 * changes something unless it is the whole query. The spans borrow text. parameters has the values
 * for {name:Type}, with a NULL text for one that holds a NUL byte. */
MUST_CHECK enum status parse_query(struct arena *arena, struct span text, struct options parameters,
                                   struct query *query, struct error *err);

bool statement_changes_something(const struct statement *statement);
#endif
