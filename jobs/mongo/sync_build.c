/* Making a target's table ready for a copy. */
#include "base/clock.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/mongo/sync.h"
#include "parser/quote.h"
#include "rewriter/tables/versioned.h"
#include "rewriter/tables/widen.h"

static void remember_identity(struct target *target)
{
    pthread_mutex_lock(&target->sync->mutex);
    target->identity = arena_strdup(target->sync->arena, target->sink->table.identity);
    pthread_mutex_unlock(&target->sync->mutex);
}

enum status member_begin_copy(struct synced_member *member, struct hand *hand, bool in_place,
                              struct error *err)
{
    struct target *target = member->target;
    const char *highest;
    member->copy_version = 0;
    if (in_place && target->versioned) {
        TRY(clickhouse_value(
            hand->clickhouse, hand->scratch,
            arena_printf(hand->scratch,
                         "SELECT max(_version) FROM %s WHERE _version < 0x4000000000000000",
                         sql_table(hand->scratch, target->sink->table.name)),
            &highest, err));
        TRY(sync_next_version(target->sync, (uint64_t)integer_of(highest), &member->copy_version,
                              err));
    }
    TRY(sync_now(target->sync, hand, &member->since, err));
    member->rows = 0;
    member->began_here = true;
    member->overlapped = false;
    member->state = MEMBER_COPYING;
    return ST_OK;
}

/* Where the rows go: to a new table, into an empty one, into a shadow, or over the old rows. */
static enum status plan_build(struct target *target, struct hand *hand, const struct design *design,
                              struct strings *script, bool *in_place, struct error *err)
{
    struct arena *arena = hand->scratch;
    const struct table *stored = &design->stored;
    const char *cluster = target->clauses.cluster;
    struct table_name shadow = target_shadow(target, arena);
    bool has_rows = false;
    bool had_shadow = target->shadowed;
    if (stored->exists)
        TRY(catalog_has_rows(hand->clickhouse, arena, stored->name, &has_rows, err));
    target->shadowed = stored->exists && !target->clustered && (has_rows || !design->adopts);
    *in_place = design->adopts && !target->shadowed && (has_rows || target->clustered);

    struct table_name local = stored->exists ? local_table(arena, stored, &cluster) : stored->name;
    if (had_shadow)
        PUSH(arena, *script, drop_table_sql(arena, shadow, NULL));
    if (stored->exists && !design->adopts && !target->shadowed) {
        PUSH(arena, *script, drop_table_sql(arena, stored->name, cluster));
        PUSH(arena, *script, drop_table_sql(arena, local, cluster));
    }
    if (!design->adopts)
        return design_script(target, hand, design, target->shadowed ? shadow : stored->name, script,
                             err);
    if (target->shadowed)
        PUSH(arena, *script,
             arena_printf(arena, "CREATE TABLE %s AS %s COMMENT %s", sql_table(arena, shadow),
                          sql_table(arena, stored->name), sql_string(arena, stored->comment)));
    else if (has_rows && !target->versioned)
        PUSH(arena, *script,
             arena_printf(arena, "TRUNCATE TABLE %s%s", sql_table(arena, local),
                          on_cluster_sql(arena, cluster)));
    return ST_OK;
}

static enum status explain_build(struct target *target, struct hand *hand,
                                 const struct design *design, struct strings ddl,
                                 struct strings *script, struct error *err)
{
    struct arena *arena = target->sync->job->arena;
    struct table table = design->stored;
    table.columns = design->adopts ? table.columns : design->columns;
    EACH (sql, ddl)
        PUSH(arena, *script, arena_strdup(arena, *sql));
    if (target->has_view)
        PUSH(arena, *script, target_view_sql(target, arena, table.columns));
    return target->blank ? ST_OK : sink_explain(target->sink, hand, &table, arena, script, err);
}

static void note_table(struct target *target, struct arena *arena)
{
    if (target->versioned && !target->in_versions)
        sync_note(target->sync, "final",
                  arena_printf(arena,
                               "read %s with FINAL; a table of yours named %s" VERSIONS_SUFFIX
                               " would get a view that does it",
                               target->name.table, target->name.table));
}

enum status target_build(struct target *target, struct hand *hand, struct strings *script,
                         struct error *err)
{
    struct design design;
    struct strings ddl = {0};
    bool in_place;
    target->sink = NULL;
    TRY(design_inspect(target, hand, &design, err));
    TRY(design_check(target, hand, &design, err));
    TRY(plan_build(target, hand, &design, &ddl, &in_place, err));
    if (script)
        return explain_build(target, hand, &design, ddl, script, err);

    target->spoiled = target->outgrown = target->has_rows = false;
    /* Saved first, so that a shadow is always known to whoever cleans up. */
    target_record(target);
    target_record_columns(target, hand->scratch, (struct columns){0});
    if (target->shadowed)
        TRY(sync_save(target->sync, err));
    if (!design.stored.exists)
        TRY(catalog_ensure_database(hand->clickhouse, hand->scratch, target->name.database,
                                    target->clauses.cluster, err));
    TRY(hand_run_script(hand, ddl, err));
    TRY(target_open_sink(target, hand, err));
    remember_identity(target);
    target_record_sink(target);
    note_table(target, hand->scratch);
    EACH (member, target->members)
        TRY(member_begin_copy(*member, hand, in_place, err));
    target->needs_design &= target->shadowed;
    target->needs_build = false;
    target->purged_at = clock_wall();
    target_record(target);
    return sync_save(target->sync, err);
}
