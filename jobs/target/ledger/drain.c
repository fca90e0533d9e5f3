#include "jobs/target/ledger/drain.h"

#include "base/error.h"
#include "base/text.h"
#include "jobs/target/ledger/drain.sql.h"
#include "jobs/target/tables.sql.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/sql/template.h"
#include "rewriter/tables/widen.h"

#define POLLS 10
#define POLL_SECONDS 0.2
#define STALE_OR_NOT "max_replica_delay_for_distributed_queries=0 "
#define THOSE_THAT_ANSWER STALE_OR_NOT "skip_unavailable_shards=1"
#define ALL_OF_THEM STALE_OR_NOT "skip_unavailable_shards=0"

struct search {
    const struct drain *drain;
    const char *cluster;
    const char *server;
    const char *running_sql;
};

bool drain_is_local(const struct drain *drain, const struct ledger_batch *earlier)
{
    return !drain->ledger->replicates ||
           string_equal(json_text_at(earlier->detail, "server"), drain->ledger->ch->server);
}

static enum status ask(const struct ledger *ledger, const char *sql, const char *settings,
                       size_t columns, struct rows *rows, struct error *err)
{
    struct clickhouse_query query = {
        .sql = sql, .settings = settings_of(ledger->arena, settings), .columns = columns};
    return clickhouse_collect(ledger->ch, ledger->arena, query, rows, err);
}

static enum status find_cluster(const struct drain *drain, const char **cluster, struct error *err)
{
    const struct ledger *ledger = drain->ledger;
    size_t size;
    if (ledger->node)
        local_table(ledger->arena, drain->table, cluster);
    else if (ledger->home.database_replicates)
        *cluster = ledger->name.database;
    else
        TRY(clickhouse_value(ledger->ch, ledger->arena, CLUSTER_OF_REPLICAS_SQL, cluster, err));
    if (!*cluster)
        return error_transient(err, CH_ABORTED, "No cluster lists the replicas. Define one");
    if (**cluster != '{' || (size = strlen(*cluster)) < 2)
        return ST_OK;
    const char *macro =
        sql_string(ledger->arena, arena_copy(ledger->arena, *cluster + 1, size - 2));
    return clickhouse_value(ledger->ch, ledger->arena,
                            arena_printf(ledger->arena, "SELECT getMacro(%s)", macro), cluster,
                            err);
}

/* A server that does not answer is harmless only if it is no replica any more. */
static enum status require_all_replicas(const struct search *search, size_t answered,
                                        struct error *err)
{
    const struct ledger *ledger = search->drain->ledger;
    const char *total = NULL;
    enum status st = clickhouse_value(ledger->ch, ledger->arena,
                                      SQL_FILL(ledger->arena, LEDGER_REPLICAS_SQL, "database",
                                               ledger->name.database, "name", ledger->name.table),
                                      &total, err);
    if (st == ST_STOPPED || (integer_of(total) > 0 && answered >= (size_t)integer_of(total)))
        return st;
    return error_transient(
        err, CH_ABORTED,
        "Server %s, which ran it, does not answer in cluster %s. Start it. If it "
        "is gone for good, run SYSTEM DROP REPLICA, and grant the job's owner "
        "SELECT ON system.replicas",
        search->server, search->cluster);
}

static enum status check_server(const struct search *search, bool *is_over, struct error *err)
{
    const struct ledger *ledger = search->drain->ledger;
    struct rows fenced, servers;
    struct strings numbers = {0}, replicas = {0};
    TRY(ask(ledger,
            SQL_FILL(ledger->arena, REPLICAS_WITH_CLAIM_SQL, "cluster", search->cluster, "ledger",
                     sql_table(ledger->arena, ledger->name), "table", ledger->table, "batch",
                     search->drain->own->id),
            THOSE_THAT_ANSWER, 1, &fenced, err));
    EACH (row, fenced)
        PUSH(ledger->arena, numbers, row->items[0]);
    TRY(ask(ledger, search->running_sql, THOSE_THAT_ANSWER, 3, &servers, err));
    EACH (row, servers) {
        bool is_fenced = strings_contain(numbers, row->items[0]);
        if (string_equal(row->items[1], search->server)) {
            *is_over = is_fenced && !integer_of(row->items[2]);
            return ST_OK;
        }
        if (is_fenced && !strings_contain(replicas, row->items[1]))
            PUSH(ledger->arena, replicas, row->items[1]);
    }
    *is_over = true;
    return require_all_replicas(search, replicas.count, err);
}

/* A shard's part of an insert can outlive the query that sent it. */
static enum status check_shards(const struct search *search, bool *is_over, struct error *err)
{
    struct rows servers;
    TRY(ask(search->drain->ledger, search->running_sql, ALL_OF_THEM, 3, &servers, err));
    *is_over = servers.count > 0;
    EACH (row, servers)
        *is_over &= !integer_of(row->items[2]);
    return ST_OK;
}

static enum status await_inserts(const struct drain *drain, const struct ledger_batch *earlier,
                                 const char *query_id, struct error *err)
{
    const struct ledger *ledger = drain->ledger;
    struct search search = {drain, .server = json_text_at(earlier->detail, "server")};
    TRY(find_cluster(drain, &search.cluster, err));
    search.running_sql = SQL_FILL(ledger->arena, RUNNING_INSERTS_SQL, "cluster", search.cluster,
                                  "prefix", arena_printf(ledger->arena, "%s_", query_id));
    for (int poll = 0; poll < POLLS; poll++) {
        bool is_over = true;
        if (!drain_is_local(drain, earlier))
            TRY(check_server(&search, &is_over, err));
        if (is_over && ledger->node)
            TRY(check_shards(&search, &is_over, err));
        if (is_over)
            return ST_OK;
        TRY(stop_sleep(ledger->ch->stop, POLL_SECONDS, err));
    }
    return error_transient(err, CH_ABORTED,
                           "Query %s is still running, or its replica has yet to fetch %s",
                           query_id, plain_table(ledger->arena, ledger->name));
}

/* The server refuses the id of another user's query for as long as that runs. */
static enum status end_inserts(const struct ledger *ledger, const struct ledger_batch *earlier,
                               const char *query_id, struct error *err)
{
    for (int64_t i = 0; i < json_integer_at(earlier->detail, "workers"); i++)
        TRY(clickhouse_end(ledger->ch,
                           arena_printf(ledger->arena, "%s_%lld", query_id, (long long)i), err));
    return clickhouse_end(ledger->ch, query_id, err);
}

enum status drain_claim(const struct drain *drain, const struct ledger_batch *earlier,
                        const char *query_id, struct error *err)
{
    const struct ledger *ledger = drain->ledger;
    bool is_local = drain_is_local(drain, earlier);
    enum status st = is_local ? end_inserts(ledger, earlier, query_id, err) : ST_OK;
    if (st == ST_OK && (!is_local || ledger->node))
        st = await_inserts(drain, earlier, query_id, err);
    if (st != ST_OK && st != ST_STOPPED)
        error_prefix(err, "An earlier insert into %s may yet be stored, so the sync waits: ",
                     plain_table(ledger->arena, drain->table->name));
    return st == ST_FAILED && err->code == CH_ACCESS_DENIED ? ST_RETRY : st;
}
