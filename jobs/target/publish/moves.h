/* jobs/target/publish/moves.h: gets a sealed batch's rows from its staging tables into their
 * targets. */
#ifndef JOBS_TARGET_PUBLISH_MOVES_H
#define JOBS_TARGET_PUBLISH_MOVES_H
#include "jobs/target/publish/plan.h"

struct publication {
    struct plan *plan;
    bool is_resumed;  /* Someone may have begun it. */
    bool is_foreign;  /* The plan comes from the ledger, not from the job's checkpoint. */
    bool may_replace; /* The job's own statement replaces rows. */

    bool is_touched; /* A target may have some of the rows. */
    bool is_void;    /* It failed with no target touched, and nobody will publish it. */
};

/* Runs on even if the job is asked to stop. ST_OK means that every staged row was published. */
MUST_CHECK enum status moves_run(struct publication *publication, struct error *err);
#endif
