/* Writes a few files by one INSERT, straight from the table. */
#include "jobs/export/export.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/options.h"
#include "parser/quote.h"

#include <stdlib.h>

#define SAMPLED_ROWS 10000
/* The server keeps each file of an INSERT open, with its buffers, until the INSERT ends. */
#define MAX_DIRECT_FILES 16
/* How full a file is planned to be, since rows are only sampled. */
#define FILL 0.9
/* Headers and footers, which the rows' sizes do not count. */
#define FILE_OVERHEAD_BYTES ((int64_t)(16 * KIB))

const char *export_row_size_sql(const struct exporter *exporter)
{
    struct arena *arena = exporter->arena;
    if (string_in(exporter->format->name, "Parquet ORC"))
        return arena_printf(arena, "byteSize(%s)", export_column_list(exporter));
    size_t names = 0;
    if (string_equal(exporter->format->name, "JSONEachRow"))
        EACH (column, exporter->columns)
            names += strlen(column->name) + sizeof "\"\":";
    return arena_printf(arena, "(length(formatRow('JSONCompactEachRow', %s)) + %zu)",
                        export_column_list(exporter), names);
}

enum status export_into(struct exporter *exporter, struct arena *arena, const char *path,
                        const char **sql, struct error *err)
{
    struct read_request request = {.format = exporter->format->name,
                                   .structure = fields_print(arena, exporter->columns)};
    TRY(exporter->files->function_for(&exporter->session, arena, path, &request, sql, err));
    *sql = arena_printf(arena, "INSERT INTO FUNCTION %s", *sql);
    return ST_OK;
}

struct watch {
    const struct job *job;
    int64_t rows; /* Expected. */
};

static void on_progress(void *context, const struct clickhouse_progress *progress)
{
    const struct watch *watch = context;
    job_report(watch->job, (struct job_counts){.rows = progress->written_rows},
               progress->written_rows < watch->rows
                   ? (double)progress->written_rows / (double)watch->rows
                   : 1);
}

/* rows_per_file is 0 for a single file. */
static enum status write_directly(struct exporter *exporter, int64_t rows, int64_t rows_per_file,
                                  struct strings *script, struct error *err)
{
    struct arena *arena = exporter->arena;
    struct job *job = exporter->job;
    const char *into, *split = "";
    if (rows_per_file)
        split = arena_printf(arena, " PARTITION BY intDiv(rowNumberInAllBlocks(), %lld)",
                             (long long)rows_per_file);
    TRY(export_into(exporter, arena,
                    export_file_path(exporter, arena, "", rows_per_file ? "{_partition_id}" : "0"),
                    &into, err));
    struct clickhouse_query query = {
        .sql = arena_printf(arena, "%s%s SELECT * FROM %s", into, split, exporter->converted),
        .settings = exporter->settings,
        .id = job->id,
        .once = true,
        .on_progress = on_progress,
        .context = &(struct watch){job, rows}};
    if (script) {
        PUSH(arena, *script, query.sql);
        return ST_OK;
    }
    TRY(export_insert(exporter, &query, err));
    job->counts.rows = query.summary.written_rows;
    return ST_OK;
}

enum status export_write(struct exporter *exporter, struct strings *script, struct error *err)
{
    struct arena *arena = exporter->arena;
    struct job *job = exporter->job;
    if (exporter->keys.count || export_is_staged(exporter))
        return export_write_staged(exporter, script, err);
    struct strings measured;
    struct clickhouse_query query = {
        .sql = arena_printf(
            arena, "SELECT (SELECT count() FROM %s), avg(%s) FROM (SELECT * FROM %s LIMIT %d)",
            exporter->selected, export_row_size_sql(exporter), exporter->converted, SAMPLED_ROWS),
        .columns = 2};
    TRY(clickhouse_row(job->clickhouse, arena, query, &measured, err));
    int64_t rows = integer_of(measured.items[0]);
    job->counts.rows = 0;
    if (!rows)
        return ST_OK;
    double fitting = FILL * (double)exporter->max_file_size /
                     strtod(measured.items[1] ? measured.items[1] : "nan", NULL);
    if (!(fitting >= 1) || (double)rows > fitting * MAX_DIRECT_FILES)
        return export_write_staged(exporter, script, err);
    TRY(write_directly(exporter, rows, (double)rows > fitting ? (int64_t)fitting : 0, script, err));
    if (script)
        return ST_OK;
    struct contents contents;
    TRY(export_list(exporter, &contents, err));
    if (contents.largest_own - FILE_OVERHEAD_BYTES <= exporter->max_file_size)
        return ST_OK;
    /* The sample underestimated the rows. A staged export measures every one. */
    TRY(export_remove(exporter, contents.own, err));
    return export_write_staged(exporter, NULL, err);
}
