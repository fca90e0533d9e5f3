#include "jobs/bigquery/window.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/bigquery/bigquery.h"
#include "jobs/load/load.h"
#include "parser/options.h"
#include "parser/quote.h"

/* In the source's memory: "schema", and "window" and "next", each {"ledger", "floor", "below"}. The
 * first round has no window, and there is no floor until a cursor value has been seen. "below" is
 * how many rows the source is known to have under the floor. */
#define WINDOW_KEY "window"
#define NEXT_KEY "next"

static json_t *memory_of(const struct job *job)
{
    return json_object_get(job->checkpoint, "source");
}

static const char *ledger_prefix(struct arena *arena, const char *job_id)
{
    return arena_printf(arena, "_chgate_%s_ledger", job_id);
}

static const char *own_table(const struct file_session *session, const char *suffix)
{
    struct arena *arena = session->arena;
    const char *name = arena_printf(arena, "%s%s", ledger_prefix(arena, session->job_id), suffix);
    return sql_table(arena, (struct table_name){session->scratch.database, name});
}

/* The positions, in this round's files, of the rows that are already loaded. */
static const char *loaded_positions(const struct file_session *session)
{
    return own_table(session, "_loaded");
}

static enum status find_cursor(const struct file_session *session, struct cursor *cursor,
                               struct error *err)
{
    struct bigquery_fields fields;
    TRY(bigquery_schema_parse(session->arena, json_object_get(session->memory, "schema"), &fields,
                              err));
    return cursor_of(fields, session->source->options, cursor, err);
}

static enum status describe(struct file_session *session, struct error *err)
{
    struct cursor cursor;
    const json_t *floor = bigquery_member(session->memory, WINDOW_KEY ".floor");
    TRY(find_cursor(session, &cursor, err));
    struct bigquery_selection selection = {
        json_object_get(session->memory, "schema"),
        floor ? cursor_condition(session->arena, &cursor, json_integer_value(floor)) : NULL};
    return bigquery_describe(session, selection, err);
}

struct round {
    struct file_session *session;
    const struct read_plan *read_plan;
    const char *rows; /* All that was exported. */
    const char *hash;
    const char *ticks;
};

static enum status ask(const struct round *round, const char *sql, struct rows *rows,
                       struct error *err)
{
    struct file_session *session = round->session;
    struct clickhouse_query query = {
        .sql = sql, .settings = round->read_plan->settings, .id = session->job_id};
    return clickhouse_collect(session->clickhouse, session->arena, query, rows, err);
}

static enum status make_table(const struct round *round, const char *table, const char *select,
                              struct error *err)
{
    struct rows none;
    return ask(round,
               arena_printf(round->session->arena,
                            "CREATE OR REPLACE TABLE %s ENGINE = MergeTree ORDER BY tuple() AS %s",
                            table, select),
               &none, err);
}

static enum status open_round(struct file_session *session, const struct cursor *cursor,
                              struct round *round, struct error *err)
{
    struct arena *arena = session->arena;
    const struct read_plan *read_plan = &((struct bigquery_export *)session->state)->read_plan;
    struct file_reader reader;
    struct text columns = text_new(arena);
    TRY(bigquery_connector.files->read(
        session, arena,
        &(struct read_request){.format = read_plan->format, .structure = read_plan->structure},
        &reader, err));
    EACH (column, read_plan->columns)
        text_printf(&columns, ", %s", column->sql);
    *round = (struct round){
        session, read_plan, reader.table,
        arena_printf(arena, "sipHash128(formatRowNoNewline('RowBinary'%s))", columns.data),
        cursor_ticks_sql(arena, cursor)};
    return ST_OK;
}

