/* connectors/schema_syntax.h: the `schema` option in another system's syntax, in place of a list of
 * ClickHouse columns. Any file source takes it. No I/O. */
#ifndef CONNECTORS_SCHEMA_SYNTAX_H
#define CONNECTORS_SCHEMA_SYNTAX_H
#include "rewriter/formats/read_plan.h"

struct foreign_schema {
    const struct schema_syntax *syntax; /* NULL if there is no such schema. */
    struct fields fields;
    struct options comments; /* By column. */
    const void *state;       /* The syntax's own. */
};

struct schema_syntax {
    bool (*recognizes)(const char *text);
    enum status (*parse)(struct arena *arena, const char *text, struct foreign_schema *schema,
                         struct error *err);
    /* Reads JSON lines by that system's rules. */
    struct read_plan (*json_read_plan)(struct arena *arena, const struct foreign_schema *schema,
                                       struct options options);
};

/* NULL for a list of ClickHouse columns. */
const struct schema_syntax *schema_syntax_of(const char *text);
#endif
