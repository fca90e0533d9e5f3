/* rewriter/tables/widen.h: growing a table that chgate made, as its source shows more of itself. */
#ifndef REWRITER_TABLES_WIDEN_H
#define REWRITER_TABLES_WIDEN_H
#include "rewriter/tables/table.h"

/* Whether the server's own cast takes every arriving value to the stored type unchanged. */
bool type_takes_exactly(struct arena *arena, const struct type *stored,
                        const struct type *arriving);

/* Whether a number, at any depth, has another type than before. */
bool type_changes_numbers(struct arena *arena, const struct type *before, const struct type *after);

/* The arriving type, marked so that a string such as 007 or +47 fails where a number is stored. */
const struct type *type_guard_codes(struct arena *arena, const struct type *stored,
                                    const struct type *arriving);

/* Whether it is the type that a column gets while its source has shown only NULL or []. */
bool type_is_placeholder(struct arena *arena, const struct type *type);

/* The clauses of an ALTER TABLE that makes room for the arriving fields, or NULL if there is room.
 * The columns named in blank hold no value, and are made anew. */
const char *widen_clauses(struct arena *arena, struct columns stored, struct fields arriving,
                          struct strings blank);

/* The statements that run such clauses on a table and, if it is Distributed, its shards. */
struct strings alter_script(struct arena *arena, const struct table *table, const char *cluster,
                            const char *clauses);
/* The table that holds the rows: itself, or a Distributed table's local one. Sets cluster then. */
struct table_name local_table(struct arena *arena, const struct table *table, const char **cluster);

const struct column *columns_find(struct columns columns, const char *name); /* Exact case. */
#endif
