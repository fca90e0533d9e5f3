#include "jobs/target/ledger/ledger.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "connectors/clickhouse/replicas.h"
#include "jobs/store/history.h"
#include "jobs/target/ledger/ledger.sql.h"
#include "jobs/target/shards.h"
#include "jobs/target/tables.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/sql/template.h"

#include <openssl/sha.h>

#define BATCHES_PER_FETCH 1000
#define ENTRIES_PER_WRITE 5000

/* The columns of LEDGER_BATCHES_SQL. */
enum {
    CELL_KIND,
    CELL_BATCH,
    CELL_TABLE,
    CELL_IDENTITY,
    CELL_JOB,
    CELL_EPOCH,
    CELL_DETAIL,
    CELL_AGE,
    CELL_COUNT
};

static const char *const outcome_names[] = {"sealed", "abandoned", "torn", "published"};

const char *ledger_digest(struct arena *arena, const char *text)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)text, strlen(text), digest);
    return string_hex(arena, digest, sizeof digest);
}

const char *ledger_identity(const struct ledger *ledger, const char *home_identity)
{
    return arena_printf(ledger->arena, "%s%s", ledger->node ? "shards of " : "", home_identity);
}

enum status ledger_locate(struct clickhouse *ch, struct arena *arena, const struct table *target,
                          struct ledger *ledger, struct error *err)
{
    *ledger = (struct ledger){.arena = arena,
                              .ch = ch,
                              .home = *target,
                              .table = plain_table(arena, target->name),
                              .identity = ""};
    if (engine_of(target->engine).kind == ENGINE_DISTRIBUTED) {
        struct shards shards;
        TRY(shards_of(ch, arena, target, &shards, err));
        ledger->ch = shards.items[0].ch;
        ledger->node = ledger->ch->url;
        ledger->home = shards.items[0].table;
    }
    if (target->exists)
        ledger->identity = ledger_identity(ledger, ledger->home.identity);
    ledger->replicates = engine_of(ledger->home.engine).replication != REPLICATION_NONE;
    /* Outside a Replicated database, each table may have other replicas. */
    const char *name = !ledger->replicates ? "_chgate_ledger"
                       : ledger->home.database_replicates
                           ? "_chgate_ledger_replicated"
                           : arena_printf(arena, "_chgate_ledger_%.16s",
                                          ledger_digest(arena, ledger->home.identity));
    ledger->name = (struct table_name){ledger->home.name.database, name};
    return ST_OK;
}

static enum status create(struct ledger *ledger, struct error *err)
{
    TRY(table_create_beside(ledger->ch, ledger->arena, &ledger->home, ledger->name.table,
                            LEDGER_COLUMNS_SQL, LEDGER_KEYS_SQL, err));
    ledger->exists = true;
    return ST_OK;
}

enum status ledger_join(struct ledger *ledger, struct error *err)
{
    struct table table;
    if (!ledger->replicates)
        return ST_OK;
    TRY(catalog_tables(ledger->ch, ledger->arena, (struct table_names){&ledger->name, 1}, &table,
                       err));
    return table.exists ? ST_OK : create(ledger, err);
}

enum status ledger_is_incomplete(const struct ledger *ledger, struct error *err)
{
    const char *name = plain_table(ledger->arena, ledger->name);
    if (!ledger->replicates)
        return error_set(err, CH_ACCESS_DENIED,
                         "Rows of %s, which records what %s holds, are missing or hidden by a row "
                         "policy. You must see all of them",
                         name, ledger->table);
    error_fill(err, CH_ABORTED, "This replica has yet to fetch %s, which records what %s holds",
               name, ledger->table);
    return error_classify(err, ST_RETRY, ORIGIN_CLICKHOUSE, CAUSE_UNAVAILABLE);
}

/* Rows come by epoch: first its seals in the order written, so the first one wins, and then its
 * outcomes. */
