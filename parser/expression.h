/* parser/expression.h: ClickHouse expressions as runs of tokens. The server judges what they
 * mean; chgate only needs to know where one ends and which names it mentions. */
#ifndef PARSER_EXPRESSION_H
#define PARSER_EXPRESSION_H
#include "parser/lexer.h"

#define MAX_EXPRESSION_DEPTH 200

enum expression_end {
    ENDS_AT_BRACKET,         /* Only at a closing bracket that it did not open. */
    ENDS_AT_CLAUSE,          /* Also at a clause keyword that follows a complete operand. */
    ENDS_AT_CLAUSE_OR_COMMA, /* Inside a list. */
};

/* Takes an expression off rest and returns it without comments. On a mistake, returns NULL,
 * leaves rest before the token at fault and says what was expected there. */
const char *expression_scan(struct arena *arena, struct span *rest, enum expression_end end,
                            const char **expected);

/* Whether the name may be used in sql, ignoring case. Names after EXCEPT do not count.
 * Accepts NULL. */
bool expression_mentions(struct arena *arena, const char *sql, const char *name);

/* The columns that an EXCEPT leaves out, or a REPLACE replaces. Accepts NULL. */
struct strings expression_exceptions(struct arena *arena, const char *sql);

/* Whether a select list takes in columns that it does not name, as * does. */
bool expression_has_wildcard(const char *select_list);

/* The parts between commas that are outside brackets. */
struct strings expression_split(struct arena *arena, const char *sql);
#endif
