/* Finds out how each file is read. Every file is looked at: one with another header, separator or
 * schema would otherwise be misread without a word. */
#include "jobs/load/load.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/catalog.h"
#include "parser/options.h"
#include "rewriter/avro_times.h"
#include "rewriter/far_times.h"
#include "rewriter/pinned.h"
#include "rewriter/quote.h"
#include "rewriter/stream_end.h"

#define MAX_GROUPS 1000
#define HEAD_LINES 50
#define HEAD_BYTES 131072
#define FOOTER_READ_BYTES 65536 /* What the server reads of a Parquet file's end. */
#define LARGE_HEADS_PER_QUERY 16
#define TAILS_PER_QUERY 64
/* Smaller files are read whole, many in one query; of a larger one only the start is. */
#define SMALL_FILE_BYTES (512L * 1024)

struct candidate {
    struct source_file file;
    const char *head;
    const char *signature; /* Equal for Parquet files of one schema. */
    const char *clocks;    /* JSON: their top-level columns that are a Time, Null or INT96. */
    int64_t index;         /* Of the group; -1 for a file without rows. */
};

struct page {
    struct load *load;
    struct arena *arena;
    struct candidate *items;
    size_t count;
    json_t *by_path;
    json_t *described; /* Signature and keys to group, across pages. */
};

static struct candidate *find_candidate(const struct page *page, const char *path)
{
    const json_t *index = json_object_get(page->by_path, url_encode(page->arena, path, "/"));
    return index ? &page->items[json_integer_value(index)] : NULL;
}

static enum status collect(struct page *page, const char *sql, struct options settings,
                           size_t files, struct rows *rows, struct error *err)
{
    settings = load_overlapping(page->load, page->arena, settings, files, 0);
    return clickhouse_collect(page->load->job->clickhouse, page->arena,
                              (struct clickhouse_query){.sql = sql, .settings = settings}, rows,
                              err);
}

/* Of the files that one query reads, only the server can tell apart the rows. */
static const char *path_sql(struct arena *arena, struct strings paths)
{
    return paths.count == 1 ? sql_string(arena, paths.items[0]) : "_path";
}

static enum status read_heads(struct page *page, struct strings paths, bool small,
                              struct error *err)
{
    struct arena *arena = page->arena;
    /* One block for each head, so that its lines stay in order. */
    struct options settings = settings_of(
        arena, arena_printf(
                   arena, "input_format_parallel_parsing=0 parallelize_output_from_storages=0 %s",
                   small ? "max_block_size=1000000" : "max_block_size=64 max_download_threads=1"));
    struct read_request request = {.paths = paths,
                                   .format = "LineAsString",
                                   .structure = "line String",
                                   .settings = settings,
                                   .needed_rows = HEAD_LINES};
    struct text sql = text_new(arena);
    request.paths.count = small ? paths.count : 1;
    for (size_t i = 0; i < paths.count; i += request.paths.count) {
        const char *from;
        request.paths.items = paths.items + i;
        TRY(load_read(page->load, arena, &request, &from, err));
        text_item(&sql, " UNION ALL ",
                  "SELECT file, substring(arrayStringConcat(groupArray(%d)(line), '\\n'), 1, %d) "
                  "FROM (SELECT %s AS file, line FROM %s%s) GROUP BY file",
                  HEAD_LINES, HEAD_BYTES, path_sql(arena, request.paths), from,
                  small ? "" : arena_printf(arena, " LIMIT %d", HEAD_LINES));
    }
    struct rows rows = {0};
    if (paths.count)
        TRY(collect(page, sql.data, settings, paths.count, &rows, err));
    EACH (row, rows) {
        struct candidate *candidate = find_candidate(page, row->items[0]);
        if (!candidate)
            return error_set(err, CH_INCORRECT_DATA, "The server read %s, which it had not listed",
                             row->items[0]);
        candidate->head = row->items[1];
    }
    return ST_OK;
}

