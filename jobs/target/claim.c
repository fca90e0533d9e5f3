#include "jobs/target/claim.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/replicas.h"
#include "jobs/store/vault.h"
#include "jobs/target/claim.sql.h"
#include "jobs/target/ledger.h"
#include "jobs/target/shards.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/sql/template.h"

#define LOST "chgate: a later job has claimed the table"
#define ID_BYTES 8
#define GRACE_SECONDS 2.0

static const char *query_id_of(const struct ledger *ledger, int64_t epoch)
{
    return arena_printf(ledger->arena, "chgate_%.16s_%lld",
                        ledger_digest(ledger->arena, ledger->table), (long long)epoch);
}

/* A query on another replica cannot be ended from here. So this waits, with an empty mutation,
 * until every replica has the claim, and then gives an insert that had just passed its fence time
 * to finish. */
static enum status await_other_replicas(const struct ledger *ledger, struct error *err)
{
    struct clickhouse_query query = {
        .sql = arena_printf(ledger->arena, "ALTER TABLE %s DELETE WHERE 0",
                            sql_table(ledger->arena, ledger->name)),
        .settings = settings_of(ledger->arena, "mutations_sync=2 max_execution_time=10")};
    /* A failure means that a replica is down, and that one runs no insert. */
    if (clickhouse_run(ledger->ch, &query, err) == ST_STOPPED)
        return ST_STOPPED;
    return stop_sleep(ledger->ch->stop, GRACE_SECONDS, err);
}

enum status claim_table(struct job *job, struct clickhouse *ch, struct arena *arena,
                        struct table_name name, const struct table *table, int64_t after,
                        struct claim *claim, struct error *err)
{
    struct ledger ledger;
    bool in_step;
    TRY(ledger_locate(ch, arena, table, &ledger, err));
    /* Claims have epochs of their own, and are no part of the table's history. */
    ledger.table = arena_printf(arena, "writer of %s", plain_table(arena, name));
    ledger.identity = "";
    TRY(ledger_join(&ledger, err));
    TRY(ledger_read(&ledger, after, "", 0, err));
    int64_t last = ledger.last_epoch > after ? ledger.last_epoch : after;
    const char *earlier_server =
        ledger.batches.count
            ? json_text_at(ledger.batches.items[ledger.batches.count - 1].detail, "server")
            : ch->server;
    struct ledger_batch batch = {random_hex(arena, ID_BYTES),
                                 ledger.table,
                                 "",
                                 job->id,
                                 last + 1,
                                 .detail =
                                     json_owned(arena, json_pack("{ss}", "server", ch->server))};

    /* The last holder may have crashed before it ended its own predecessor's query. */
    if (last > 1)
        TRY(clickhouse_end(ch, query_id_of(&ledger, last - 1), err));
    TRY(ledger_seal(&ledger, job->gateway->store, &batch, err));
    TRY(ledger_read(&ledger, batch.epoch, "", 0, err));
    if (!ledger.batches.count)
        return ledger_is_incomplete(&ledger, err);
    if (!ledger_find(&ledger, batch.id))
        return error_transient(err, CH_ABORTED, "Another job claimed %s at the same moment",
                               plain_table(arena, name));
    if (last)
        TRY(clickhouse_end(ch, query_id_of(&ledger, last), err));
    if (!string_equal(earlier_server, ch->server) || (ledger.node && last != after))
        TRY(await_other_replicas(&ledger, err));
    if (last)
        TRY(replicas_catch_up(ch, table, &in_step, err));
    *claim = (struct claim){batch.epoch, query_id_of(&ledger, batch.epoch),
                            SQL_FILL(arena, FENCE_SQL, "ledger", sql_table(arena, ledger.name),
                                     "table", ledger.table, "epoch",
                                     string_of_integer(arena, batch.epoch), "lost", LOST),
                            ledger.node};
    return ST_OK;
}

enum status claim_check(const struct claim *claim, struct clickhouse *ch, struct arena *arena,
                        struct error *err)
{
    const char *passed;
    return clickhouse_value(client_of_node(arena, ch, claim->node), arena,
                            arena_printf(arena, "SELECT %s", claim->fence), &passed, err);
}

bool claim_was_lost(const struct error *err)
{
    return error_is_guard(err, LOST);
}
