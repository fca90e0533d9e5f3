/* jobs/verify/keyed/comparison.h: one comparison of a table with a source of rows.
 *
 * The rows go through the job's own writer into a Null table like the real one, where a view keeps
 * a digest of each. The server compares those with digests of the stored rows, so the values are
 * compared as it holds them, and chgate keeps nothing in memory.
 *
 * Under live writes, a key that the sync wrote meanwhile is passed over: it may have changed since
 * it was read. Any other key's row stood still, so a difference there is real. */
#ifndef JOBS_VERIFY_KEYED_COMPARISON_H
#define JOBS_VERIFY_KEYED_COMPARISON_H
#include "jobs/verify/keyed/state.h"

/* Sets origin and is_live, if the job's owner may have that table verified. */
MUST_CHECK enum status comparison_open_origin(struct comparison *comparison, struct error *err);
/* Needs job and arena, and fills in the rest. */
MUST_CHECK enum status comparison_run(struct comparison *comparison, struct error *err);
#endif
