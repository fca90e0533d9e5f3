/* Copies the rows to a table that is sorted by folder, and writes each file from a range of it.
 * The server's own PARTITION BY would leave the keys in the files, and hold every file open. The
 * copy does not change, so a later attempt plans the same files and goes on with them. */
#include "jobs/export/export.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/catalog.h"
#include "rewriter/pinned.h"
#include "rewriter/quote.h"

#include <pthread.h>

#define SIZE HIDDEN_PREFIX "size"
/* In the checkpoint: the copy is whole, and this many files are written. */
#define STAGED_KEY "staged"
#define MAX_FOLDERS 100000
/* Closing a file mostly waits for the storage. */
#define WRITERS 4
#define FILES_PER_SAVE 64

struct piece {
    const char *below; /* The folder, from the export's. */
    const char *filter;
    int64_t rows;
};

struct pieces {
    struct piece *items;
    size_t count;
};

bool export_is_staged(const struct exporter *exporter)
{
    return json_object_get(exporter->job->checkpoint, STAGED_KEY) != NULL;
}

static const char *staged_table(const struct exporter *exporter)
{
    return sql_table(exporter->arena, export_scratch(exporter, "rows"));
}

static const char *writer_id(const struct exporter *exporter, size_t writer)
{
    return arena_printf(exporter->arena, "%s-%zu", exporter->job->id, writer);
}

enum status export_halt(struct exporter *exporter, bool drops, struct error *err)
{
    struct job *job = exporter->job;
    TRY(clickhouse_end(job->clickhouse, job->id, err));
    for (size_t i = 0; i < WRITERS && export_is_staged(exporter); i++)
        TRY(clickhouse_end(job->clickhouse, writer_id(exporter, i), err));
    if (!drops)
        return ST_OK;
    if (export_is_staged(exporter)) {
        json_object_del(job->checkpoint, STAGED_KEY);
        TRY(job_save(job, err));
    }
    /* Dropping only what exists spares a plain export the grant. */
    struct strings purposes = STRINGS("rows", "file");
    EACH (purpose, purposes) {
        struct table table;
        TRY(catalog_table(job->clickhouse, exporter->arena, export_scratch(exporter, *purpose),
                          &table, err));
        if (table.exists)
            TRY(clickhouse_execute(job->clickhouse,
                                   arena_printf(exporter->arena, "DROP TABLE %s SYNC",
                                                sql_table(exporter->arena, table.name)),
                                   err));
    }
    return ST_OK;
}

/* Each key followed by ", ". */
static const char *each_key(const struct exporter *exporter, const char *template)
{
    struct text list = text_new(exporter->arena);
    for (size_t i = 0; i < exporter->keys.count; i++)
        text_printf(&list, "%s, ",
                    sql_fill(exporter->arena, template, export_key(exporter->arena, i)));
    return list.data;
}

static struct strings staging_sql(const struct exporter *exporter)
{
    struct arena *arena = exporter->arena;
    struct text columns = text_new(arena);
    struct strings statements = {0};
    const char *keys = each_key(exporter, "$x");
    for (size_t i = 0; i < exporter->columns.count; i++)
        text_printf(&columns, "%s %s, ", export_column(arena, i),
                    type_print(arena, exporter->columns.items[i].type));
    PUSH(arena, statements,
         arena_printf(arena,
                      "CREATE OR REPLACE TABLE %s (%s%s" SIZE " UInt64, " HIDDEN_ROW
                      " UInt64) ENGINE = MergeTree ORDER BY (%s" HIDDEN_ROW
                      ") SETTINGS max_bytes_to_merge_at_max_space_in_pool = 0, "
                      "parts_to_delay_insert = 100000, parts_to_throw_insert = 100000",
                      staged_table(exporter), columns.data,
                      each_key(exporter, "$x LowCardinality(String)"), keys));
    PUSH(arena, statements,
         arena_printf(arena, "INSERT INTO %s SELECT *, %s, rowNumberInAllBlocks() FROM %s",
                      staged_table(exporter), export_row_size_sql(exporter), exporter->converted));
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

/* As Hive's FileUtils.escapePathName. */
static void add_escaped(struct text *path, struct span name)
{
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        bool is_special = byte < ' ' || strchr("\"#%'*/:=?\\\x7F{[]^", byte);
        text_printf(path, is_special ? "%%%02X" : "%c", byte);
    }
}

/* values are the keys', percent-encoded. */
static enum status name_folder(const struct exporter *exporter, const char **values,
                               struct piece *piece, struct error *err)
{
    struct arena *arena = exporter->arena;
    struct text below = text_new(arena), filter = text_new(arena);
    text_add(&filter, "1");
    for (size_t i = 0; i < exporter->keys.count; i++) {
        const char *name = exporter->keys.items[i].name;
        char *value = arena_strdup(arena, values[i]);
        if (!*value)
            return error_set(
                err, CH_INCORRECT_DATA,
                "The key %s is an empty string in some rows, and Hive's folders cannot "
                "tell that from NULL. If NULL will do, write PARTITION BY nullIf(..., '') AS %s",
                name, name);
        add_escaped(&below, span_of(name));
        text_add(&below, "=");
        add_escaped(&below,
                    (struct span){value, url_decode_into(value, span_of(values[i]), false)});
        text_add(&below, "/");
        text_printf(&filter, " AND %s = decodeURLComponent(%s)", export_key(arena, i),
                    sql_string(arena, values[i]));
    }
    *piece = (struct piece){below.data, filter.data, 0};
    return ST_OK;
}

