/* jobs/link/kinds.h: keeps a link to typed files right when a later file gives a column another
 * type. The server would cast it unchecked, so that 1.5 showed as 1. */
#ifndef JOBS_LINK_KINDS_H
#define JOBS_LINK_KINDS_H
#include "jobs/link/link.h"
#include "jobs/load/load.h"

struct typed_files {
    const char *visible;    /* The condition on _path for those that are data. */
    struct fields integers; /* The columns that hold integers in any of them. */
};

/* The pattern that an engine table takes. May be NULL. */
const char *link_pattern(const struct load *load);
/* The table's visible files, with _row_number on any server. */
const char *link_numbered(const struct load *load, const char *table, const char *visible);

/* Wraps *table, the engine table, in a relation of the same columns that fails the query which
 * reads such a file. May change its structure, and plan the link's table of schemas. */
MUST_CHECK enum status link_check_kinds(struct load *load, struct link *link,
                                        struct typed_files files, const char **table,
                                        struct error *err);
#endif
