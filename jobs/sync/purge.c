#include "jobs/sync/purge.h"

#include "base/clock.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/sync/names.h"
#include "jobs/sync/table.h"
#include "parser/options.h"

#define BUSY_INSPECTION_SECONDS 60
#define QUIET_INSPECTION_SECONDS 3600

/* With the lock, so that no lower version is still on its way. */
static enum status plan(struct target *target, struct worker *worker, struct purge *purge,
                        struct error *err)
{
    EACH (member, target->members)
        if ((*member)->state != MEMBER_LIVE || target->has_shadow || target->blank)
            return ST_OK;
    TRY(target_open(target, worker, err));
    purge->cluster = target->clauses.cluster;
    purge->ttl = target->writer->foreign ? NULL : target->clauses.ttl;
    purge->purged_at = target->purged_at;
    target->written = false;
    TRY(sync_next_version(target->sync, 0, &purge->below, err));
    purge->below--;
    struct table *table = ARENA_NEW(worker->scratch, struct table);
    purge->table = table;
    return catalog_table(worker->clickhouse, worker->scratch,
                         target_storage(target, worker->scratch), table, err);
}

/* VERIFY tells by tombstones which rows were deleted while it read. */
static enum status is_being_verified(const struct target *target, struct arena *arena,
                                     bool *verified, struct error *err)
{
    struct job_filter filter = {
        .kinds = SET_OF(STATEMENT_VERIFY), .states = SET_OF(JOB_RUNNING), .target = target->name};
    struct job_records records;
    TRY(store_jobs_list(target->sync->job->gateway->store, arena, filter, &records, err));
    EACH (record, records)
        *verified |= !string_equal(record->phase, "waiting");
    return ST_OK;
}

static enum status purge_if_worthwhile(struct target *target, struct worker *worker, bool is_due,
                                       struct error *err)
{
    struct purge purge = {.is_due = is_due};
    bool verified = false;
    pthread_mutex_lock(&target->lock);
    enum status st = plan(target, worker, &purge, err);
    pthread_mutex_unlock(&target->lock);
    if (st != ST_OK || !purge.table || !purge.table->exists)
        return st;
    TRY(is_being_verified(target, worker->scratch, &verified, err));
    if (verified) {
        target->written = true;
        return ST_OK;
    }
    TRY(versioned_purge(worker->clickhouse, worker->scratch, &purge, err));
    if (!purge.merged)
        return ST_OK;
    pthread_mutex_lock(&target->lock);
    target->purged_at = clock_wall();
    target->has_rows &= !purge.deleted; /* Those may have been all. */
    target_record(target);
    pthread_mutex_unlock(&target->lock);
    sync_note(target->sync, "purge", NULL);
    return ST_OK;
}

enum status target_purge(struct target *target, struct worker *worker, struct error *err)
{
    double every = options_seconds(target->sync->job->source.options, "optimize_every", 0);
    double waited = clock_steady() - target->inspected_at;
    bool is_due = every > 0 && waited >= every && (target->written || target->clauses.ttl);
    if (!is_due && waited < (target->written ? BUSY_INSPECTION_SECONDS : QUIET_INSPECTION_SECONDS))
        return ST_OK;
    if (!is_due && every > waited)
        return ST_OK;
    enum status st = purge_if_worthwhile(target, worker, is_due, err);
    target->inspected_at = clock_steady();
    if (st == ST_OK || st == ST_STOPPED)
        return st;
    /* The table reads right all the same. */
    target->written = true;
    sync_note(target->sync, "purge",
              arena_printf(worker->scratch, "could not optimize %s: %s", target->name.table,
                           err->message));
    return ST_OK;
}
