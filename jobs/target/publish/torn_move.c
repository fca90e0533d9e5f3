#include "jobs/target/publish/torn_move.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/target/publish/torn_move.sql.h"
#include "jobs/target/tables.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/sql/template.h"

/* Less than the server's default old_parts_lifetime. */
#define INACTIVE_PART_SECONDS 300

enum verdict { VERDICT_UNKNOWN, VERDICT_NOT_MOVED, VERDICT_MOVED };

struct evidence {
    struct torn_move *move;
    struct arena *arena;
    struct table stage;
    struct table target;
    bool sees_parts;
    bool has_new_blocks;
    bool was_interrupted; /* By a restart of the server, or by an error of Keeper. */
    int64_t age_seconds;
};

static const char *parts_of(struct arena *arena, struct table_name table, const char *partition)
{
    return arena_printf(arena, "system.parts WHERE database = %s AND table = %s%s%s",
                        sql_string(arena, table.database), sql_string(arena, table.table),
                        partition ? " AND partition_id = " : "",
                        partition ? sql_string(arena, partition) : "");
}

static enum status last_blocks(struct arena *arena, const struct step *step, const char *partition,
                               struct rows *rows, bool *is_granted, struct error *err)
{
    enum status st = clickhouse_select(
        step->ch, arena,
        SQL_FILL(arena, LAST_BLOCKS_SQL, "target_parts", parts_of(arena, step->target, partition)),
        2, rows, err);
    *is_granted = st != ST_FAILED || err->code != CH_ACCESS_DENIED;
    return *is_granted ? st : ST_OK;
}

enum status torn_move_prepare(const struct plan *plan, const struct step *step, json_t *partitions,
                              struct error *err)
{
    struct rows rows;
    bool is_granted;
    TRY(last_blocks(plan->arena, step, NULL, &rows, &is_granted, err));
    if (!is_granted)
        return ST_OK;
    const char *id;
    json_t *unused;
    json_object_foreach (partitions, id, unused)
        json_object_set_new(partitions, id, json_integer(-1));
    EACH (row, rows)
        if (json_object_get(partitions, row->items[0]))
            json_object_set_new(partitions, row->items[0], json_integer(integer_of(row->items[1])));
    return ST_OK;
}

/* what is "PART" or "PARTITION ID". */
static enum status drop_staged(const struct torn_move *move, const char *what, const char *id,
                               struct error *err)
{
    struct arena *arena = move->plan->arena;
    struct clickhouse_query drop = {
        .sql = arena_printf(arena, "ALTER TABLE %s DROP %s %s", sql_table(arena, move->step->stage),
                            what, sql_string(arena, id)),
        .settings = options_with(arena, drop_settings(arena), "alter_sync", "1"),
        .id = move->plan->batch};
    return clickhouse_run(move->step->ch, &drop, err);
}

static enum status decide_by_parts(struct evidence *evidence, enum verdict *verdict,
                                   struct error *err)
{
    const struct torn_move *move = evidence->move;
    const struct step *step = move->step;
    struct arena *arena = evidence->arena;
    const json_t *noted =
        json_object_get(json_object_get(step->record, "partitions"), move->partition);
    struct rows last = {0}, copied;
    if (json_is_integer(noted))
        TRY(last_blocks(arena, step, move->partition, &last, &evidence->sees_parts, err));
    if (!evidence->sees_parts)
        return ST_OK;
    evidence->has_new_blocks =
        last.count && integer_of(last.items[0].items[1]) > json_integer_value(noted);
    TRY(clickhouse_select(step->ch, arena,
                          SQL_FILL(arena, COPIED_PARTS_SQL, "stage_parts",
                                   parts_of(arena, step->stage, move->partition), "target_parts",
                                   parts_of(arena, step->target, move->partition), "last_block",
                                   string_of_integer(arena, json_integer_value(noted))),
                          2, &copied, err));
    if (!copied.count)
        return ST_OK;
    *verdict = integer_of(copied.items[0].items[1]) ? VERDICT_MOVED : VERDICT_NOT_MOVED;
    if (*verdict == VERDICT_NOT_MOVED)
        EACH (part, copied)
            TRY(drop_staged(move, "PART", part->items[0], err));
    return ST_OK;
}

/* The target's count alone is no proof, since others may write to it. Nor is finding the staged
 * rows there, since equal rows may have been there before. So VERDICT_MOVED needs both. */
