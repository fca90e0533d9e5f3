/* MOVE PARTITION adds the parts to the target and then takes them from the stage. A server that is
 * killed in between comes back with both. The copies have the same hash, and new block numbers. */
#include "jobs/target/torn_move.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/quote.h"

static const char *parts_of(struct arena *arena, struct table_name table)
{
    return arena_printf(arena, "system.parts WHERE database = %s AND table = %s",
                        sql_string(arena, table.database), sql_string(arena, table.table));
}

enum status torn_move_prepare(struct clickhouse *ch, struct arena *arena, const struct step *step,
                              json_t *partitions, struct error *err)
{
    struct rows rows;
    enum status st = clickhouse_select(
        ch, arena,
        arena_printf(arena,
                     "SELECT partition_id, max(max_block_number) FROM %s AND active GROUP BY 1",
                     parts_of(arena, step->target)),
        &rows, err);
    if (st == ST_FAILED && err->code == CH_ACCESS_DENIED)
        return ST_OK;
    TRY(st);
    const char *id;
    json_t *unused;
    json_object_foreach (partitions, id, unused)
        json_object_set_new(partitions, id, json_integer(-1));
    EACH (row, rows)
        if (json_object_get(partitions, row->items[0]))
            json_object_set_new(partitions, row->items[0], json_integer(integer_of(row->items[1])));
    return ST_OK;
}

/* A merge since the restart leaves its inputs listed for some minutes, as inactive parts. */
enum status torn_move_repair(struct clickhouse *ch, struct arena *arena, const struct step *step,
                             const char *partition, bool *is_moved, struct error *err)
{
    const json_t *last_block =
        json_object_get(json_object_get(step->notes, "partitions"), partition);
    const char *id = sql_string(arena, partition), *stage = sql_table(arena, step->stage);
    struct rows copied;
    if (!json_is_integer(last_block))
        return ST_OK;
    TRY(clickhouse_select(
        ch, arena,
        arena_printf(arena,
                     "SELECT name, sum(rows) OVER () >= (SELECT sum(rows) FROM %1$s AND "
                     "partition_id = %3$s AND active) "
                     "FROM %1$s AND partition_id = %3$s AND rows > 0 AND hash_of_all_files IN "
                     "(SELECT hash_of_all_files FROM %2$s AND "
                     "partition_id = %3$s AND min_block_number > %4$lld)",
                     parts_of(arena, step->stage), parts_of(arena, step->target), id,
                     json_integer_value(last_block)),
        &copied, err));
    *is_moved = copied.count && integer_of(copied.items[0].items[1]);
    if (*is_moved)
        return clickhouse_execute(
            ch, arena_printf(arena, "ALTER TABLE %s DROP PARTITION ID %s", stage, id), err);
    EACH (part, copied)
        TRY(clickhouse_execute(ch,
                               arena_printf(arena, "ALTER TABLE %s DROP PART %s", stage,
                                            sql_string(arena, part->items[0])),
                               err));
    return ST_OK;
}
