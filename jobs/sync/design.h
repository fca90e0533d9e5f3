/* jobs/sync/design.h: what an existing table must be like, and the one that chgate would make. */
#ifndef JOBS_SYNC_DESIGN_H
#define JOBS_SYNC_DESIGN_H
#include "jobs/sync/state.h"

/* It lives in the worker's scratch arena. */
struct design {
    struct source_table source; /* The first member. */
    struct table stored;        /* The table that holds the rows, if it exists. */
    struct table local;         /* The same, or behind a Distributed table this server's. */
    bool has_rows;
    bool adopts; /* Its columns are kept. Otherwise it is made with these: */
    struct columns columns;
    struct table_clauses clauses;
};

/* Sets the target's storage and gives it a writer, or refuses. Changes no table. */
MUST_CHECK enum status target_design(struct target *target, struct worker *worker,
                                     struct design *design, struct error *err);
/* Adds the statements that make the designed table under that name. */
MUST_CHECK enum status design_script(struct target *target, struct worker *worker,
                                     const struct design *design, struct table_name name,
                                     struct strings *script, struct error *err);
#endif
