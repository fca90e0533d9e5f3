/* The destination's files, as far as the server lets one see and change them. */
#include "jobs/export/export.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/server.h"
#include "jobs/target/publish/staging.h"
#include "jobs/target/tables.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"

struct listing {
    const struct exporter *exporter;
    struct contents *contents;
    const char *pattern;
    const char *own_start;
};

const char *export_file_path(const struct exporter *exporter, struct arena *arena,
                             const char *below, const char *number)
{
    return arena_printf(arena, "%s%spart-%s-%s.%s", exporter->folder, below, exporter->job->id,
                        number, exporter->format->extension);
}

struct table_name export_scratch(const struct exporter *exporter, const char *purpose)
{
    return (struct table_name){
        exporter->job->statement.target.database,
        arena_printf(exporter->arena, "%s%s", staging_prefix(exporter->job), purpose)};
}

static enum status add_row(void *context, struct strings row, struct error *err)
{
    (void)err;
    const struct listing *listing = context;
    struct arena *arena = listing->exporter->arena;
    struct contents *contents = listing->contents;
    const char *path = arena_strdup(arena, row.items[0]);
    int64_t size = integer_of(row.items[1]);
    if (string_equal(path + strnlen(path, strlen(listing->exporter->folder)), SUCCESS_FILE)) {
        contents->has_success = true;
    } else if (string_starts_with(basename(path), listing->own_start)) {
        PUSH(arena, contents->own, path);
        contents->own_bytes += size;
        contents->largest_own = size > contents->largest_own ? size : contents->largest_own;
    } else if (size && !path_is_hidden(path, listing->pattern)) {
        PUSH(arena, contents->others, path);
    }
    return ST_OK;
}

enum status export_list(struct exporter *exporter, struct contents *contents, struct error *err)
{
    struct arena *arena = exporter->arena;
    struct listing listing = {exporter, contents, NULL,
                              arena_printf(arena, "part-%s-", exporter->job->id)};
    const char *function;
    *contents = (struct contents){0};
    TRY(glob_for_tree(&exporter->session, exporter->folder, &listing.pattern, err));
    TRY(exporter->files->function_for(&exporter->session, arena, listing.pattern, &listing_request,
                                      &function, err));
    struct clickhouse_query query = {
        .sql = arena_printf(arena, "SELECT " RELATIVE_PATH ", _size FROM %s", function),
        .settings = settings_of(arena, exporter->destination->settings),
        .columns = 2,
        .on_row = add_row,
        .context = &listing};
    return clickhouse_run(exporter->job->clickhouse, &query, err);
}

/* SQL's only way to delete a file is to truncate an engine table that stands for it. */
enum status export_remove(struct exporter *exporter, struct strings paths, struct error *err)
{
    if (!paths.count)
        return ST_OK;
    struct clickhouse *ch = exporter->job->clickhouse;
    struct arena *arena = arena_child(exporter->arena);
    struct table_name name = export_scratch(exporter, "file");
    const char *table = sql_table(exporter->arena, name);
    EACH (path, paths) {
        const char *function;
        arena_reset(arena);
        TRY(exporter->files->function_for(&exporter->session, arena, *path,
                                          &(struct read_request){.format = "TSV"}, &function, err));
        TRY(clickhouse_execute(ch,
                               arena_printf(arena,
                                            "CREATE OR REPLACE TABLE %s (x String) ENGINE = %s",
                                            table, engine_of_function(arena, function)),
                               err));
        TRY(clickhouse_execute(ch, arena_printf(arena, "TRUNCATE TABLE %s", table), err));
    }
    return table_drop(ch, arena, name, NULL, err);
}

/* Making a folder needs access that only the server may have, so it is done only when needed. */
enum status export_insert(struct exporter *exporter, struct clickhouse_query *query,
                          struct error *err)
{
    enum status st = clickhouse_run(exporter->job->clickhouse, query, err);
    if (st != ST_FAILED || !exporter->destination->make_folders ||
        err->cause != CAUSE_NO_PARENT_FOLDER)
        return st;
    const char *folder =
        arena_copy(exporter->arena, exporter->folder, strlen(exporter->folder) - 1);
    TRY(exporter->destination->make_folders(&exporter->session, STRINGS(folder), err));
    return clickhouse_run(exporter->job->clickhouse, query, err);
}

static enum status write_empty_text(struct exporter *exporter, const char *path, const char *format,
                                    struct error *err)
{
    struct arena *arena = exporter->arena;
    const char *function;
    TRY(exporter->files->function_for(
        &exporter->session, arena, path,
        &(struct read_request){.format = format, .structure = "x String"}, &function, err));
    struct clickhouse_query query = {
        .sql = arena_printf(arena, "INSERT INTO FUNCTION %s SELECT ''", function),
        .settings = exporter->settings,
        .id = exporter->job->id};
    return export_insert(exporter, &query, err);
}

enum status export_mark_success(struct exporter *exporter, struct error *err)
{
    const char *path = arena_printf(exporter->arena, "%s" SUCCESS_FILE, exporter->folder);
    return write_empty_text(exporter, path, "RawBLOB", err);
}

enum status export_check_writes(struct exporter *exporter, struct error *err)
{
    struct clickhouse *ch = exporter->job->clickhouse;
    if (!exporter->destination->may_lose_ends || server_has(ch, FEATURE_WHOLE_WRITES))
        return ST_OK;
    struct arena *arena = exporter->arena;
    const char *path = arena_printf(arena, "%s_probe-%s", exporter->folder, exporter->job->id);
    const char *function;
    struct strings row, paths = {0};
    PUSH(arena, paths, path);
    TRY(write_empty_text(exporter, path, "Parquet", err));
    TRY(exporter->files->function_for(
        &exporter->session, arena, path,
        &(struct read_request){.format = "RawBLOB", .structure = "x String"}, &function, err));
    struct clickhouse_query query = {
        .sql = arena_printf(arena, "SELECT countIf(length(x) > 4 AND endsWith(x, 'PAR1')) FROM %s",
                            function)};
    TRY(clickhouse_row(ch, arena, query, &row, err));
    TRY(export_remove(exporter, paths, err));
    if (integer_of(row.items[0]) == 1)
        return ST_OK;
    return error_set(err, CH_NOT_IMPLEMENTED,
                     "This ClickHouse drops the end of each file that it writes there. Use the "
                     "latest patch release of its version, or ClickHouse %s",
                     feature_since(FEATURE_WHOLE_WRITES));
}
