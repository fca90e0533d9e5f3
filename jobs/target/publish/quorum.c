#include "jobs/target/publish/quorum.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/target/publish/quorum.sql.h"
#include "parser/quote.h"
#include "rewriter/sql/template.h"

enum { KEEPER, PATH, TOTAL, ACTIVE, NAMES }; /* Of QUORUM_REPLICAS_SQL. */

static enum status ask_number(struct clickhouse *ch, struct arena *arena, const char *sql,
                              int64_t *number, struct error *err)
{
    struct strings row;
    TRY(clickhouse_row(ch, arena, (struct clickhouse_query){.sql = sql, .columns = 1}, &row, err));
    *number = integer_of(row.items[0]);
    return ST_OK;
}

/* A replica copies log entries to its queue, and removes each when it is done. So the queues are
 * read last. */
static enum status count_current(struct clickhouse *ch, struct arena *arena, const char **cell,
                                 int64_t *count, struct error *err)
{
    int64_t pointer, behind = 0;
    struct rows readers;
    struct strings queues = {0};
    TRY(ask_number(ch, arena,
                   SQL_FILL(arena, QUORUM_LAST_ENTRY_SQL, "keeper", cell[KEEPER], "log",
                            arena_printf(arena, "%s/log", cell[PATH]), "entry", QUORUM_ENTRY_SQL),
                   &pointer, err));
    TRY(clickhouse_select(ch, arena,
                          SQL_FILL(arena, QUORUM_READERS_SQL, "keeper", cell[KEEPER], "replicas",
                                   arena_printf(arena, "%s/replicas/", cell[PATH]), "names",
                                   cell[NAMES], "pointer", string_of_integer(arena, pointer)),
                          1, &readers, err));
    EACH (row, readers)
        PUSH(arena, queues, row->items[0]);
    if (queues.count)
        TRY(ask_number(ch, arena,
                       SQL_FILL(arena, QUORUM_BEHIND_SQL, "keeper", cell[KEEPER], "queues",
                                sql_strings(arena, queues), "entry", QUORUM_ENTRY_SQL),
                       &behind, err));
    *count = (int64_t)queues.count - behind;
    return ST_OK;
}

static enum status check_step(const struct plan *plan, const struct step *step,
                              enum quorum_need need, struct error *err)
{
    struct arena *arena = plan->arena;
    struct table_name name = step->target;
    struct table target;
    struct rows rows;
    TRY(catalog_tables(step->ch, arena, (struct table_names){&name, 1}, &target, err));
    /* Shared storage needs no quorum, and publishing deals with a target that is missing. */
    if (target.exists ? engine_of(target.engine).replication != REPLICATION_KEEPER
                      : need == QUORUM_IS_UP)
        return ST_OK;
    TRY(clickhouse_select(
        step->ch, arena,
        SQL_FILL(arena, QUORUM_REPLICAS_SQL, "database", name.database, "table", name.table),
        NAMES + 1, &rows, err));
    if (!rows.count)
        return error_transient(err, CH_UNKNOWN_TABLE, "%s is missing or detached",
                               plain_table(arena, name));
    const char **cell = rows.items[0].items;
    int64_t quorum = plan->job->clickhouse->quorum, count;
    if (quorum == QUORUM_MAJORITY)
        quorum = integer_of(cell[TOTAL]) / 2 + 1;
    /* Also before publishing, so that a missing grant shows while nothing has changed. */
    TRY(count_current(step->ch, arena, cell, &count, err));
    if (need == QUORUM_IS_UP)
        count = integer_of(cell[ACTIVE]);
    if (count >= quorum)
        return ST_OK;
    error_fill(err, CH_ABORTED, "insert_quorum asks for %lld replicas of %s, and %lld %s so far",
               (long long)quorum, plain_table(arena, name), (long long)count,
               need == QUORUM_IS_UP ? "answered" : "got the rows");
    return error_classify(err, ST_RETRY, ORIGIN_CLICKHOUSE, CAUSE_UNAVAILABLE);
}

enum status quorum_check(const struct plan *plan, enum quorum_need need, struct error *err)
{
    if (!plan->job->clickhouse->quorum)
        return ST_OK;
    EACH (step, plan->steps) {
        if (step->method != METHOD_PARTITIONS)
            continue;
        enum status st = check_step(plan, step, need, err);
        if (st == ST_FAILED)
            error_prefix(err, "Cannot count the replicas for insert_quorum: ");
        TRY(st);
    }
    return ST_OK;
}
