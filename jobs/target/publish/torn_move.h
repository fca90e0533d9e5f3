/* jobs/target/publish/torn_move.h: finds out how far a MOVE PARTITION got.
 *
 * It adds the parts to the target, and then takes them from the stage. If the server or Keeper
 * dies in between, or a replica that it waits for is down, both tables have them. */
#ifndef JOBS_TARGET_PUBLISH_TORN_MOVE_H
#define JOBS_TARGET_PUBLISH_TORN_MOVE_H
#include "jobs/target/publish/plan.h"

/* Before any move: notes the target's last block number under each key of partitions, if the user
 * may read system.parts. */
MUST_CHECK enum status torn_move_prepare(const struct plan *plan, const struct step *step,
                                         json_t *partitions, struct error *err);

struct torn_move {
    const struct plan *plan;
    const struct step *step;
    const char *partition;
    int64_t rows;      /* That the stage has in it. */
    bool is_committed; /* The server's error said so. */
    bool in_step;      /* Both tables have caught up with Keeper. */
    int64_t kept_rows; /* Moved, but still in the stage for want of the grant to drop them. */
};

/* Drops from the stage what the target has got, and sets *is_moved if that was the whole partition.
 * Fails if it cannot tell. */
MUST_CHECK enum status torn_move_repair(struct torn_move *move, bool *is_moved, struct error *err);
#endif