static enum status settle_formats(struct page *page, struct error *err)
{
    struct arena *arena = page->arena;
    const char *given = options_text(page->load->job->source.options, "format", NULL);
    struct strings small = {0}, large = {0};
    EACH (candidate, *page) {
        struct source_file *file = &candidate->file;
        file->format = file->format ? file->format
                       : given      ? given
                                    : format_from_name(arena, file->path);
        if (file->format && !format_is_delimited(file->format) &&
            !string_in(file->format, "Avro Arrow"))
            continue;
        candidate->head = "";
        if (file->size <= SMALL_FILE_BYTES && page->count > 1)
            PUSH(arena, small, file->path);
        else
            PUSH(arena, large, file->path);
        if (large.count == LARGE_HEADS_PER_QUERY) {
            TRY(read_heads(page, large, false, err));
            large = (struct strings){0};
        }
    }
    TRY(read_heads(page, large, false, err));
    TRY(read_heads(page, small, true, err));
    EACH (candidate, *page) {
        const char *found = NULL;
        if (candidate->head && format_from_content(candidate->head, &found, err) != ST_OK) {
            error_prefix(err, "The file %s ", candidate->file.path);
            return ST_FAILED;
        }
        if (candidate->head && (!candidate->file.format || string_equal(found, "ArrowStream")))
            candidate->file.format = found;
    }
    return ST_OK;
}

static enum status check_tails(struct page *page, struct strings paths, struct error *err)
{
    struct read_request request = {.paths = paths,
                                   .format = "LineAsString",
                                   .structure = "line String",
                                   .stays_compressed = true};
    const char *from;
    struct rows cut;
    if (!paths.count)
        return ST_OK;
    TRY(load_read(page->load, page->arena, &request, &from, err));
    TRY(collect(page, stream_cut_short_sql(page->arena, path_sql(page->arena, paths), from),
                request.settings, paths.count, &cut, err));
    return cut.count ? error_set(err, CH_CANNOT_READ_ALL_DATA,
                                 "The file %s is cut short: its compressed data has no end",
                                 cut.items[0].items[0])
                     : ST_OK;
}

static enum status check_compressed_ends(struct page *page, struct error *err)
{
    struct strings paths = {0};
    EACH (candidate, *page) {
        if (stream_end_needs_checking(candidate->file.path))
            PUSH(page->arena, paths, candidate->file.path);
        if (paths.count == TAILS_PER_QUERY) {
            TRY(check_tails(page, paths, err));
            paths = (struct strings){0};
        }
    }
    return check_tails(page, paths, err);
}

/* One query reads every footer, and then one file of each schema is described. */
static enum status read_parquet_footers(struct page *page, struct error *err)
{
    struct arena *arena = page->arena;
    struct read_request request = {.format = "ParquetMetadata", .structure = "auto"};
    bool all_tiny = true;
    EACH (candidate, *page) {
        if (!string_equal_nocase(candidate->file.format, "Parquet"))
            continue;
        PUSH(arena, request.paths, candidate->file.path);
        all_tiny &= candidate->file.size <= FOOTER_READ_BYTES;
    }
    if (!request.paths.count)
        return ST_OK;
    /* Prefetching downloads a file whole. */
    if (!all_tiny)
        request.settings = settings_of(arena, "remote_filesystem_read_prefetch=0");
    const char *from;
    struct rows rows;
    TRY(load_read(page->load, arena, &request, &from, err));
    /* GROUP BY gathers the rows, which come one to a block. */
    const char *sql = arena_printf(
        arena,
        "SELECT file, hex(sipHash128(columns.path, columns.physical_type, columns.logical_type, "
        "columns.max_definition_level, columns.max_repetition_level)), num_rows, "
        "toJSONString(mapFilter((name, type) -> match(type, '^(Time[(]|Null$|INT96)'), "
        "mapFromArrays(columns.path, arrayMap(c -> if(c.physical_type = 'INT96', 'INT96', "
        "c.logical_type), columns)))) FROM (SELECT %s AS file, any(columns) AS columns, "
        "any(num_rows) AS num_rows FROM %s GROUP BY file)",
        path_sql(arena, request.paths), from);
    enum status st = collect(page, sql, request.settings, request.paths.count, &rows, err);
    if (st != ST_OK) /* Its error does not name the file at fault; describing each one does. */
        return st == ST_FAILED ? ST_OK : st;
    EACH (row, rows) {
        struct candidate *candidate = find_candidate(page, row->items[0]);
        if (!candidate)
            continue;
        candidate->signature = row->items[1];
        candidate->clocks = row->items[3];
        page->load->surveyed_rows += integer_of(row->items[2]);
    }
    return ST_OK;
}