/* Of a row's copies, as many as the ledger counts are loaded. *count is how many rows that is. */
static enum status find_loaded(const struct round *round, const char *ledger, int64_t *count,
                               struct error *err)
{
    struct arena *arena = round->session->arena;
    const char *table = loaded_positions(round->session);
    struct rows rows;
    TRY(make_table(
        round, table,
        arena_printf(
            arena,
            "SELECT _chgate_path AS path, _chgate_position AS position FROM (SELECT "
            "toString(_path) AS _chgate_path, assumeNotNull(_row_number) AS "
            "_chgate_position, %s AS _chgate_hash FROM %s) AS exported ALL INNER JOIN %s AS "
            "ledger USING _chgate_hash QUALIFY row_number() OVER (PARTITION BY "
            "_chgate_hash) <= _chgate_copies",
            round->hash, round->rows, own_table(round->session, ledger)),
        err));
    TRY(ask(round, arena_printf(arena, "SELECT count() FROM %s", table), &rows, err));
    *count = integer_of(rows.items[0].items[0]);
    return ST_OK;
}

static enum status write_ledger(const struct round *round, json_t *next, struct error *err)
{
    struct file_session *session = round->session;
    struct arena *arena = session->arena;
    const char *suffix = string_of_integer(arena, json_integer_at(session->memory, "exports"));
    json_object_set_new(next, "ledger", json_string(suffix));
    return make_table(round, own_table(session, suffix),
                      arena_printf(arena,
                                   "SELECT %s AS _chgate_hash, count() AS _chgate_copies FROM %s "
                                   "WHERE ifNull(%s >= %lld, 1) GROUP BY _chgate_hash",
                                   round->hash, round->rows, round->ticks,
                                   (long long)json_integer_at(next, "floor")),
                      err);
}

/* What the next ledger does not count has sunk under the floor. */
static enum status count_below(const struct round *round, const json_t *window, int64_t found,
                               json_t *next, struct error *err)
{
    struct rows rows;
    TRY(ask(round,
            sql_fill(round->session->arena, "SELECT sum(_chgate_copies) FROM $x",
                     own_table(round->session, json_text_at(next, "ledger"))),
            &rows, err));
    int64_t sunk = found - integer_of(rows.items[0].items[0]);
    json_object_set_new(next, "below", json_integer(json_integer_at(window, "below") + sunk));
    return ST_OK;
}

/* The floor never falls, since no ledger knows the rows below it. */
static enum status plan_next(struct file_session *session, bool *has_news, struct error *err)
{
    struct arena *arena = session->arena;
    const json_t *window = json_object_get(session->memory, WINDOW_KEY);
    const struct bigquery_export *export = session->state;
    json_t *floor = json_object_get(window, "floor");
    struct cursor cursor;
    struct round round;
    struct rows rows;
    int64_t loaded = 0;
    TRY(find_cursor(session, &cursor, err));
    TRY(open_round(session, &cursor, &round, err));
    TRY(ask(&round,
            arena_printf(arena, "SELECT count(), maxOrNull(%s) FROM %s", round.ticks, round.rows),
            &rows, err));
    int64_t found = integer_of(rows.items[0].items[0]);
    if (export->rows >= 0 && found != export->rows) /* Its ledger would forget the others. */
        return error_set(err, CH_INCORRECT_DATA, "BigQuery exported %lld rows, but %lld are there",
                         (long long)export->rows, (long long)found);
    if (window)
        TRY(find_loaded(&round, json_text_at(window, "ledger"), &loaded, err));
    *has_news = loaded < found;

    json_t *next = json_owned(arena, json_pack("{sO*}", "floor", floor));
    const char *highest = rows.items[0].items[1];
    int64_t raised =
        cursor_floor(&cursor, integer_of(highest), (double)json_integer_at(export->saved, "began"));
    if (highest && (!floor || raised > json_integer_value(floor)))
        json_object_set_new(next, "floor", json_integer(raised));
    TRY(write_ledger(&round, next, err));
    TRY(count_below(&round, window, found, next, err));
    json_object_set(session->memory, NEXT_KEY, next);
    return ST_OK;
}

static enum status list(struct file_session *session, struct error *err)
{
    const struct bigquery_export *export = session->state;
    bool has_news = session->script, has_rows = false;
    json_object_del(session->memory, NEXT_KEY);
    TRY(bigquery_export(session, err));
    EACH (file, export->files)
        has_rows |= file->size > 0;
    if (has_rows && !session->script)
        TRY(plan_next(session, &has_news, err));
    return has_news ? bigquery_add_files(session, err) : ST_OK;
}

