/* The tables and queries with which the server compares digests. */
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "jobs/mongo/copy.h"
#include "jobs/mongo/verify.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/tables/versioned.h"
#include "rewriter/tables/widen.h"

#include <inttypes.h>

#define BUCKETS "4096"
#define PAGE_KEYS "5000"
#define EXPIRY_MARGIN_SECONDS 600 /* A row about to expire may be deleted in mid-comparison. */

static const char ever_changing[] =
    "now now64 nowInBlock today yesterday rand rand32 rand64 randCanonical "
    "generateUUIDv4 generateUUIDv7 generateSnowflakeID";

static struct table_name own_name(const struct job *job, struct arena *arena, const char *role)
{
    return (struct table_name){job->statement.target.database,
                               arena_printf(arena, "_chgate_%s_%s", job->id, role)};
}

static const char *own_table(const struct comparison *comparison, const char *role)
{
    return sql_table(comparison->arena, own_name(comparison->job, comparison->arena, role));
}

static enum status run(const struct comparison *comparison, const char *sql, struct rows *rows,
                       struct error *err)
{
    struct clickhouse_query query = {
        .sql = sql,
        .id = comparison->job->id,
        .once = true,
        .settings =
            settings_of(comparison->arena, "max_bytes_before_external_group_by=500000000 final=0")};
    return clickhouse_collect(comparison->job->clickhouse, comparison->arena, query,
                              rows ? rows : &(struct rows){0}, err);
}

enum status comparison_drop_tables(const struct job *job, struct error *err)
{
    static const char *const roles[] = {"digester", "entry", "digests", "findings"};
    struct arena *arena = arena_new();
    enum status st = ST_OK;
    for (size_t i = 0; i < COUNT_OF(roles) && st == ST_OK; i++) {
        struct clickhouse_query query = {
            .sql = arena_printf(arena, "DROP TABLE IF EXISTS %s SYNC",
                                sql_table(arena, own_name(job, arena, roles[i]))),
            .id = job->id};
        st = clickhouse_run(job->clickhouse, &query, err);
    }
    arena_free(arena);
    return st;
}

static bool is_reproducible(const struct comparison *comparison, const char *column)
{
    struct strings names = names_in(
        comparison->arena, options_text(comparison->sink->selection.defined, column, NULL));
    EACH (name, names)
        if (string_in(*name, ever_changing))
            return false;
    return true;
}

/* Over the table's columns: a row's key, collection, digest and expiry. */
static const char *digest_sql(const struct comparison *comparison)
{
    struct arena *arena = comparison->arena;
    struct text values = text_new(arena);
    EACH (name, comparison->compared) {
        const struct column *column = columns_find(comparison->table.columns, *name);
        bool hashable = column && !strstr(column->spelling, "JSON") &&
                        !strstr(column->spelling, "Dynamic") &&
                        !strstr(column->spelling, "Variant");
        text_item(&values, ", ", hashable ? "%s" : "toString(%s)", sql_name(arena, *name));
    }
    const char *digest =
        arena_printf(arena, "cityHash64(tuple(%s))", values.size ? values.data : "0");
    const char *expiry = ttl_expiry_sql(arena, comparison->ttl);
    return arena_printf(
        arena,
        "ifNull(toString(%s), '') AS _chgate_key, %s AS _chgate_collection, %s AS _chgate_digest, "
        "ifNull(%s, 0) AS _chgate_expiry",
        comparison->has_key ? "_id" : digest,
        comparison->columns.collection ? "toString(_collection)" : "''", digest,
        expiry ? expiry : "toInt64(1e18)");
}

