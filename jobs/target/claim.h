/* jobs/target/claim.h: makes a job the only one that appends to a table without staging.
 *
 * A claim is an epoch in the ledger. Each INSERT of its holder carries a fence, which fails once
 * there is a later claim. The successor then ends the holder's last query, and only after that
 * looks at what the table has. */
#ifndef JOBS_TARGET_CLAIM_H
#define JOBS_TARGET_CLAIM_H
#include "jobs/runtime/job.h"
#include "rewriter/tables/table.h"

struct claim {
    int64_t epoch;        /* 0 if there is none. Above 1, somebody may have written before. */
    const char *query_id; /* For the holder's inserts. */
    const char *fence;    /* A condition that is true, or throws. */
    const char *node;     /* If set, only the server at this URL can evaluate the fence. */
};

/* name is what users call the table. after is an epoch that the job has held, or 0. */
MUST_CHECK enum status claim_table(struct job *job, struct clickhouse *ch, struct arena *arena,
                                   struct table_name name, const struct table *table, int64_t after,
                                   struct claim *claim, struct error *err);
/* Evaluates the fence by itself, where an INSERT cannot. */
MUST_CHECK enum status claim_check(const struct claim *claim, struct clickhouse *ch,
                                   struct arena *arena, struct error *err);
bool claim_was_lost(const struct error *err);
#endif