static enum status read_news(struct file_session *session, struct arena *arena,
                             const struct read_request *request, struct file_reader *reader,
                             struct error *err)
{
    struct read_request own = *request;
    bool filters = json_object_get(session->memory, WINDOW_KEY) &&
                   !string_equal(request->format, "ParquetMetadata");
    own.spread &= !filters; /* Only this server has the ledger. */
    TRY(bigquery_connector.files->read(session, arena, &own, reader, err));
    if (filters)
        reader->filter =
            arena_printf(arena, "%s AND (toString(_path), assumeNotNull(_row_number)) NOT IN %s",
                         reader->filter ? reader->filter : "1", loaded_positions(session));
    return ST_OK;
}

void window_attach(struct job *job)
{
    struct connector *connector = ARENA_NEW(job->arena, struct connector);
    struct file_source_ops *files = ARENA_NEW(job->arena, struct file_source_ops);
    *connector = bigquery_connector;
    *files = *bigquery_connector.files;
    files->describe = describe;
    files->list = list;
    files->read = read_news;
    connector->files = files;
    job->source.connector = connector;
}

enum status window_open(struct job *job, struct error *err)
{
    struct load load;
    load_open(job, job->arena, &load);
    TRY(bigquery_describe(&load.session, (struct bigquery_selection){0}, err));
    const struct bigquery_export *export = load.session.state;
    json_object_set(load.session.memory, "schema", bigquery_member(export->table, "schema.fields"));
    return load.session.save(&load.session, err);
}

enum status window_fields(const struct job *job, struct bigquery_fields *fields, struct error *err)
{
    return bigquery_schema_parse(job->arena, json_object_get(memory_of(job), "schema"), fields,
                                 err);
}

enum status window_count_missed(struct job *job, int64_t *missed, struct error *err)
{
    json_t *window = json_object_get(memory_of(job), WINDOW_KEY);
    struct load load;
    int64_t below;
    *missed = 0;
    if (!json_object_get(window, "floor"))
        return ST_OK;
    load_open(job, job->arena, &load);
    TRY(describe(&load.session, err));
    TRY(bigquery_count_unselected(&load.session, &below, err));
    if (below > json_integer_at(window, "below"))
        *missed = below - json_integer_at(window, "below");
    else /* Rows that are gone must not hide late ones in later rounds. */
        json_object_set_new(window, "below", json_integer(below));
    return ST_OK;
}

bool window_is_in_round(const struct job *job)
{
    return json_object_get(memory_of(job), EXPORT_KEY) || staging_is_sealed(job) ||
           json_object_get(job->checkpoint, "complete");
}

void window_advance(struct job *job)
{
    json_t *memory = memory_of(job), *next = json_object_get(memory, NEXT_KEY);
    if (next)
        json_object_set(memory, WINDOW_KEY, next);
    json_object_del(memory, NEXT_KEY);
    json_object_del(job->checkpoint, "complete");
}

void window_rewind(struct job *job)
{
    json_object_del(memory_of(job), WINDOW_KEY);
    json_object_del(memory_of(job), NEXT_KEY);
}

enum status window_drop_ledgers(struct job *job, bool all, struct error *err)
{
    struct arena *arena = job->arena;
    const char *database = job->statement.target.database, *prefix = ledger_prefix(arena, job->id);
    const char *kept = json_string_value(bigquery_member(memory_of(job), WINDOW_KEY ".ledger"));
    struct rows tables;
    TRY(clickhouse_select(
        job->clickhouse, arena,
        arena_printf(arena,
                     "SELECT name FROM system.tables WHERE database = %s AND startsWith(name, %s)",
                     sql_string(arena, database), sql_string(arena, prefix)),
        &tables, err));
    EACH (row, tables)
        if (all || !string_equal(row->items[0] + strlen(prefix), kept))
            TRY(clickhouse_execute(
                job->clickhouse,
                arena_printf(arena, "DROP TABLE IF EXISTS %s SYNC",
                             sql_table(arena, (struct table_name){database, row->items[0]})),
                err));
    return ST_OK;
}
