/* jobs/target/publish/staging.h: the tables that a batch is written to before it is published.
 *
 * Moving a partition fires no materialized view, so each view is cloned, to fill a staging table of
 * its own. The plan lives in the job's checkpoint. Each staging has names of its own, so a writer
 * of an earlier one cannot reach it. Queries that write to staging carry the job's id as their
 * query id, so that a later attempt can end them. */
#ifndef JOBS_TARGET_PUBLISH_STAGING_H
#define JOBS_TARGET_PUBLISH_STAGING_H
#include "jobs/target/publish/plan.h"

/* In the checkpoint: a rename found the target's name taken, as by a table that is detached. */
#define NAME_TAKEN_KEY "name_taken"

struct staging {
    struct table_name entry; /* Insert here. */
    /* An insert's written_rows counts other tables' rows too; ask staging_rows. */
    bool fans_out;
};

enum publish_mode publish_mode_of(struct options options);

/* Each discards an earlier staging and saves the job. With a script, it changes nothing and adds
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
/* False for a missing target that will have replicas, or whose name was found taken. Create that
 * under its own name. */
bool staging_can_rename(const struct job *job, const struct table *target, const char *storage);

/* How many rows the target is about to get. */
MUST_CHECK enum status staging_rows(struct job *job, int64_t *rows, struct error *err);
bool staging_is_sealed(const struct job *job);

/* Ends the job's query and drops the staging tables. Safe to repeat. It must not be sealed. */
MUST_CHECK enum status staging_discard(struct job *job, struct error *err);

/* Every table whose name starts with this is the job's own. */
const char *staging_prefix(const struct job *job);

/* The quoted tables and the shards' URLs that a load into the target writes to. */
struct staging_reach {
    struct strings tables;
    struct strings urls;
};
MUST_CHECK enum status staging_reach(struct job *job, struct arena *arena,
                                     const struct table *target, struct staging_reach *reach,
                                     struct error *err);
#endif
