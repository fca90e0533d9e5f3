/* The runner of SYNC TABLE and SYNC DATABASE, and what the statement itself checks and builds. */
#include "base/error.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/sync/attempt.h"
#include "jobs/sync/build.h"
#include "jobs/sync/control.h"
#include "jobs/sync/members.h"
#include "jobs/sync/table.h"
#include "jobs/sync/upgrade.h"
#include "parser/options.h"

#define TABLES_BUILT_BY_THE_STATEMENT 32

static enum status join_first_members(struct sync *sync, struct worker *worker, struct error *err)
{
    struct job *job = sync->job;
    const struct change_source_ops *ops = sync->ops;
    struct source_place place = ops->place(job->arena, &job->source);
    struct strings names = {0};
    if (job->statement.target.table)
        PUSH(job->arena, names, place.table);
    else if (place.table)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "The location names a %s. For SYNC DATABASE, end it at %s",
                         ops->table_noun, place.database);
    EACH (member, job->statement.members)
        PUSH(job->arena, names, member->name);
    EACH (name, names)
        TRY(sync_require(sync, worker, *name, err));
    json_object_set_new(job->checkpoint, "open", json_boolean(!names.count));
    if (!names.count)
        TRY(ops->list(worker->source, job->arena, &names, err));
    if (!names.count && !options_flag(job->source.options, "allow_empty", true))
        return error_set(err, CH_UNKNOWN_TABLE, "%s has no %s in %s", ops->system, ops->table_noun,
                         place.database);
    EACH (name, names)
        TRY(sync_join(sync, *name, err));
    return ST_OK;
}

static enum status set_up(struct job *job, struct strings *script, struct error *err)
{
    struct sync *sync = sync_load(job, job->arena);
    struct worker *worker = worker_new(job->arena, &job->source, job->clickhouse, job->stop);
    TRY(join_first_members(sync, worker, err));
    struct subscription subscription = sync_subscription(sync, job->arena);
    TRY(sync->ops->check(worker->source, worker->scratch, &subscription, err));
    TRY(sync_mark_start(sync, worker->source, err));

    if (!script && !sync->targets.count)
        TRY(catalog_ensure_database(job->clickhouse, job->arena, job->statement.target.database,
                                    job->statement.clauses.cluster, err));
    for (size_t i = 0; i < sync->targets.count && (script || i < TABLES_BUILT_BY_THE_STATEMENT);
         i++) {
        struct target *target = sync->targets.items[i];
        enum status st = target_build(target, worker, script, err);
        /* A table that nobody named is no reason to refuse the rest. The job reports it. */
        if (st == ST_FAILED && sync_is_open(sync) && !script && i > 0)
            st = ST_OK;
        if (st == ST_FAILED && !job->statement.target.table)
            error_prefix(err, "Table %s: ", target->name.table);
        TRY(st);
        arena_reset(worker->scratch);
    }
    return ST_OK;
}

static enum status prepare(struct job *job, struct error *err)
{
    return set_up(job, NULL, err);
}

/* A failed job keeps its shadows and what the source holds for it, since it may be resumed. */
static enum status clean(struct job *job, bool cancelled, struct error *err)
{
    if (!cancelled)
        return ST_OK;
    struct sync *sync = sync_load(job, job->arena);
    struct subscription subscription = sync_subscription(sync, job->arena);
    if (sync->ops->release)
        TRY(sync->ops->release(sync->ops->connect(job->arena, &job->source, job->stop), job->arena,
                               &subscription, err));
    EACH (target, sync->targets)
        TRY(target_drop_shadow(*target, job->clickhouse, job->arena, err));
    return ST_OK;
}

const struct runner change_sync_runner = {.checkpoint_version = SYNC_CHECKPOINT_VERSION,
                                          .upgrade = sync_upgrade,
                                          .can_replace = true,
                                          .prepare = prepare,
                                          .explain = set_up,
                                          .run = sync_run,
                                          .clean = clean,
                                          .alter = sync_alter,
                                          .resume = sync_resume,
                                          .show_tables = sync_show_tables};
