/* Copies the rows to a table that is sorted by folder, and writes each file from a range of it.
 * The server's own PARTITION BY would leave the keys in the files, and hold every file open. The
 * copy does not change, so a later attempt plans the same files and goes on with them. */
#include "jobs/export/pieces.h"

#include "base/text.h"
#include "base/workers.h"
#include "jobs/target/tables.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"

/* In the checkpoint: the copy is whole, and this many files are written. */
#define STAGED_KEY "staged"
/* Closing a file mostly waits for the storage. */
#define WRITERS 4
#define FILES_PER_SAVE 64

bool export_is_staged(const struct exporter *exporter)
{
    return json_object_get(exporter->job->checkpoint, STAGED_KEY) != NULL;
}

void export_forget_staged(struct exporter *exporter)
{
    json_object_del(exporter->job->checkpoint, STAGED_KEY);
}

static const char *writer_id(const struct exporter *exporter, size_t writer)
{
    return arena_printf(exporter->arena, "%s-%zu", exporter->job->id, writer);
}

enum status export_stop_queries(struct exporter *exporter, bool drops, struct error *err)
{
    struct job *job = exporter->job;
    TRY(clickhouse_end(job->clickhouse, job->id, err));
    for (size_t i = 0; i < WRITERS && export_is_staged(exporter); i++)
        TRY(clickhouse_end(job->clickhouse, writer_id(exporter, i), err));
    if (!drops)
        return ST_OK;
    if (export_is_staged(exporter)) {
        export_forget_staged(exporter);
        TRY(job_save(job, err));
    }
    return tables_drop(job->clickhouse, exporter->arena, export_scratch(exporter, ""), err);
}

static struct strings staging_sql(const struct exporter *exporter)
{
    struct arena *arena = exporter->arena;
    struct text columns = text_new(arena);
    struct strings statements = {0};
    const char *keys = export_each_key(exporter, "$x");
    for (size_t i = 0; i < exporter->columns.count; i++)
        text_printf(&columns, "%s %s, ", export_column(arena, i),
                    type_print(arena, exporter->columns.items[i].type));
    PUSH(arena, statements,
         arena_printf(arena,
                      "CREATE OR REPLACE TABLE %s (%s%s" ROW_SIZE " UInt64, " HIDDEN_ROW
                      " UInt64) ENGINE = MergeTree ORDER BY (%s" HIDDEN_ROW
                      ") SETTINGS max_bytes_to_merge_at_max_space_in_pool = 0, "
                      "parts_to_delay_insert = 100000, parts_to_throw_insert = 100000",
                      export_staged_table(exporter), columns.data,
                      export_each_key(exporter, "$x LowCardinality(String)"), keys));
    PUSH(arena, statements,
         arena_printf(arena, "INSERT INTO %s SELECT *, %s, rowNumberInAllBlocks() FROM %s",
                      export_staged_table(exporter), export_row_size_sql(exporter),
                      exporter->converted));
    return statements;
}

static enum status stage(struct exporter *exporter, struct error *err)
{
    struct job *job = exporter->job;
    struct strings statements = staging_sql(exporter);
    job_phase(job, "sorting");
    EACH (sql, statements)
        TRY(clickhouse_run(job->clickhouse,
                           &(struct clickhouse_query){
                               .sql = *sql,
                               .settings = settings_of(exporter->arena, "max_insert_threads=4"),
                               .id = job->id,
                               .once = true},
                           err));
    json_object_set_new(job->checkpoint, STAGED_KEY, json_integer(0));
    return job_save(job, err);
}

static enum status piece_query(struct exporter *exporter, struct arena *arena,
                               const struct piece *piece, size_t number,
                               struct clickhouse_query *query, struct error *err)
{
    const char *into, *digits = arena_printf(arena, "%05zu", number);
    TRY(export_into(exporter, arena, export_file_path(exporter, arena, piece->below, digits), &into,
                    err));
    *query =
        (struct clickhouse_query){.sql = arena_printf(arena, "%s SELECT %s FROM %s WHERE %s", into,
                                                      export_column_list(exporter),
                                                      export_staged_table(exporter), piece->filter),
                                  .settings = exporter->settings,
                                  .once = true};
    return ST_OK;
}

struct writing {
    struct clickhouse_query *queries;
    struct clickhouse *clients[WRITERS];
    const char *ids[WRITERS];
};

static enum status write_file(void *context, size_t writer, size_t index, struct error *err)
{
    struct writing *writing = context;
    writing->queries[index].id = writing->ids[writer];
    return clickhouse_run(writing->clients[writer], &writing->queries[index], err);
}

static enum status write_together(struct exporter *exporter, struct arena *arena,
                                  struct clickhouse_query *queries, size_t count, struct error *err)
{
    struct writing writing = {.queries = queries};
    for (size_t i = 0; i < WRITERS; i++) {
        writing.clients[i] = clickhouse_clone(arena_child(arena), exporter->job->clickhouse);
        writing.ids[i] = writer_id(exporter, i);
    }
    return workers_run(WRITERS, count, write_file, &writing, err);
}

/* Without keys no folder has been made, so the first file goes alone and makes it if need be. */
static enum status write_some(struct exporter *exporter, struct arena *arena, struct pieces pieces,
                              size_t *done, struct error *err)
{
    size_t left = pieces.count - *done, count = left < FILES_PER_SAVE ? left : FILES_PER_SAVE;
    bool is_alone = !*done && !exporter->keys.count;
    count = is_alone ? 1 : count;
    struct clickhouse_query *queries = ARENA_ARRAY(arena, struct clickhouse_query, count);
    for (size_t i = 0; i < count; i++)
        TRY(piece_query(exporter, arena, &pieces.items[*done + i], *done + i, &queries[i], err));
    queries->id = exporter->job->id;
    TRY(is_alone ? export_insert(exporter, queries, err)
                 : write_together(exporter, arena, queries, count, err));
    *done += count;
    json_object_set_new(exporter->job->checkpoint, STAGED_KEY, json_integer((json_int_t)*done));
    return ST_OK;
}

enum status export_write_staged(struct exporter *exporter, struct strings *script,
                                struct error *err)
{
    struct job *job = exporter->job;
    struct pieces pieces = {0};
    if (script) {
        struct strings statements = staging_sql(exporter);
        struct clickhouse_query each;
        EACH (sql, statements)
            PUSH(exporter->arena, *script, *sql);
        TRY(piece_query(
            exporter, exporter->arena,
            &(struct piece){exporter->keys.count ? "KEY=VALUE/" : "", "1 /* one file's rows */", 0},
            0, &each, err));
        PUSH(exporter->arena, *script, each.sql);
        return ST_OK;
    }
    if (!export_is_staged(exporter))
        TRY(stage(exporter, err));
    TRY(export_plan_pieces(exporter, &pieces, err));
    job_phase(job, "writing");
    struct arena *arena = arena_child(exporter->arena);
    size_t done = (size_t)json_integer_at(job->checkpoint, STAGED_KEY), counted = 0;
    for (job->counts.rows = 0;; arena_reset(arena)) {
        for (; counted < done && counted < pieces.count; counted++)
            job->counts.rows += pieces.items[counted].rows;
        if (counted == pieces.count)
            return ST_OK;
        job->counts.files = (int64_t)done;
        TRY(job_save(job, err));
        job_report(job, job->counts, (double)done / (double)pieces.count);
        TRY(write_some(exporter, arena, pieces, &done, err));
    }
}