static void take_row(struct ledger *ledger, const char **cell)
{
    struct ledger_batch *last =
        ledger->batches.count ? &ledger->batches.items[ledger->batches.count - 1] : NULL;
    int64_t epoch = integer_of(cell[CELL_EPOCH]);
    bool is_taken = last && last->epoch == epoch && string_equal(last->table, cell[CELL_TABLE]);
    if (string_equal(cell[CELL_KIND], outcome_names[BATCH_OPEN]) && !is_taken) {
        json_t *detail = json_owned(ledger->arena, json_loads(cell[CELL_DETAIL], 0, NULL));
        PUSH(ledger->arena, ledger->batches,
             (struct ledger_batch){cell[CELL_BATCH], cell[CELL_TABLE], cell[CELL_IDENTITY],
                                   cell[CELL_JOB], epoch, detail, integer_of(cell[CELL_AGE]),
                                   BATCH_OPEN});
        ledger->last_epoch = epoch;
    }
    if (is_taken && string_equal(last->id, cell[CELL_BATCH]))
        for (size_t outcome = last->outcome; outcome < COUNT_OF(outcome_names); outcome++)
            if (string_equal(cell[CELL_KIND], outcome_names[outcome]))
                last->outcome = (enum batch_outcome)outcome;
}

enum status ledger_read(struct ledger *ledger, int64_t from, const char *job, int64_t job_epoch,
                        struct error *err)
{
    struct arena *arena = ledger->arena;
    struct table table = {.name = ledger->name, .engine = ledger->home.engine};
    struct rows rows = {0};
    bool in_step; /* Unused: if this replica lags, Keeper refuses its seal. */
    enum status st = replicas_catch_up(ledger->ch, &table, &in_step, err);
    if (st == ST_OK)
        st = clickhouse_select(ledger->ch, arena,
                               SQL_FILL(arena, LEDGER_BATCHES_SQL, "ledger",
                                        sql_table(arena, ledger->name), "table", ledger->table,
                                        "identity", ledger->identity, "from",
                                        string_of_integer(arena, from), "job", job, "job_epoch",
                                        string_of_integer(arena, job_epoch)),
                               CELL_COUNT, &rows, err);
    ledger->exists = st == ST_OK;
    ledger->last_epoch = 0;
    ledger->batches.items = NULL;
    ledger->batches.count = 0;
    if (st == ST_FAILED && (err->code == CH_UNKNOWN_TABLE || err->code == CH_UNKNOWN_DATABASE))
        return ST_OK;
    if (st == ST_FAILED)
        error_prefix(err, "Cannot read %s, which records what %s holds: ",
                     plain_table(arena, ledger->name), ledger->table);
    TRY(st);
    EACH (row, rows)
        take_row(ledger, row->items);
    /* Before `from`, only the job's own rows were read, so the winning seal may be missing. A seal
     * there that has no outcome has lost. */
    EACH (batch, ledger->batches)
        if (batch->epoch < from && batch->outcome == BATCH_OPEN)
            batch->outcome = BATCH_ABANDONED;
    return ST_OK;
}

struct ledger_batch *ledger_find(const struct ledger *ledger, const char *id)
{
    EACH (batch, ledger->batches)
        if (string_equal(batch->id, id))
            return batch;
    return NULL;
}

struct fetching {
    struct store *store;
    const char *job;
    struct arena *arena;
    struct rows entries;
};

static enum status store_fetched(void *context, struct error *err)
{
    struct fetching *fetching = context;
    EACH (entry, fetching->entries)
        TRY(store_entry_add(fetching->store, fetching->job, *entry, err));
    arena_reset(fetching->arena);
    fetching->entries = (struct rows){0};
    return ST_OK;
}

static enum status take_entry(void *context, struct strings row, struct error *err)
{
    struct fetching *fetching = context;
    struct strings entry = {0};
    EACH (cell, row)
        PUSH(fetching->arena, entry, arena_strdup(fetching->arena, *cell));
    PUSH(fetching->arena, fetching->entries, entry);
    return fetching->entries.count < ENTRIES_PER_WRITE
               ? ST_OK
               : store_group(fetching->store, store_fetched, fetching, err);
}

enum status ledger_fetch(const struct ledger *ledger, struct store *store, const char *job,
                         const struct ledger_batch *const *batches, size_t count, struct error *err)
{
    struct arena *arena = ledger->arena;
    struct fetching fetching = {store, job, arena_child(arena), {0}};
    for (size_t next = 0; next < count;) {
        struct text keys = text_new(arena);
        for (size_t end = next + BATCHES_PER_FETCH; next < count && next < end; next++)
            text_item(&keys, ", ", "(%s, %lld, %s)", sql_string(arena, batches[next]->table),
                      (long long)batches[next]->epoch, sql_string(arena, batches[next]->id));
        struct clickhouse_query query = {.sql = SQL_FILL(arena, LEDGER_ENTRIES_SQL, "ledger",
                                                         sql_table(arena, ledger->name), "batches",
                                                         keys.data),
                                         .columns = ENTRY_CELLS,
                                         .on_row = take_entry,
                                         .context = &fetching};
        TRY(clickhouse_run(ledger->ch, &query, err));
    }
    return store_group(store, store_fetched, &fetching, err);
}

