/* jobs/sync/append.h: writing to a table that only grows. These need the target's lock. */
#ifndef JOBS_SYNC_APPEND_H
#define JOBS_SYNC_APPEND_H
#include "jobs/sync/state.h"

/* Stops whoever appended to the table before, be it another gateway or an earlier attempt. */
MUST_CHECK enum status target_claim(struct target *target, struct worker *worker,
                                    const struct table *table, struct claim *claim,
                                    struct error *err);
/* With may_repeat, the rows whose keys the table has already are left out. */
MUST_CHECK enum status member_append(struct synced_member *member, struct worker *worker,
                                     struct source_rows rows, bool may_repeat, struct error *err);
/* Writes the inserts, and fails at the first change of another kind. */
MUST_CHECK enum status member_append_changes(struct synced_member *member, struct worker *worker,
                                             struct changes changes, struct error *err);
#endif