static enum status create_tables(struct comparison *comparison, struct error *err)
{
    struct arena *arena = comparison->arena;
    struct hand *hand = comparison->hands[0];
    TRY(run(comparison,
            arena_printf(arena, "CREATE TABLE %s AS %s ENGINE = Null",
                         own_table(comparison, "entry"), sql_table(arena, comparison->table.name)),
            NULL, err));
    TRY(sink_open(comparison->sink, hand, own_name(comparison->job, arena, "entry"), err));
    EACH (name, comparison->sink->plan.projection.targets)
        if (is_reproducible(comparison, *name))
            PUSH(arena, comparison->compared, arena_strdup(arena, *name));
    comparison->has_key = comparison->sink->schema->key &&
                          strings_contain(comparison->compared, "_id") &&
                          !options_find(comparison->sink->selection.defined, "_id");
    const char *create =
        arena_printf(arena,
                     "CREATE TABLE %s (_chgate_key String, _chgate_collection String, "
                     "_chgate_digest UInt64 CODEC(NONE), _chgate_expiry Int64) "
                     "ENGINE = MergeTree ORDER BY tuple() SETTINGS min_parts_to_merge_at_once = 50",
                     own_table(comparison, "digests"));
    TRY(run(comparison, create, NULL, err));
    return run(comparison,
               arena_printf(arena, "CREATE MATERIALIZED VIEW %s TO %s AS SELECT %s FROM %s",
                            own_table(comparison, "digester"), own_table(comparison, "digests"),
                            digest_sql(comparison), own_table(comparison, "entry")),
               NULL, err);
}

struct reading {
    struct comparison *comparison;
    struct copy copy;
    struct job_counts live;
};

static enum status write_chunk(void *context, struct hand *hand, struct documents documents,
                               struct error *err)
{
    struct reading *reading = context;
    struct write write = {.rows = documents, .collection = reading->copy.collection.name};
    return sink_write(reading->copy.sink, hand, write, err);
}

static void report(void *context, int64_t documents, int64_t bytes)
{
    struct reading *reading = context;
    int64_t total = reading->copy.collection.count;
    reading->live.rows += documents;
    reading->live.bytes += bytes;
    job_report(reading->comparison->job, reading->live,
               total ? (double)reading->live.rows / (double)total : 0);
}

enum status comparison_digest_source(struct comparison *comparison, struct error *err)
{
    struct hand *hand = comparison->hands[0];
    struct reading reading = {.comparison = comparison};
    struct server_state server = {0};
    TRY(create_tables(comparison, err));
    if (comparison->is_live)
        TRY(mongo_server_state(hand->mongo, &server, err));
    EACH (name, comparison->collections) {
        reading.copy = (struct copy){.sink = comparison->sink,
                                     .point = {server.latest, false},
                                     .write = write_chunk,
                                     .report = report,
                                     .context = &reading,
                                     .can_start_over = true,
                                     .hand_count = comparison->hand_count,
                                     .hands = comparison->hands};
        /* A sync empties the table of a dropped collection. An import's cannot be verified. */
        bool may_be_gone = comparison->filler.statement.kind == STATEMENT_SYNC;
        TRY((may_be_gone ? collection_describe : collection_require)(
            hand->mongo, comparison->arena, *name, &reading.copy.collection, err));
        TRY(copy_begin(&reading.copy, comparison->arena, NULL, err));
        TRY(copy_round(&reading.copy, WHOLE_COPY_SECONDS, err));
    }
    return ST_OK;
}

enum status comparison_find(struct comparison *comparison, bool *any, struct error *err)
{
    struct arena *arena = comparison->arena;
    bool versioned = comparison->columns.versioned;
    bool collapses = versioned || strstr(comparison->table.engine, "Replacing");
    const char *members =
        comparison->columns.collection ? sql_strings(arena, comparison->collections) : "''";
    const char *both =
        arena_printf(arena,
                     "(SELECT *, cityHash64(_chgate_key) %% " BUCKETS " AS bucket "
                     "FROM (SELECT *, 1 AS sourced FROM %s UNION ALL SELECT %s, 0 FROM %s%s) "
                     "WHERE _chgate_expiry > %.0f AND _chgate_collection IN (%s))",
                     own_table(comparison, "digests"), digest_sql(comparison),
                     sql_table(arena, comparison->table.name),
                     versioned   ? " FINAL WHERE _deleted = 0"
                     : collapses ? " FINAL"
                                 : "",
                     clock_wall() + EXPIRY_MARGIN_SECONDS, members);
    static const char sums[] =
        "countIf(sourced) AS wanted, countIf(NOT sourced) AS stored, wanted != stored OR "
        "sumIf(_chgate_digest, sourced) != sumIf(_chgate_digest, NOT sourced) AS differs";