static enum status describe(struct page *page, const struct candidate *candidate,
                            struct layout *layout, struct error *err)
{
    struct load *load = page->load;
    struct arena *arena = page->arena;
    const char *format = candidate->file.format;
    struct read_request request = {.paths = STRINGS(candidate->file.path),
                                   .format = format,
                                   .settings = layout_typed_settings(arena)};
    struct file_reader reader;
    struct fields fields;
    TRY(load->source->read(&load->session, arena, &request, &reader, err));
    enum status st = catalog_describe(load->job->clickhouse, arena, reader.table, request.settings,
                                      &fields, err);
    if (st != ST_OK) {
        error_prefix(err, "File %s: ", candidate->file.path);
        return st;
    }

    /* The server would make a time of day a moment in 1970, and a column of NULLs an integer. */
    json_t *clocks =
        json_owned(arena, json_loads(candidate->clocks ? candidate->clocks : "{}", 0, NULL));
    struct strings int96 = {0};
    EACH (field, fields) {
        const char *logical = json_text_at(clocks, field->name);
        if (string_equal(logical, "INT96"))
            PUSH(arena, int96, field->name);
        else if (logical)
            field->type =
                type_parse(arena, *logical == 'N' ? "Nullable(Nothing)"
                                                  : arena_printf(arena, "Nullable(Time64(%d))",
                                                                 field->type->scale));
    }
    if (string_equal_nocase(format, "Avro"))
        fields = avro_restore_times(arena, candidate->head, fields);
    *layout = layout_of_typed(arena, format, fields);
    if (options_find(load->job->source.options, "schema"))
        layout_name_by_position(arena, layout, load->destination.wanted);
    if (load->source->adjust)
        load->source->adjust(&load->session, arena, layout);
    if (load->reads_far_times)
        layout_reach_far_times(arena, layout, int96,
                               options_is(load->job->source.options, "out_of_range", "clamp"));
    return ST_OK;
}

static enum status find_layout(struct page *page, const struct candidate *candidate,
                               struct layout *layout, struct error *err)
{
    struct load *load = page->load;
    const struct source_file *file = &candidate->file;
    *layout = (struct layout){0};
    if (load->source->layout)
        TRY(load->source->layout(&load->session, page->arena, file, layout, err));
    if (layout->format)
        return ST_OK;
    if (format_is_json(file->format) && load->json_schema.count) {
        *layout = bigquery_lines_layout(
            page->arena, load->json_schema,
            options_flag(load->job->source.options, "ignore_unknown_values", false));
        return ST_OK;
    }
    if (format_is_json(file->format)) { /* Its columns come with the guesses. */
        *layout = (struct layout){.format = "JSONEachRow", .structure = ""};
        return ST_OK;
    }
    if (!format_is_delimited(file->format))
        return describe(page, candidate, layout, err);
    struct delimited_clues clues = {candidate->head,
                                    file->format,
                                    options_find(load->job->source.options, "format") != NULL,
                                    load->job->statement.tail.settings,
                                    load->destination.is_declared ? load->destination.wanted
                                                                  : (struct fields){0},
                                    load->known_names};
    enum status st = layout_of_delimited(page->arena, &clues, layout, err);
    if (st != ST_OK)
        error_prefix(err, "The file %s ", file->path);
    return st;
}

static struct strings partition_keys(struct arena *arena, const char *partition)
{
    struct strings keys = {0};
    const char *key;
    json_t *values = partition ? json_owned(arena, json_loads(partition, 0, NULL)) : NULL, *value;
    json_object_foreach (values, key, value)
        PUSH(arena, keys, key);
    return keys;
}

