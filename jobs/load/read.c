/* The SQL that reads some of the job's files. */
#include "jobs/load/load.h"

#include "base/text.h"
#include "connectors/clickhouse/server.h"
#include "jobs/load/row_order.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/formats/csv/null_marks.h"
#include "rewriter/formats/csv/open_quote.h"
#include "rewriter/formats/csv/simple_lines.h"

#include <sys/param.h>

#define OVERLAPPING_READS 48
#define MIN_SPLIT_BYTES (1LL << 20) /* Below this, planning the split costs what it saves. */
#define BRIEF_READ_BYTES (1LL << 20)
#define LOOKUP_SECONDS 0.0004 /* A file's share of OVERLAPPING_READS requests of 20 ms. */
#define CELLS_PER_BLOCK (1 << 19)

enum status load_reader(struct load *load, struct arena *arena, struct read_request request,
                        struct file_reader *reader, struct error *err)
{
    request.stays_compressed |=
        load->parquet_is_bare && string_in(request.format, "Parquet ParquetMetadata");
    return load->source->read(&load->session, arena, &request, reader, err);
}

enum status load_read(struct load *load, struct arena *arena, const struct read_request *request,
                      const char **from, struct error *err)
{
    struct file_reader reader;
    TRY(load_reader(load, arena, *request, &reader, err));
    *from = arena_printf(arena, "%s WHERE (%s)", reader.table, reader.filter ? reader.filter : "1");
    return ST_OK;
}

struct options load_tuned(const struct load *load, struct arena *arena, struct options settings,
                          const char *name, int64_t value)
{
    if (options_find(settings, name) || options_find(load->job->statement.tail.settings, name))
        return settings;
    return options_with(arena, settings, name, string_of_integer(arena, value));
}

struct options load_overlapping(const struct load *load, struct arena *arena,
                                struct options settings, size_t files, int64_t bytes)
{
    if (files < 2 || bytes / (int64_t)files > BRIEF_READ_BYTES ||
        load->server_threads >= OVERLAPPING_READS ||
        options_find(load->job->statement.tail.settings, "max_threads"))
        return settings;
    /* The Parquet reader fetches through a pool of its own. */
    settings = load_tuned(load, arena, settings, "max_download_threads", OVERLAPPING_READS);
    return options_with(arena, settings, "max_threads",
                        string_of_integer(arena, OVERLAPPING_READS));
}

bool load_listing_is_quicker(const struct load *load, size_t files)
{
    double seconds = load->session.listing_seconds;
    return files > 1 && seconds > 0 && seconds < (double)files * LOOKUP_SECONDS;
}

struct options settings_for_listing(struct arena *arena, struct options settings)
{
    return options_with(arena, settings, "s3_path_filter_limit", "0");
}

bool load_inserts_by_listing(const struct load *load, const struct chunk *chunk)
{
    return load->takes_shortcuts && load->counts_footer_rows &&
           load_listing_is_quicker(load, chunk->paths.count);
}

static bool may_spread(const struct load *load, const struct read_plan *read_plan)
{
    return !row_order_needs_counting(load, read_plan->format) &&
           (server_has(load->job->clickhouse, FEATURE_ROW_NUMBERS) ||
            !read_plan_uses_row_numbers(read_plan));
}

static bool can_split_lines(const struct load *load, const struct chunk *chunk)
{
    const struct read_plan *read_plan = &chunk->group->read_plan;
    return load->takes_shortcuts && read_plan->lines.are_simple && may_spread(load, read_plan) &&
           chunk->bytes >= MIN_SPLIT_BYTES;
}

/* Finding the ends of lines needs no threads of its own, and splitting them is quickest in blocks
 * that fit the processor's cache. */
struct options load_splitting(const struct load *load, struct arena *arena, struct options settings,
                              const struct chunk *chunk)
{
    if (!can_split_lines(load, chunk))
        return settings;
    size_t rows = CELLS_PER_BLOCK / chunk->group->read_plan.quoting.width;
    settings = load_tuned(load, arena, settings, "input_format_parallel_parsing", 0);
    return load_tuned(load, arena, settings, "max_block_size",
                      (int64_t)MIN(MAX(rows, 1024), 65536));
}

/* sql takes the folder's text as $x. The server folds the array to a constant, so that it runs once
 * for each file. */