    /* Sums by bucket take no memory, and mostly leave few keys to look at. */
    struct rows buckets;
    struct text differing = text_new(arena);
    TRY(run(comparison,
            arena_printf(arena, "SELECT bucket, %s FROM %s GROUP BY bucket", sums, both), &buckets,
            err));
    EACH (row, buckets) {
        comparison->checked += integer_of(row->items[1]);
        if (integer_of(row->items[3]))
            text_item(&differing, ",", "%s", row->items[0]);
    }
    if (!(*any = differing.size > 0))
        return ST_OK;
    TRY(run(comparison,
            arena_printf(arena,
                         "CREATE TABLE %s (confirmed Bool, collection String, key String, "
                         "surplus Int64, wanted UInt64) "
                         "ENGINE = MergeTree ORDER BY (confirmed, collection, key)",
                         own_table(comparison, "findings")),
            NULL, err));
    return run(comparison,
               arena_printf(arena,
                            "INSERT INTO %s SELECT false, _chgate_collection, _chgate_key, "
                            "toInt64(stored) - wanted, wanted FROM "
                            "(SELECT _chgate_collection, _chgate_key, %s FROM %s "
                            "WHERE bucket IN (%s) GROUP BY 1, 2) WHERE differs",
                            own_table(comparison, "findings"), sums, both, differing.data),
               NULL, err);
}

enum status comparison_confirm(struct comparison *comparison, uint64_t after, uint64_t through,
                               struct error *err)
{
    struct arena *arena = comparison->arena;
    const char *findings = own_table(comparison, "findings"), *unwritten = "1";
    if (through)
        unwritten = arena_printf(
            arena,
            "(collection, key) NOT IN (SELECT %s, toString(_id) FROM %s WHERE _version > %" PRIu64
            " AND _version <= %" PRIu64 ")",
            comparison->columns.collection ? "toString(_collection)" : "''",
            sql_table(arena, comparison->table.name), after, through);
    return run(comparison,
               arena_printf(arena,
                            "INSERT INTO %s SELECT true, collection, key, surplus, wanted FROM %s "
                            "WHERE NOT confirmed AND %s",
                            findings, findings, unwritten),
               NULL, err);
}

enum status comparison_page(struct comparison *comparison, struct arena *arena,
                            const char *collection, const char *last, struct finding_page *page,
                            struct error *err)
{
    struct rows rows;
    TRY(clickhouse_select(
        comparison->job->clickhouse, arena,
        arena_printf(
            arena,
            "SELECT key, surplus, hex(key), wanted FROM %s WHERE confirmed AND collection = %s AND "
            "key %s unhex(%s) ORDER BY key LIMIT " PAGE_KEYS,
            own_table(comparison, "findings"),
            sql_string(arena, comparison->columns.collection ? collection : ""),
            last ? ">" : ">=", sql_string(arena, last ? last : "")),
        &rows, err));
    *page = (struct finding_page){0};
    EACH (row, rows) {
        int64_t surplus = integer_of(row->items[1]);
        enum difference kind = surplus < 0 ? DIFFERENCE_MISSING
                               : surplus   ? DIFFERENCE_EXTRA
                                           : DIFFERENCE_DIFFERENT;
        PUSH(arena, *page,
             (struct finding){collection, row->items[0], kind, surplus ? imaxabs(surplus) : 1,
                              integer_of(row->items[3]) > 0});
        page->last = row->items[2];
    }
    return ST_OK;
}
