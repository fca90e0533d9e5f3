/* jobs/verify/keyed/digests.h: the tables and queries with which the server compares digests, in
 * the order of their use. */
#ifndef JOBS_VERIFY_KEYED_DIGESTS_H
#define JOBS_VERIFY_KEYED_DIGESTS_H
#include "jobs/verify/keyed/state.h"

MUST_CHECK enum status comparison_digest_source(struct comparison *comparison, struct error *err);
MUST_CHECK enum status comparison_find(struct comparison *comparison, bool *any, struct error *err);
/* Keeps the findings whose keys have no version above `after`, up to `through`. */
MUST_CHECK enum status comparison_confirm(struct comparison *comparison, uint64_t after,
                                          uint64_t through, struct error *err);
/* Sets page to the findings of one member that follow last_hex, which may be NULL. */
MUST_CHECK enum status comparison_page(struct comparison *comparison, struct arena *arena,
                                       const char *member, const char *last_hex, struct error *err);
MUST_CHECK enum status comparison_drop_tables(const struct job *job, struct error *err);
#endif
