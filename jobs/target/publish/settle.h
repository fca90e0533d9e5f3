/* jobs/target/publish/settle.h: brings a batch that the ledger has sealed to its outcome. */
#ifndef JOBS_TARGET_PUBLISH_SETTLE_H
#define JOBS_TARGET_PUBLISH_SETTLE_H
#include "jobs/target/ledger/history.h"
#include "jobs/target/publish/plan.h"

/* The sealed batch that must be settled before the table gets another, or NULL. */
struct ledger_batch *settle_find_open(const struct history *history);

/* Settles the job's own batch, whose plan is in its checkpoint. After a failure, the outcome
 * BATCH_ABANDONED means that the table has none of the rows. */
MUST_CHECK enum status settle_own(struct history *history, struct ledger_batch *batch,
                                  struct plan *plan, bool is_resumed, struct error *err);

/* Settles a batch whose plan comes from the ledger, after giving its writer a few seconds. Read the
 * target and the ledger again afterwards. A job that replaces all rows gives up on a batch that
 * cannot be finished. */
MUST_CHECK enum status settle_foreign(struct history *history, struct ledger_batch *batch,
                                      const struct table *target, bool replaces_all,
                                      struct error *err);
#endif
