/* Runs the checked inserts, and finds out why a check failed. */
#include "jobs/load/load.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/answer.h"
#include "jobs/load/file_column.h"
#include "jobs/load/null_structs.h"
#include "jobs/load/row_order.h"
#include "parser/options.h"
#include "parser/print.h"
#include "parser/quote.h"

#define MAX_KEPT_REJECTS 10000

struct inserting {
    struct table_name into;
    enum guard guard;
    struct strings *script;
    struct outcome *outcome;
    const struct job *job;
    int64_t total_bytes;
    struct job_counts done; /* Before the running query. */
    int64_t chunk_bytes;
    struct row_order *order; /* NULL if it does not matter. */
};

static void on_progress(void *context, const struct clickhouse_progress *progress)
{
    const struct inserting *inserting = context;
    struct job_counts live = inserting->done;
    /* The server counts a compressed file's bytes after decompression, so this can run ahead. */
    int64_t most = inserting->chunk_bytes - inserting->chunk_bytes / 100;
    live.rows += progress->read_rows;
    live.bytes += progress->read_bytes < most ? progress->read_bytes : most;
    job_report(inserting->job, live,
               inserting->total_bytes ? (double)live.bytes / (double)inserting->total_bytes : 0);
}

static struct options insert_settings(struct load *load, struct arena *arena,
                                      const struct chunk *chunk, struct options settings)
{
    settings = load_overlapping(load, arena, settings, chunk->paths.count, chunk->bytes);
    settings = load_splitting(load, arena, settings, chunk);
    if (load_inserts_by_listing(load, chunk))
        settings = settings_for_listing(arena, settings);
    return load_tuned(load, arena, settings, "max_insert_threads", load->insert_threads);
}

/* False once max_rows is reached. */
static bool limit_rows(const struct load *load, int64_t taken, struct projection *projection)
{
    int64_t most = options_count(load->job->source.options, "max_rows", 0);
    projection->max_rows = most ? most - taken : 0;
    return !most || taken < most;
}

static enum status insert_chunk(struct load *load, struct arena *arena, const struct chunk *chunk,
                                void *context, struct error *err)
{
    struct inserting *inserting = context;
    struct projection projection = chunk->group->projection;
    const char *relation;
    projection.arena = arena;
    if (!limit_rows(load, inserting->outcome->rows, &projection))
        return ST_OK;
    TRY(load_relation(load, arena, chunk, chunk->group->raw_sql, 0, true, &relation, err));
    struct options needed = chunk->group->read_plan.settings;
    file_column_fill(load, arena, &projection, &relation, &needed);
    const char *sql;
    if (load->is_trial)
        sql = load_dry_run_sql(&projection, relation, inserting->guard);
    else if (inserting->order)
        sql = row_order_insert_sql(
            load, inserting->order,
            (struct ordered_insert){chunk, projection, relation, inserting->into, inserting->guard},
            &needed);
    else
        sql = projection_insert(&projection, inserting->into, relation, inserting->guard);
    struct clickhouse_query query = {.sql = sql,
                                     .settings = insert_settings(load, arena, chunk, needed),
                                     .id = load->job->id,
                                     .once = true,
                                     .on_progress = on_progress,
                                     .context = inserting};
    if (inserting->script) {
        const char *settings = print_options(arena, needed, PRINT_WHOLE);
        PUSH(load->job->arena, *inserting->script,
             arena_printf(load->job->arena, "%s SETTINGS %s", query.sql, settings));
        return ST_OK;
    }
    if (load->is_trial) {
        query.on_progress = NULL;
        return clickhouse_run(load->job->clickhouse, &query, err);
    }
    inserting->chunk_bytes = chunk->bytes;
    enum status st = clickhouse_run(load->job->clickhouse, &query, err);
    if (st == ST_FAILED)
        load_locate_error(load, arena, *chunk, err);
    TRY(st);
    inserting->outcome->rows += query.summary.written_rows;
    inserting->done.rows += query.summary.written_rows;
    inserting->done.bytes += chunk->bytes;
    inserting->done.files += (int64_t)chunk->paths.count;
    on_progress(inserting, &(struct clickhouse_progress){0});
    return ST_OK;
}

enum status load_insert(struct load *load, struct table_name into, enum guard guard,
                        struct strings *script, struct outcome *outcome, struct error *err)
{
    struct inserting inserting = {
        into, guard, script, outcome, load->job, load->total_bytes, load->job->counts, 0, NULL};
    struct row_order order;
    inserting.order = row_order_matters(load) && !load->is_trial ? &order : NULL;
    outcome->rows = 0;
    TRY(inserting.order ? row_order_each_chunk(load, &order, insert_chunk, &inserting, err)
                        : load_each_chunk(load, "loading", insert_chunk, &inserting, err));
    return script || load->is_trial ? ST_OK
                                    : load_note_null_structs(load, into, outcome->rows, err);
}

struct examining {
    struct load *load;
    struct arena *arena; /* Outlives the chunks. */
    struct outcome *outcome;
    const struct group *group;
    int64_t allowed;
};

