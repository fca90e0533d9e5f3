/* jobs/target/staging.h: rows reach a table exactly once by way of staging tables.
 *
 *   staging_begin ─► INSERT INTO entry ─► staging_seal ─► job_commit ─► staging_publish ─►
 *   staging_published ─► job_commit ─► staging_discard
 *
 * Before the first commit, a crash loses only what is staged: begin again. After it, publish
 * again: a partition that has moved is no longer there to move. Moving a partition fires no
 * materialized view, so each view is cloned, to fill a staging table of its own.
 *
 * The plan lives in the job's checkpoint. Queries that write to staging must carry the job's id as
 * their query id, so that a later attempt can end them. */
#ifndef JOBS_TARGET_STAGING_H
#define JOBS_TARGET_STAGING_H
#include "jobs/job.h"
#include "rewriter/tables/table.h"

enum publish_mode { PUBLISH_APPEND, PUBLISH_REPLACE, PUBLISH_REPLACE_PARTITIONS };

struct staging {
    struct table_name entry; /* Insert here. */
    /* An insert's written_rows counts other tables' rows too; ask staging_rows. */
    bool fans_out;
};

enum publish_mode publish_mode_of(struct options options);

/* Each discards an earlier staging and saves the job. With statements, it changes nothing and adds
 * the SQL that loading would run before and after the inserts. */
struct staging_script {
    struct strings before;
    struct strings after;
};
MUST_CHECK enum status staging_begin(struct job *job, const struct table *target,
                                     enum publish_mode mode, struct staging_script *script,
                                     struct staging *staging, struct error *err);
/* For a target that does not exist: publishing renames the staging table to it. */
MUST_CHECK enum status staging_begin_table(struct job *job, struct columns columns,
                                           const char *storage, const char *comment,
                                           struct staging_script *script, struct staging *staging,
                                           struct error *err);

/* How many rows the target is about to get. */
MUST_CHECK enum status staging_rows(struct job *job, int64_t *rows, struct error *err);

/* Marks the staging as complete, in the checkpoint only. Commit that before publishing. */
MUST_CHECK enum status staging_seal(struct job *job, struct error *err);
bool staging_is_sealed(const struct job *job);

/* Of a staging that was sealed: the ids of the target's partitions that get rows, as a JSON array.
 */
const char *staging_partitions(struct arena *arena, const struct job *job);
/* The identity that the target had when the staging began. May be NULL. */
const char *staging_target_identity(const struct job *job);

/* Does not heed the job's stop. If the target refuses while it has none of the rows, as after an
 * ALTER, the staging is unsealed in the checkpoint, and the caller may commit that and load again.
 */
MUST_CHECK enum status staging_publish(struct job *job, bool is_resumed, struct error *err);
/* Unseals it in the checkpoint only. Commit that with the record of what was loaded. */
void staging_published(struct job *job);

/* Ends the job's query and drops the staging tables. Safe to repeat. It must not be sealed. */
MUST_CHECK enum status staging_discard(struct job *job, struct error *err);

/* Every table whose name starts with this is the job's own. */
const char *staging_prefix(const struct job *job);
#endif
