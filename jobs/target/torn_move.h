/* jobs/target/torn_move.h: finds out how far a MOVE PARTITION got before the server was killed. */
#ifndef JOBS_TARGET_TORN_MOVE_H
#define JOBS_TARGET_TORN_MOVE_H
#include "jobs/target/staging_plan.h"

/* Before any move: notes the target's last block number under each key of partitions, if the user
 * may read system.parts. */
MUST_CHECK enum status torn_move_prepare(struct clickhouse *ch, struct arena *arena,
                                         const struct step *step, json_t *partitions,
                                         struct error *err);
/* Drops from the stage what the target has got. *is_moved is set if that was the whole partition.
 */
MUST_CHECK enum status torn_move_repair(struct clickhouse *ch, struct arena *arena,
                                        const struct step *step, const char *partition,
                                        bool *is_moved, struct error *err);
#endif