/* A file takes the rows that start within its share of the folder's bytes. */
static enum status split_folder(struct exporter *exporter, struct piece folder,
                                struct pieces *pieces, struct error *err)
{
    struct arena *arena = exporter->arena;
    struct rows ranges;
    TRY(clickhouse_select(
        exporter->job->clickhouse, arena,
        arena_printf(arena,
                     "SELECT min(row) AS first, max(row), count() FROM (SELECT " HIDDEN_ROW
                     " AS row, sum(" SIZE ") OVER (ORDER BY " HIDDEN_ROW
                     " ROWS UNBOUNDED PRECEDING) - " SIZE " AS before FROM %s WHERE %s) "
                     "GROUP BY intDiv(before, %lld) ORDER BY first",
                     staged_table(exporter), folder.filter, (long long)exporter->max_file_size),
        &ranges, err));
    EACH (range, ranges)
        PUSH(arena, *pieces,
             (struct piece){folder.below,
                            arena_printf(arena, "%s AND " HIDDEN_ROW " BETWEEN %s AND %s",
                                         folder.filter, range->items[0], range->items[1]),
                            integer_of(range->items[2])});
    return ST_OK;
}

static enum status plan_pieces(struct exporter *exporter, struct pieces *pieces, struct error *err)
{
    struct arena *arena = exporter->arena;
    struct rows folders;
    struct strings paths = {0};
    TRY(clickhouse_select(
        exporter->job->clickhouse, arena,
        arena_printf(arena,
                     "SELECT %scount(), sum(" SIZE ") FROM %s GROUP BY %s'' ORDER BY %s'' LIMIT %d",
                     each_key(exporter, "encodeURLComponent($x)"), staged_table(exporter),
                     each_key(exporter, "$x"), each_key(exporter, "$x"), MAX_FOLDERS + 1),
        &folders, err));
    if (folders.count > MAX_FOLDERS)
        return error_set(err, CH_LIMIT_EXCEEDED, "PARTITION BY gives more than %d folders",
                         MAX_FOLDERS);
    EACH (row, folders) {
        struct piece folder;
        TRY(name_folder(exporter, row->items, &folder, err));
        folder.rows = integer_of(row->items[exporter->keys.count]);
        if (integer_of(row->items[exporter->keys.count + 1]) > exporter->max_file_size)
            TRY(split_folder(exporter, folder, pieces, err));
        else if (folder.rows)
            PUSH(arena, *pieces, folder);
        char *path = arena_printf(arena, "%s%s", exporter->folder, folder.below);
        PUSH(arena, paths, arena_copy(arena, path, strlen(path) - (*path != '\0')));
    }
    if (!exporter->keys.count || !paths.count || !exporter->destination->make_folders)
        return ST_OK;
    return exporter->destination->make_folders(&exporter->session, paths, err);
}

static enum status piece_query(struct exporter *exporter, struct arena *arena,
                               const struct piece *piece, size_t number,
                               struct clickhouse_query *query, struct error *err)
{
    const char *into, *digits = arena_printf(arena, "%05zu", number);
    TRY(export_into(exporter, arena, export_file_path(exporter, arena, piece->below, digits), &into,
                    err));
    *query = (struct clickhouse_query){.sql = arena_printf(arena, "%s SELECT %s FROM %s WHERE %s",
                                                           into, export_column_list(exporter),
                                                           staged_table(exporter), piece->filter),
                                       .settings = exporter->settings,
                                       .once = true};
    return ST_OK;
}

struct writer {
    pthread_t thread;
    struct clickhouse *clickhouse;
    const char *id;
    struct clickhouse_query *queries;
    size_t count;
    atomic_size_t *next;
    enum status status;
    struct error err;
};

static void *write_files(void *context)
{
    struct writer *writer = context;
    for (size_t i; writer->status == ST_OK && (i = (*writer->next)++) < writer->count;) {
        writer->queries[i].id = writer->id;
        writer->status = clickhouse_run(writer->clickhouse, &writer->queries[i], &writer->err);
    }
    return NULL;
}

static enum status write_together(struct exporter *exporter, struct arena *arena,
                                  struct clickhouse_query *queries, size_t count, struct error *err)
{
    struct writer *writers = ARENA_ARRAY(arena, struct writer, WRITERS);
    atomic_size_t next = 0;
    size_t started = 0;
    for (; started < WRITERS; started++) {
        struct writer *writer = &writers[started];
        *writer = (struct writer){
            .clickhouse = clickhouse_clone(arena_child(arena), exporter->job->clickhouse),
            .id = writer_id(exporter, started),
            .queries = queries,
            .count = count,
            .next = &next};
        if (pthread_create(&writer->thread, NULL, write_files, writer) != 0)
            break;
    }
    enum status st =
        started ? ST_OK : error_transient(err, CH_SYSTEM_ERROR, "Cannot start a thread");
    for (size_t i = 0; i < started; i++) {
        pthread_join(writers[i].thread, NULL);
        if (st == ST_OK && (st = writers[i].status) != ST_OK)
            *err = writers[i].err;
    }
    return st;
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
    TRY(plan_pieces(exporter, &pieces, err));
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
