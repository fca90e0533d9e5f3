/* A tombstone may go only when no older version of its key is left. So the table is merged whole
 * first, and only what was in it by then is deleted. */
#include "base/clock.h"
#include "base/text.h"
#include "jobs/target/versioned/versioned.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/tables/widen.h"

#include <inttypes.h>

#define LONGEST_STAY_SECONDS 86400
#define FEWEST_WORTH_A_MERGE 1000
#define ROWS_PER_DEAD_ROW 5

#define MERGING "optimize_throw_if_noop=1 optimize_skip_merged_partitions=0 alter_sync=1"
#define ON_EVERY_REPLICA "mutations_sync=2 max_execution_time=60"

static enum status run(struct clickhouse *ch, struct arena *arena, const char *settings,
                       const char *sql, struct error *err)
{
    return clickhouse_run(
        ch, &(struct clickhouse_query){.sql = sql, .settings = settings_of(arena, settings)}, err);
}

static enum status count_dead(struct clickhouse *ch, struct arena *arena, struct purge *purge,
                              const char *is_dead, int64_t *dead, struct error *err)
{
    struct rows counts;
    TRY(clickhouse_select(ch, arena,
                          arena_printf(arena,
                                       "SELECT countIf(%s), count() FROM %s SETTINGS final = 0",
                                       is_dead, sql_table(arena, purge->table->name)),
                          2, &counts, err));
    if (counts.count != 1)
        return ST_OK;
    *dead = integer_of(counts.items[0].items[0]);
    purge->is_due |= *dead >= FEWEST_WORTH_A_MERGE &&
                     *dead * ROWS_PER_DEAD_ROW >= integer_of(counts.items[0].items[1]);
    purge->is_due |= *dead && clock_wall() - purge->purged_at > LONGEST_STAY_SECONDS;
    return ST_OK;
}

enum status versioned_purge(struct clickhouse *ch, struct arena *arena, struct purge *purge,
                            struct error *err)
{
    const char *cluster = purge->cluster;
    struct table_name name = local_table(arena, purge->table, &cluster);
    const char *local =
        arena_printf(arena, "%s%s", sql_table(arena, name), on_cluster_sql(arena, cluster));
    const char *is_dead =
        synced_dead_sql(arena, purge->ttl, string_of_integer(arena, (int64_t)clock_wall()));
    struct engine engine = engine_of(purge->table->engine);
    int64_t dead = 0;
    if (columns_find(purge->table->columns, "_deleted"))
        TRY(count_dead(ch, arena, purge, is_dead, &dead, err));
    if (!purge->is_due)
        return ST_OK;
    /* A replica merges only the parts that it has fetched, but deletes from all. An empty mutation
     * ends when every replica has every part, and unlike SYSTEM SYNC REPLICA needs no more grants.
     */
    if (dead && (engine.replication || engine.kind == ENGINE_DISTRIBUTED))
        TRY(run(ch, arena, ON_EVERY_REPLICA,
                arena_printf(arena, "ALTER TABLE %s DELETE WHERE 0", local), err));
    TRY(run(ch, arena, MERGING, arena_printf(arena, "OPTIMIZE TABLE %s FINAL", local), err));
    if (dead)
        TRY(run(ch, arena, "mutations_sync=1",
                arena_printf(arena, "ALTER TABLE %s DELETE WHERE %s AND _version < %" PRIu64, local,
                             is_dead, purge->below),
                err));
    purge->merged = true;
    purge->deleted = dead > 0;
    return ST_OK;
}
