/* Removing tombstones and expired rows. One may go only when no older version of its key is left,
 * so the table is merged whole first, and only what was in it by then is removed. */
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "jobs/mongo/sync.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/tables/versioned.h"
#include "rewriter/tables/widen.h"

#include <inttypes.h>

#define BUSY_INSPECTION_SECONDS 60
#define QUIET_INSPECTION_SECONDS 3600
#define LONGEST_STAY_SECONDS 86400
#define FEWEST_WORTH_A_MERGE 1000
#define ROWS_PER_DEAD_ROW 5

struct purge {
    struct table_name table;
    const char *local; /* With any ON CLUSTER. */
    const char *dead;
    uint64_t version;
};

/* With the turn, so that no lower version is still on its way. */
static enum status plan(struct target *target, struct hand *hand, struct purge *purge,
                        struct error *err)
{
    struct arena *arena = hand->scratch;
    const char *cluster = target->clauses.cluster;
    EACH (member, target->members)
        if ((*member)->state != MEMBER_LIVE || target->shadowed || target->blank)
            return ST_OK;
    TRY(target_open(target, hand, err));
    struct table_name local = local_table(arena, &target->sink->table, &cluster);
    purge->table = target_storage(target, arena);
    purge->local =
        arena_printf(arena, "%s%s", sql_table(arena, local), on_cluster_sql(arena, cluster));
    purge->dead =
        synced_dead_sql(arena, target->sink->schema->rules.foreign ? NULL : target->clauses.ttl,
                        string_of_integer(arena, (int64_t)clock_wall()));
    target->written = false;
    return sync_next_version(target->sync, 0, &purge->version, err);
}

/* VERIFY tells by tombstones which documents were deleted while it read. */
static enum status is_being_verified(const struct target *target, struct arena *arena,
                                     bool *verified, struct error *err)
{
    const char *found;
    TRY(store_value(
        target->sync->job->gateway->store, arena,
        "SELECT 1 FROM job WHERE kind = 'verify' AND state = 'running' AND phase != 'waiting' "
        "AND target_database = ?1 AND target_table = ?2",
        STRINGS(target->name.database, target->name.table), &found, err));
    *verified = found;
    return ST_OK;
}

static enum status run(struct hand *hand, const char *sql, struct error *err)
{
    struct options settings =
        settings_of(hand->scratch, "optimize_throw_if_noop=1 optimize_skip_merged_partitions=0 "
                                   "alter_sync=1 mutations_sync=1");
    return clickhouse_run(hand->clickhouse,
                          &(struct clickhouse_query){.sql = sql, .settings = settings}, err);
}

static enum status purge_if_worthwhile(struct target *target, struct hand *hand, bool is_due,
                                       struct error *err)
{
    struct arena *arena = hand->scratch;
    struct purge purge = {0};
    struct rows counts;
    int64_t dead = 0;
    pthread_mutex_lock(&target->turn);
    enum status st = plan(target, hand, &purge, err);
    pthread_mutex_unlock(&target->turn);
    if (st != ST_OK || !purge.local)
        return st;
    bool verified;
    TRY(is_being_verified(target, arena, &verified, err));
    if (verified) {
        target->written = true;
        return ST_OK;
    }
    if (target->versioned) {
        TRY(clickhouse_select(hand->clickhouse, arena,
                              arena_printf(arena,
                                           "SELECT countIf(%s), count() FROM %s SETTINGS final = 0",
                                           purge.dead, sql_table(arena, purge.table)),
                              &counts, err));
        dead = integer_of(counts.items[0].items[0]);
        is_due |= dead >= FEWEST_WORTH_A_MERGE &&
                  dead * ROWS_PER_DEAD_ROW >= integer_of(counts.items[0].items[1]);
        is_due |= dead && clock_wall() - target->purged_at > LONGEST_STAY_SECONDS;
    }
    if (!is_due)
        return ST_OK;
    TRY(run(hand, arena_printf(arena, "OPTIMIZE TABLE %s FINAL", purge.local), err));
    if (dead)
        TRY(run(hand,
                arena_printf(arena, "ALTER TABLE %s DELETE WHERE %s AND _version < %" PRIu64,
                             purge.local, purge.dead, purge.version - 1),
                err));
    pthread_mutex_lock(&target->turn);
    target->purged_at = clock_wall();
    target->has_rows &= !dead; /* Those may have been all. */
    target_record(target);
    pthread_mutex_unlock(&target->turn);
    sync_note(target->sync, "purge", NULL);
    return ST_OK;
}

enum status target_purge(struct target *target, struct hand *hand, struct error *err)
{
    double every = options_seconds(target->sync->job->source.options, "optimize_every", 0);
    double waited = clock_steady() - target->inspected_at;
    bool is_due = every > 0 && waited >= every && (target->written || target->clauses.ttl);
    if (!is_due && waited < (target->written ? BUSY_INSPECTION_SECONDS : QUIET_INSPECTION_SECONDS))
        return ST_OK;
    if (!is_due && every > waited)
        return ST_OK;
    enum status st = purge_if_worthwhile(target, hand, is_due, err);
    target->inspected_at = clock_steady();
    if (st == ST_OK || st == ST_STOPPED)
        return st;
    /* The table reads right all the same. */
    target->written = true;
    sync_note(
        target->sync, "purge",
        arena_printf(hand->scratch, "could not optimize %s: %s", target->name.table, err->message));
    return ST_OK;
}