/* Rows travel as RowBinary, which none of a statement's SETTINGS for its files can change. */
static void put_text(struct text *out, const char *text)
{
    size_t size = strlen(text), rest = size;
    for (; rest >= 0x80; rest >>= 7)
        text_append(out, &(char){(char)(rest | 0x80)}, 1);
    text_append(out, &(char){(char)rest}, 1);
    text_append(out, text, size);
}

static void put_number(struct text *out, int64_t number)
{
    for (int shift = 0; shift < 64; shift += 8)
        text_append(out, &(char){(char)((uint64_t)number >> shift)}, 1);
}

static void put_row(struct text *out, const struct ledger_batch *batch, const char *detail,
                    const char *const *entry)
{
    enum { GROUP = 8, DOUBT = 9 };
    put_text(out, batch->table);
    put_text(out, batch->identity);
    put_number(out, batch->epoch);
    put_text(out, detail);
    for (size_t i = 0; i < ENTRY_CELLS; i++) {
        if (i == GROUP || i == DOUBT)
            put_number(out, integer_of(entry[i]));
        else
            put_text(out, entry[i] ? entry[i] : "");
    }
}

static void put_state(struct text *out, const struct ledger_batch *batch,
                      enum batch_outcome outcome)
{
    const char *cells[ENTRY_CELLS] = {batch->id, outcome_names[outcome],
                                      [ENTRY_CELLS - 1] = batch->job};
    put_row(out, batch, outcome == BATCH_OPEN ? json_to_text(out->arena, batch->detail) : "",
            cells);
}

/* Only the first insert with a token is stored. */
static enum status insert(const struct ledger *ledger, struct text rows, const char *token,
                          struct error *err)
{
    struct arena *arena = rows.arena;
    struct clickhouse_query query = {
        .sql = SQL_FILL(arena, LEDGER_INSERT_SQL, "ledger", sql_table(arena, ledger->name)),
        .data = {rows.data, rows.size}};
    if (token)
        query.settings = options_with(
            arena, settings_of(arena, "insert_deduplicate=1 deduplicate_insert=enable"),
            "insert_deduplication_token", token);
    return clickhouse_run(ledger->ch, &query, err);
}

enum status ledger_seal(struct ledger *ledger, struct store *store,
                        const struct ledger_batch *batch, struct error *err)
{
    struct arena *arena = arena_child(ledger->arena), *page = arena_child(ledger->arena);
    struct text rows = text_new(arena);
    struct rows entries;
    int64_t cursor = 0;
    if (!ledger->exists)
        TRY(create(ledger, err));
    /* A replicated seal has a deduplication token, so it needs an INSERT of its own. Any other seal
     * is sent with the last page of entries, which saves a query. */
    do {
        arena_reset(page);
        TRY(store_entries_next(store, page, batch->job, &cursor, &entries, err));
        if (rows.size && (entries.count || ledger->replicates)) {
            TRY(insert(ledger, rows, NULL, err));
            arena_reset(arena);
            rows = text_new(arena);
        }
        EACH (entry, entries)
            put_row(&rows, batch, "", entry->items);
    } while (entries.count);
    put_state(&rows, batch, BATCH_OPEN);
    const char *token = arena_printf(arena, "%s %lld", batch->table, (long long)batch->epoch);
    TRY(insert(ledger, rows, ledger->replicates ? token : NULL, err));
    arena_reset(arena);
    return ST_OK;
}

enum status ledger_conclude(const struct ledger *ledger, struct ledger_batch *batch,
                            enum batch_outcome outcome, struct error *err)
{
    struct text row = text_new(ledger->arena);
    put_state(&row, batch, outcome);
    TRY(insert(ledger, row, NULL, err));
    batch->outcome = outcome;
    return ST_OK;
}