static enum status intern(struct page *page, const struct layout *layout, struct strings keys,
                          int64_t *index, struct error *err)
{
    struct load *load = page->load;
    const char *key = arena_printf(page->arena, "%s/%s", layout_key(page->arena, layout),
                                   sql_names(page->arena, keys));
    for (*index = 0; (size_t)*index < load->groups.count; ++*index)
        if (string_equal(load->groups.items[*index]->key, key))
            return ST_OK;
    if (load->groups.count == MAX_GROUPS)
        return error_set(err, CH_LIMIT_EXCEEDED, "The files have more than %d different layouts",
                         MAX_GROUPS);
    struct group *group = ARENA_NEW(load->arena, struct group);
    *group = (struct group){.key = arena_strdup(load->arena, key),
                            .layout = layout_copy(load->arena, layout)};
    EACH (name, keys)
        PUSH(load->arena, group->partition_keys, arena_strdup(load->arena, *name));
    if (!*layout->structure && !layout->columns.count)
        group->json = json_shape_new(load->arena);
    if (layout->remark)
        job_note(load->job, layout->remark, "%s", layout->remark);
    PUSH(load->arena, load->groups, group);
    return ST_OK;
}

static enum status assign_group(struct page *page, struct candidate *candidate, struct error *err)
{
    struct strings keys = partition_keys(page->arena, candidate->file.partition);
    const char *seen_as =
        candidate->signature
            ? arena_printf(page->arena, "%s %s", candidate->signature, sql_names(page->arena, keys))
            : NULL;
    const json_t *known = seen_as ? json_object_get(page->described, seen_as) : NULL;
    candidate->index = known ? json_integer_value(known) : -1;
    if (known)
        return ST_OK;
    struct layout layout;
    TRY(find_layout(page, candidate, &layout, err));
    if (layout.format)
        TRY(intern(page, &layout, keys, &candidate->index, err));
    if (seen_as)
        json_object_set_new(page->described, seen_as, json_integer(candidate->index));
    return ST_OK;
}

static enum status write_groups(void *context, struct error *err)
{
    struct page *page = context;
    EACH (candidate, *page)
        TRY(store_run(page->load->job->gateway->store,
                      "UPDATE job_file SET layout = ?3, state = iif(?3 = '-1', 'empty', state) "
                      "WHERE job = ?1 AND path = ?2",
                      STRINGS(page->load->job->id, candidate->file.path,
                              string_of_integer(page->arena, candidate->index)),
                      err));
    return ST_OK;
}

static enum status survey_page(struct page *page, struct error *err)
{
    struct job *job = page->load->job;
    struct rows rows;
    TRY(store_select(job->gateway->store, page->arena,
                     "SELECT path, version, size, format, partition FROM " JOB_FILES_BY_STATE
                     " WHERE job = ?1 AND state = 'pending' AND layout IS NULL LIMIT ?2",
                     STRINGS(job->id, string_of_integer(page->arena, MAX_PATHS_PER_READ)), &rows,
                     err));
    page->by_path = json_owned(page->arena, json_object());
    EACH (row, rows) {
        const char **cell = row->items;
        json_object_set_new(page->by_path, url_encode(page->arena, cell[0], "/"),
                            json_integer((json_int_t)page->count));
        PUSH(page->arena, *page,
             (struct candidate){.file = {cell[0], cell[1], integer_of(cell[2]), cell[3], cell[4]}});
    }
    TRY(settle_formats(page, err));
    TRY(check_compressed_ends(page, err));
    TRY(read_parquet_footers(page, err));
    EACH (candidate, *page) {
        TRY(assign_group(page, candidate, err));
        if (candidate->index >= 0)
            page->load->groups.items[candidate->index]->file_count++;
    }
    return store_group(job->gateway->store, write_groups, page, err);
}

enum status load_survey(struct load *load, struct error *err)
{
    struct arena *arena = arena_child(load->arena);
    json_t *described = json_owned(load->arena, json_object());
    for (size_t count = MAX_PATHS_PER_READ; count == MAX_PATHS_PER_READ; arena_reset(arena)) {
        struct page page = {.load = load, .arena = arena, .described = described};
        TRY(survey_page(&page, err));
        count = page.count;
    }
    return ST_OK;
}
