#include "jobs/load/file_headers.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "jobs/load/compressed_ends.h"
#include "jobs/load/file_headers.sql.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/formats/csv/csv_sniff.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/sql/template.h"

#define FOOTER_READ_BYTES 65536 /* What the server reads of a Parquet file's end. */
#define LARGE_HEADS_PER_QUERY 16
/* Smaller files are read whole, many in one query; of a larger one only the start is. */
#define SMALL_FILE_BYTES (512L * 1024)

static struct candidate *find_candidate(const struct page *page, const char *path)
{
    const json_t *index = json_object_get(page->by_path, url_encode(page->arena, path, "/"));
    return index ? &page->items[json_integer_value(index)] : NULL;
}

static enum status collect(struct page *page, const char *sql, size_t columns,
                           struct options settings, size_t files, struct rows *rows,
                           struct error *err)
{
    settings = load_overlapping(page->load, page->arena, settings, files, 0);
    return clickhouse_collect(
        page->load->job->clickhouse, page->arena,
        (struct clickhouse_query){.sql = sql, .settings = settings, .columns = columns}, rows, err);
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
    int lines = HEAD_LINES + (int)csv_skipped_lines(page->load->job->statement.tail.settings);
    /* One block for each head, so that its lines stay in order. */
    struct options settings = settings_of(
        arena, arena_printf(arena,
                            "input_format_parallel_parsing=0 parallelize_output_from_storages=0 "
                            "max_download_threads=1 max_block_size=%d",
                            small ? 1000000 : lines));
    struct read_request request = {.paths = paths,
                                   .format = "LineAsString",
                                   .structure = "line String",
                                   .settings = settings,
                                   .needed_rows = lines};
    struct text_encoding encoding = encoding_of(page->load->job->source.options);
    struct text sql = text_new(arena);
    request.paths.count = small ? paths.count : 1;
    for (size_t i = 0; i < paths.count; i += request.paths.count) {
        const char *from;
        request.paths.items = paths.items + i;
        TRY(load_read(page->load, arena, &request, &from, err));
        text_item(&sql, " UNION ALL ", "%s",
                  SQL_FILL(arena, HEADS_SQL, "file", path_sql(arena, request.paths), "from", from,
                           "limit", small ? "" : arena_printf(arena, "LIMIT %d", lines), "lines",
                           string_of_integer(arena, lines), "head_bytes",
                           string_of_integer(arena, HEAD_BYTES), "signature_bytes",
                           string_of_integer(arena, SIGNATURE_BYTES), "text",
                           encoding_decode_sql(arena, encoding, "head")));
    }
    struct rows rows = {0};
    if (paths.count)
        TRY(collect(page, sql.data, 3, settings, paths.count, &rows, err));
    EACH (row, rows) {
        struct candidate *candidate = find_candidate(page, row->items[0]);
        if (!candidate)
            return error_set(err, CH_INCORRECT_DATA, "The server read %s, which it had not listed",
                             row->items[0]);
        candidate->head = row->items[1];
        candidate->start = span_from_hex(arena, row->items[2]);
    }
    return ST_OK;
}

static enum status about_file(const struct candidate *candidate, enum status st, struct error *err)
{
    if (st != ST_OK) {
        error_prefix(err, "The file %s ", candidate->file.path);
        err->names_file = true;
    }
    return st;
}

static bool is_bzip2(const struct candidate *candidate)
{
    return string_equal(compression_from_name(candidate->file.path), "bz2");
}

static enum status read_wanted_heads(struct page *page, struct error *err)
{
    struct strings small = {0}, large = {0};
    EACH (candidate, *page) {
        if (!candidate->head)
            continue;
        if (candidate->file.size <= SMALL_FILE_BYTES && page->count > 1)
            PUSH(page->arena, small, candidate->file.path);
        else
            PUSH(page->arena, large, candidate->file.path);
        if (large.count == LARGE_HEADS_PER_QUERY) {
            TRY(read_heads(page, large, false, err));
            large = (struct strings){0};
        }
    }
    TRY(read_heads(page, large, false, err));
    return read_heads(page, small, true, err);
}

static enum status check_content(struct candidate *candidate, struct text_encoding encoding,
                                 struct error *err)
{
    const char *found = NULL;
    TRY(format_from_content(candidate->start, candidate->head, &found, err));
    if (encoding.charset && candidate->start.size &&
        string_starts_with(candidate->start.data, BYTE_ORDER_MARK))
        return error_set(err, CH_INCORRECT_DATA,
                         "is marked as UTF-8. Load it without the option encoding");
    if (!candidate->file.format || string_equal(found, "ArrowStream"))
        candidate->file.format = found;
    return ST_OK;
}

