#include "connectors/clickhouse/replicas.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"

enum status replicas_pin(struct clickhouse *ch, struct error *err)
{
    if (*ch->server)
        return ST_OK;
    struct strings row;
    struct clickhouse_query query = {
        .sql = "SELECT serverUUID(), greatest(toUInt64(getSetting('alter_sync')), 1), "
               "toString(getSetting('insert_quorum'))",
        .columns = 3};
    TRY(clickhouse_row(ch, ch->arena, query, &row, err));
    snprintf(ch->server, sizeof ch->server, "%s", row.items[0]);
    if (!string_in(row.items[2], "0 1"))
        ch->quorum =
            string_equal(row.items[2], "auto") ? QUORUM_MAJORITY : (int)integer_of(row.items[2]);
    ch->alter_sync = ch->quorum ? 2 : (int)integer_of(row.items[1]);
    return ST_OK;
}

bool table_has_replicas(const struct table *table)
{
    struct engine engine = engine_of(table->engine);
    return table->database_replicates || engine.replication || engine.kind == ENGINE_DISTRIBUTED;
}

enum status replicas_catch_up(struct clickhouse *ch, const struct table *table, bool *in_step,
                              struct error *err)
{
    *in_step = true;
    if (!engine_of(table->engine).replication)
        return ST_OK;
    struct arena *arena = arena_new();
    struct clickhouse_query query = {.sql =
                                         arena_printf(arena, "SYSTEM SYNC REPLICA %s LIGHTWEIGHT",
                                                      sql_table(arena, table->name)),
                                     .settings = settings_of(arena, "receive_timeout=10")};
    enum status st = clickhouse_run(ch, &query, err);
    if (st == ST_FAILED && (err->code == CH_ACCESS_DENIED || err->code == CH_READONLY)) {
        *in_step = false;
        st = ST_OK;
    } else if (st == ST_RETRY && err->code == CH_TIMEOUT_EXCEEDED) {
        error_fill(err, CH_ABORTED, "This replica of %s has yet to fetch rows from another one",
                   plain_table(arena, table->name));
        st = error_classify(err, ST_RETRY, ORIGIN_CLICKHOUSE, CAUSE_UNAVAILABLE);
    }
    arena_free(arena);
    return st;
}
