/* jobs/target/ledger/drain.h: makes sure that no insert under an earlier claim can still commit.
 *
 * An insert is in its server's process list before it evaluates its fence, and until it has
 * committed. So first that server must have the later claim, and then it must list no such insert.
 */
#ifndef JOBS_TARGET_LEDGER_DRAIN_H
#define JOBS_TARGET_LEDGER_DRAIN_H
#include "jobs/target/ledger/ledger.h"

struct drain {
    const struct ledger *ledger;
    const struct table *table;
    const struct ledger_batch *own; /* The later claim. */
};

/* Whether that claim's inserts were sent to the server that the ledger is read on. */
bool drain_is_local(const struct drain *drain, const struct ledger_batch *earlier);
/* ST_RETRY, with the reason, unless it is certain. */
MUST_CHECK enum status drain_claim(const struct drain *drain, const struct ledger_batch *earlier,
                                   const char *query_id, struct error *err);
#endif