static enum status decide_by_rows(const struct evidence *evidence, enum verdict *verdict,
                                  struct error *err)
{
    const struct torn_move *move = evidence->move;
    const struct step *step = move->step;
    struct arena *arena = evidence->arena;
    int64_t before = json_integer_at(step->record, "rows_before"),
            published = json_integer_at(step->record, "staged") - evidence->stage.rows,
            surplus = evidence->target.rows - before - published - move->kept_rows;
    if (before >= 0 && surplus == 0)
        *verdict = VERDICT_NOT_MOVED;
    if (*verdict || table_has_ttl(&evidence->target))
        return ST_OK;
    struct strings row, columns = shared_columns(arena, &evidence->stage, &evidence->target);
    struct clickhouse_query query = {
        .sql = SQL_FILL(arena, PRESENT_ROWS_SQL, "target", sql_table(arena, step->target), "stage",
                        sql_table(arena, step->stage), "partition", move->partition, "columns",
                        sql_names(arena, columns)),
        .columns = 2};
    TRY(clickhouse_row(step->ch, arena, query, &row, err));
    int64_t present = integer_of(row.items[0]);
    if (!present && integer_of(row.items[1]) >= evidence->target.rows)
        *verdict = VERDICT_NOT_MOVED;
    else if (before >= 0 && surplus == move->rows && present >= move->rows)
        *verdict = VERDICT_MOVED;
    return ST_OK;
}

static enum status gather(struct evidence *evidence, struct error *err)
{
    const struct step *step = evidence->move->step;
    struct strings row;
    TRY(catalog_table(step->ch, evidence->arena, step->stage, &evidence->stage, err));
    TRY(catalog_table(step->ch, evidence->arena, step->target, &evidence->target, err));
    if (!evidence->stage.exists || !evidence->target.exists)
        return error_transient(err, CH_UNKNOWN_TABLE, "%s or its staging table is missing",
                               plain_table(evidence->arena, step->target));
    TRY(clickhouse_row(
        step->ch, evidence->arena,
        (struct clickhouse_query){.sql = "SELECT toUnixTimestamp(now()), uptime()", .columns = 2},
        &row, err));
    int64_t sealed_at = json_integer_at(step->record, "sealed_at");
    evidence->age_seconds = sealed_at ? integer_of(row.items[0]) - sealed_at : 0;
    evidence->was_interrupted =
        step_has_flag(step, "in_doubt") ||
        (sealed_at && integer_of(row.items[1]) <= evidence->age_seconds + 1);
    return ST_OK;
}

static enum status decide(struct evidence *evidence, enum verdict *verdict, struct error *err)
{
    struct engine engine = engine_of(evidence->target.engine);
    TRY(decide_by_parts(evidence, verdict, err));
    if (!*verdict && evidence->move->is_committed)
        *verdict = VERDICT_MOVED;
    /* Parts that Keeper has accepted may still be on their way through the queue. */
    if (*verdict || (!evidence->move->in_step && evidence->was_interrupted))
        return ST_OK;
    if (evidence->sees_parts && !evidence->has_new_blocks)
        *verdict = VERDICT_NOT_MOVED;
    else if (!engine.merges_rows)
        TRY(decide_by_rows(evidence, verdict, err));
    bool would_show = !engine.replication ||
                      (evidence->sees_parts && evidence->age_seconds < INACTIVE_PART_SECONDS);
    /* Where equal rows replace each other, a second move does no harm. */
    if (!*verdict && ((would_show && !evidence->was_interrupted) || engine.replaces_rows))
        *verdict = VERDICT_NOT_MOVED;
    return ST_OK;
}

enum status torn_move_repair(struct torn_move *move, bool *is_moved, struct error *err)
{
    struct evidence evidence = {.move = move, .arena = move->plan->arena};
    enum verdict verdict = VERDICT_UNKNOWN;
    TRY(gather(&evidence, err));
    TRY(decide(&evidence, &verdict, err));
    if (verdict == VERDICT_UNKNOWN)
        return error_set(err, CH_ABORTED,
                         "Moving partition %s to %s was interrupted, and whether it arrived cannot "
                         "be told%s",
                         move->partition, plain_table(evidence.arena, move->step->target),
                         !move->in_step        ? " without the grant SYSTEM SYNC REPLICA"
                         : evidence.sees_parts ? ""
                                               : " without the grant SELECT ON system.parts");
    *is_moved = verdict == VERDICT_MOVED;
    enum status st = *is_moved ? drop_staged(move, "PARTITION ID", move->partition, err) : ST_OK;
    if (st != ST_FAILED || err->code != CH_ACCESS_DENIED)
        return st;
    move->kept_rows += move->rows;
    return ST_OK;
}