static enum status refuse(const struct examining *examining, const struct reject *reject,
                          bool describes_itself, struct error *err)
{
    struct arena *arena = examining->arena;
    const char *ambiguity =
        reject->value ? text_ambiguity(reject->value, load_types_were_guessed(examining->load))
                      : NULL;
    error_fill(err, CH_INCORRECT_DATA, "File %s", reject->file);
    if (reject->row)
        error_append(err, ", %s %lld", describes_itself ? "line" : "row", (long long)reject->row);
    if (*reject->column && describes_itself && !reject->value)
        error_append(err, ", field %s: the value %s", reject->column, reject->reason);
    else if (*reject->column)
        error_append(err, ", %s %s: the value %s %s", describes_itself ? "field" : "column",
                     reject->column, sql_string(arena, reject->value), reject->reason);
    else
        error_append(err, ": the row %s%s%s", reject->value ? sql_string(arena, reject->value) : "",
                     reject->value ? " " : "", reject->reason);
    if (ambiguity && *reject->column)
        error_append(err, ". %s", ambiguity);
    int64_t most = options_count(examining->load->job->source.options, "max_bad_records", 0);
    if (most)
        error_append(err, ". That is one bad record more than max_bad_records = %lld",
                     (long long)most);
    return ST_FAILED;
}

static void parse_described_flaw(struct arena *arena, struct reject *reject)
{
    char *rest = arena_strdup(arena, reject->value ? reject->value : "");
    reject->column = strsep(&rest, "\n");
    reject->reason = rest ? strsep(&rest, "\n") : "is wrong";
    reject->value = rest && *rest ? rest : NULL;
}

static enum status take_reject(void *context, struct strings row, struct error *err)
{
    struct examining *examining = context;
    struct arena *arena = examining->arena;
    struct outcome *outcome = examining->outcome;
    const struct projection *projection = &examining->group->projection;
    size_t index = (size_t)integer_of(row.items[2]);
    if (index >= projection->checks.count)
        return answer_is_implausible(err);
    const struct check *check = &projection->checks.items[index];
    if (index < projection->input_checks.count &&
        strings_contain(examining->group->united, check->column)) {
        outcome->outgrown = check->column;
        return error_set(err, CH_INCORRECT_DATA, "Column %s needs a wider type", check->column);
    }
    struct reject reject = {row.items[0], integer_of(row.items[1]), check->column, row.items[3],
                            check->reason};
    bool is_refused = ++outcome->rejected > examining->allowed, describes_itself = !*check->reason;
    if (!is_refused && examining->load->job->counts.rejected + outcome->rejected > MAX_KEPT_REJECTS)
        return ST_OK;
    if (describes_itself)
        parse_described_flaw(arena, &reject);
    if (is_refused)
        return refuse(examining, &reject, describes_itself, err);
    reject.file = arena_strdup(arena, reject.file);
    reject.value = arena_strdup(arena, reject.value);
    PUSH(arena, outcome->rejects, reject);
    return ST_OK;
}

static enum status examine_chunk(struct load *load, struct arena *arena, const struct chunk *chunk,
                                 void *context, struct error *err)
{
    struct examining *examining = context;
    struct projection projection = chunk->group->projection;
    const char *relation;
    projection.arena = arena;
    limit_rows(load, 0, &projection);
    examining->group = chunk->group;
    TRY(load_relation(load, arena, chunk, chunk->group->raw_sql, 0, false, &relation, err));
    struct clickhouse_query query = {
        .sql = projection_find(&projection, relation,
                               examining->allowed - examining->outcome->rejected + 1),
        .settings = chunk->group->read_plan.settings,
        .id = load->job->id,
        .columns = 4,
        .on_row = take_reject,
        .context = examining};
    TRY(clickhouse_run(load->job->clickhouse, &query, err));

    struct rows counts = {0};
    query.sql = projection_count_changes(&projection, relation);
    query.columns = projection.checks.count;
    if (query.sql)
        TRY(clickhouse_collect(load->job->clickhouse, arena, query, &counts, err));
    json_t *counters = examining->outcome->counters;
    for (size_t i = 0; counts.count && i < projection.checks.count; i++) {
        const char *what = projection.checks.items[i].reason;
        json_object_set_new_nocheck(
            counters, what,
            json_integer(json_integer_at(counters, what) + integer_of(counts.items[0].items[i])));
    }
    return ST_OK;
}

enum status load_examine(struct load *load, struct arena *arena, struct outcome *outcome,
                         struct error *err)
{
    int64_t most = options_count(load->job->source.options, "max_bad_records", 0);
    int64_t allowed = most < INT64_MAX / 2 ? most - load->job->counts.rejected : INT64_MAX / 2;
    job_phase(load->job, "examining values");
    return load_each_chunk(
        load, "loading", examine_chunk,
        &(struct examining){load, arena, outcome, NULL, allowed > 0 ? allowed : 0}, err);
}