/* Reads the heads of the candidates whose head is "". */
static enum status check_heads(struct page *page, struct error *err)
{
    page->by_path = json_owned(page->arena, json_object());
    EACH (candidate, *page)
        json_object_set_new(page->by_path, url_encode(page->arena, candidate->file.path, "/"),
                            json_integer(candidate - page->items));
    enum status st = read_wanted_heads(page, err);
    EACH (candidate, *page)
        if (st == ST_FAILED && err->code == CH_NOT_IMPLEMENTED && is_bzip2(candidate))
            return about_file(candidate,
                              error_set(err, CH_NOT_IMPLEMENTED,
                                        "is compressed with bzip2, which this server was built "
                                        "without. Compress it with gzip or zstd"),
                              err);
    TRY(st);
    struct text_encoding encoding = encoding_of(page->load->job->source.options);
    EACH (candidate, *page)
        if (candidate->head)
            TRY(about_file(candidate, check_content(candidate, encoding, err), err));
    return ST_OK;
}

static enum status find_formats(struct page *page, struct error *err)
{
    const char *given = options_text(page->load->job->source.options, "format", NULL);
    EACH (candidate, *page) {
        struct source_file *file = &candidate->file;
        file->format = file->format ? file->format
                       : given      ? given
                                    : format_from_name(page->arena, file->path);
        if (!file->format)
            TRY(about_file(candidate, file_name_check(page->arena, file->path, err), err));
        if (!file->format || format_is_delimited(file->format) || is_bzip2(candidate) ||
            string_in(file->format, "Avro Arrow ArrowStream"))
            candidate->head = "";
    }
    return check_heads(page, err);
}

void explain_unreadable(struct load *load, struct arena *arena, struct strings paths,
                        struct error *err)
{
    struct page page = {.load = load, .arena = arena};
    struct error cause = {0};
    EACH (path, paths)
        PUSH(arena, page,
             (struct candidate){.file = {.path = *path, .size = INT64_MAX}, .head = ""});
    if (check_heads(&page, &cause) == ST_FAILED && cause.names_file)
        *err = cause;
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
    /* A file without a footer here is described by its name. */
    request.by_listing = load_listing_is_quicker(page->load, request.paths.count);
    if (request.by_listing)
        request.settings = settings_for_listing(arena, request.settings);
    const char *from;
    struct rows rows;
    TRY(load_read(page->load, arena, &request, &from, err));
    const char *sql =
        SQL_FILL(arena, PARQUET_FOOTERS_SQL, "file", path_sql(arena, request.paths), "from", from);
    enum status st = collect(page, sql, 5, request.settings, request.paths.count, &rows, err);
    if (st != ST_OK) /* Its error does not name the file at fault; describing each one does. */
        return st == ST_FAILED ? ST_OK : st;
    EACH (row, rows) {
        struct candidate *candidate = find_candidate(page, row->items[0]);
        if (!candidate)
            continue;
        candidate->signature = row->items[1];
        candidate->odd_columns = row->items[3];
        candidate->leaves = (size_t)integer_of(row->items[4]);
        page->load->scanned_files++;
        page->load->scanned_rows += integer_of(row->items[2]);
    }
    return ST_OK;
}

static bool is_named_wrapped_parquet(const struct candidate *candidate)
{
    return string_equal_nocase(candidate->file.format, "Parquet") &&
           compression_from_name(candidate->file.path);
}

/* Many name a file x.parquet.gz for the codec of its columns. The page's first such file speaks for
 * all, and one of the other kind fails to read. */
static enum status find_bare_parquet(struct page *page, struct error *err)
{
    struct load *load = page->load;
    if (load->source->is_upload || load->job->statement.kind == STATEMENT_LINK)
        return ST_OK;
    EACH (candidate, *page) {
        if (!is_named_wrapped_parquet(candidate))
            continue;
        struct read_request request = {.paths = STRINGS(candidate->file.path),
                                       .format = "RowBinary",
                                       .structure = "byte UInt8",
                                       .needed_rows = 4,
                                       .stays_compressed = true};
        const char *from;
        struct rows rows;
        TRY(load_read(load, page->arena, &request, &from, err));
        const char *sql = arena_printf(page->arena,
                                       "SELECT arrayStringConcat(groupArray(char(byte))) = 'PAR1' "
                                       "FROM (SELECT byte FROM %s LIMIT 4)",
                                       from);
        TRY(collect(page, sql, 1, settings_of(page->arena, "max_threads=1"), 1, &rows, err));
        load->parquet_is_bare |= rows.count && integer_of(rows.items[0].items[0]);
        break;
    }
    return ST_OK;
}

enum status read_file_headers(struct page *page, struct error *err)
{
    TRY(find_formats(page, err));
    struct source_files files = {0};
    TRY(find_bare_parquet(page, err));
    EACH (candidate, *page)
        if (!page->load->parquet_is_bare || !is_named_wrapped_parquet(candidate))
            PUSH(page->arena, files, candidate->file);
    TRY(check_compressed_ends(page->load, page->arena, files, err));
    return read_parquet_footers(page, err);
}