static const char *partition_sql(struct arena *arena, const struct chunk *chunk, const char *key,
                                 const char *sql)
{
    struct strings values = {0};
    bool same = true;
    EACH (partition, chunk->partitions) {
        const char *value = json_text_at(json_owned(arena, json_loads(*partition, 0, NULL)), key);
        same &= !values.count || string_equal(values.items[0], value);
        PUSH(arena, values, value);
    }
    const char *index =
        same ? "materialize(1)"
             : arena_printf(arena, "CAST(transform(_path, [%s], range(1, %zu), 0), 'UInt16')",
                            sql_strings(arena, chunk->paths), values.count + 1);
    return arena_printf(
        arena, "arrayMap(" HIDDEN_PREFIX "text -> %s, CAST([%s], 'Array(Nullable(String))'))[%s]",
        sql_fill(arena, sql, HIDDEN_PREFIX "text"), sql_strings(arena, values), index);
}

/* The scan of the files takes the place of the plan's guess about open quotes. */
static const char *check_sql(struct arena *arena, const struct group *group, size_t index)
{
    const struct read_plan *read_plan = &group->read_plan;
    if (!read_plan->quoting.separator || index != read_plan->quoting.check)
        return read_plan->checks.items[index].condition;
    if (!group->ending_in_quote.count)
        return "0";
    return sql_and(arena, paths_filter(arena, group->ending_in_quote),
                   open_quote_suspect_sql(arena, read_plan));
}

static const char *watch_null_marks(struct arena *arena, const struct group *group,
                                    const char *from)
{
    const char *marked = null_mark_in_cells_sql(arena, group->text_cells);
    return marked ? arena_printf(arena, "%s AND NOT throwIf(%s, '" NULL_MARK_SUSPECTED "')", from,
                                 marked)
                  : from;
}

enum status load_relation(struct load *load, struct arena *arena, const struct chunk *chunk,
                          struct strings raw_sql, int64_t needed_rows, bool is_load,
                          const char **relation, struct error *err)
{
    const struct read_plan *read_plan = &chunk->group->read_plan;
    bool counts_rows = is_load && row_order_needs_counting(load, read_plan->format);
    struct read_request request = {.paths = chunk->paths,
                                   .format = read_plan->format,
                                   .structure = read_plan->structure,
                                   .settings = read_plan->settings,
                                   .needed_rows = needed_rows,
                                   .is_load = is_load,
                                   .by_listing = is_load && load_inserts_by_listing(load, chunk),
                                   .spread = is_load && may_spread(load, read_plan),
                                   .counts_rows = counts_rows};
    bool splits_lines = is_load && can_split_lines(load, chunk);
    bool watches_cells = is_load && !splits_lines;
    if (splits_lines) {
        request.format = "LineAsString";
        request.structure = "line String";
    }
    const char *from;
    TRY(load_read(load, arena, &request, &from, err));
    if (splits_lines)
        from = simple_lines_split(arena, read_plan, from);
    struct text list = text_new(arena);
    for (size_t i = 0; i < read_plan->columns.count; i++) {
        const struct raw_column *column = &read_plan->columns.items[i];
        const char *sql = raw_sql.count ? raw_sql.items[i] : column->sql;
        if (!column->sql)
            sql = partition_sql(arena, chunk, column->name, sql ? sql : "$x");
        else if (!raw_sql.count && read_plan->null_marks)
            sql = sql_fill(arena, "nullIf($x, '\\\\N')", sql);
        text_printf(&list, "%s AS %s, ", sql, raw_name(arena, i));
    }
    EACH (column, chunk->group->folder_columns)
        text_printf(&list, "%s AS %s, ", partition_sql(arena, chunk, column->key, column->sql),
                    column->name);
    for (size_t i = 0; i < read_plan->checks.count; i++)
        text_printf(&list, "%s AS " HIDDEN_PREFIX "bad%zu, %s AS " HIDDEN_PREFIX "shown%zu, ",
                    check_sql(arena, chunk->group, i), i, read_plan->checks.items[i].value, i);
    if (read_plan->filter)
        from = arena_printf(arena, "%s AND (%s)", from, read_plan->filter);
    if (watches_cells && read_plan->quoting.separator && !load->quotes_are_scanned)
        from = arena_printf(arena, "%s AND NOT throwIf(%s, '" QUOTE_SUSPECTED "')", from,
                            open_quote_suspect_sql(arena, read_plan));
    if (watches_cells && read_plan->null_marks == NULL_MARKS_WATCHED &&
        !load->null_marks_are_scanned)
        from = watch_null_marks(arena, chunk->group, from);
    *relation = arena_printf(
        arena, "(SELECT %s_path AS " HIDDEN_FILE ", _row_number + %zu AS " HIDDEN_ROW " FROM %s)",
        list.data, splits_lines ? 0 : read_plan->skipped_rows,
        read_plan_after_steps(arena, read_plan, from));
    return ST_OK;
}
