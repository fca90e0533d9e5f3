/* Reading a table from a cursor value on, and counting the rows before it. */
#include "connectors/bigquery/export.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/bigquery/poll.sql.h"
#include "rewriter/sql/template.h"
#include "rewriter/types/convert.h"

#include <stdlib.h>
#include <time.h>

#define MICROSECONDS 1000000
#define SECONDS_PER_DAY 86400

static enum status read_schema(struct file_session *session, json_t **schema, struct error *err)
{
    TRY(export_describe(session, (struct bigquery_selection){0}, err));
    *schema = bigquery_member(((struct bigquery_export *)session->state)->table, "schema.fields");
    return ST_OK;
}

static enum status columns(struct arena *arena, const json_t *schema, struct fields *declared,
                           struct error *err)
{
    struct bigquery_fields fields;
    TRY(bigquery_schema_parse(arena, schema, &fields, err));
    *declared = bigquery_declared(arena, fields);
    return ST_OK;
}

/* Only a comparison with a literal spares BigQuery the partitions outside it. */
static const char *literal(struct arena *arena, enum bigquery_kind kind, int64_t ticks)
{
    if (kind == BIGQUERY_INTEGER)
        return string_of_integer(arena, ticks);
    int64_t fraction =
        kind == BIGQUERY_DATE ? 0 : (ticks % MICROSECONDS + MICROSECONDS) % MICROSECONDS;
    time_t second =
        kind == BIGQUERY_DATE ? ticks * SECONDS_PER_DAY : (ticks - fraction) / MICROSECONDS;
    struct tm time;
    gmtime_r(&second, &time);
    const char *day =
        arena_printf(arena, "%04d-%02d-%02d", time.tm_year + 1900, time.tm_mon + 1, time.tm_mday);
    if (kind == BIGQUERY_DATE)
        return arena_printf(arena, "DATE '%s'", day);
    return arena_printf(arena, "%s '%s %02d:%02d:%02d.%06d%s'", bigquery_kind_name(kind), day,
                        time.tm_hour, time.tm_min, time.tm_sec, (int)fraction,
                        kind == BIGQUERY_TIMESTAMP ? "+00" : "");
}

static enum status describe(struct file_session *session, const struct poll_request *request,
                            struct error *err)
{
    struct arena *arena = session->arena;
    struct bigquery_selection selection = {.schema = request->schema, .floor = request->floor};
    struct bigquery_fields fields;
    TRY(bigquery_schema_parse(arena, request->schema, &fields, err));
    selection.cursor = bigquery_field_find(fields, request->cursor);
    const char *name = bigquery_quote_name(arena, request->cursor);
    if (request->has_floor)
        selection.condition = arena_printf(arena, "%s IS NULL OR %s >= %s", name, name,
                                           literal(arena, selection.cursor->kind, request->floor));
    return export_describe(session, selection, err);
}

static enum status fetch(struct file_session *session, struct poll_result *result,
                         struct error *err)
{
    struct bigquery_export *export = session->state;
    TRY(export_fetch(export, err));
    *result = (struct poll_result){&export->read_plan, false, export->rows,
                                   json_integer_at(export->saved, "began")};
    EACH (file, export->files)
        result->has_files |= file->size > 0;
    return ST_OK;
}

static bool is_fetching(const json_t *memory)
{
    return json_object_get(memory, ROWS_SLOT);
}

/* The column `tick` of the rows under the floor. */
static const char *old_ticks_sql(const struct bigquery_export *export)
{
    struct arena *arena = export->arena;
    const struct bigquery_field *cursor = export->selection.cursor;
    const char *name = bigquery_quote_name(arena, cursor->name);
    const char *ticks = cursor->kind == BIGQUERY_INTEGER    ? "$x AS tick"
                        : cursor->kind == BIGQUERY_DATE     ? "UNIX_DATE($x) AS tick"
                        : cursor->kind == BIGQUERY_DATETIME ? "UNIX_MICROS(TIMESTAMP($x)) AS tick"
                                                            : "UNIX_MICROS($x) AS tick";
    return select_where(export, sql_fill(arena, ticks, name),
                        arena_printf(arena, "%s < %s", name,
                                     literal(arena, cursor->kind, export->selection.floor)));
}

/* For a query of one value, which needs no job id of ours. *value is NULL for NULL. */
static enum status query_value(struct bigquery_export *export, const char *sql, const char **value,
                               struct error *err)
{
    struct arena *arena = export->arena;
    const char *location = json_text_at(export->table, "location");
    const char *queries =
        arena_printf(arena, "%s/queries", url_encode(arena, export->project, ":"));
    json_t *request = json_object_get(export_query_configuration(export, sql), "query");
    if (location)
        json_object_set_new(request, "location", json_string(location));
    struct bigquery_call call = {
        .path = queries, .body = request, .permission = "bigquery.jobs.create"};
    TRY(bigquery_send(&export->api, arena, &call, err));
    /* Google holds each of these requests for up to ten seconds. */
    while (!json_is_true(json_object_get(call.reply, "jobComplete"))) {
        const char *id = json_string_value(bigquery_member(call.reply, "jobReference.jobId"));
        call = (struct bigquery_call){
            .path = arena_printf(arena, "%s/%s?location=%s", queries,
                                 url_encode(arena, id ? id : "", ""),
                                 url_encode(arena, location ? location : "", "")),
            .permission = "bigquery.tables.getData"};
        TRY(bigquery_send(&export->api, arena, &call, err));
    }
    const json_t *row = json_array_get(json_object_get(call.reply, "rows"), 0);
    *value = json_text_at(json_array_get(json_object_get(row, "f"), 0), "v");
    return *value
               ? ST_OK
               : error_set(err, CH_INCORRECT_DATA, "BigQuery gave no count of the source's rows");
}

static enum status summarize(struct file_session *session, struct cursor_summary *summary,
                             struct error *err)
{
    struct bigquery_export *export = session->state;
    struct arena *arena = export->arena;
    const char *text;
    TRY(query_value(export,
                    SQL_FILL(arena, SUMMARY_SQL, "ticks", old_ticks_sql(export), "bucket",
                             sql_fill(arena, CURSOR_BUCKET_SQL, "tick"), "checksum",
                             sql_fill(arena, CURSOR_CHECKSUM_SQL, "tick")),
                    &text, err));
    *summary = (struct cursor_summary){.lowest = export->selection.floor};
    struct strings numbers = string_split(arena, text, ' ');
    for (size_t i = 0; i + 4 <= numbers.count; i += 4) {
        size_t bucket = (size_t)integer_of(numbers.items[i]) % CURSOR_BUCKETS;
        int64_t lowest = integer_of(numbers.items[i + 3]);
        summary->buckets[bucket].rows = integer_of(numbers.items[i + 1]);
        summary->buckets[bucket].checksum = integer_of(numbers.items[i + 2]);
        summary->lowest = lowest < summary->lowest ? lowest : summary->lowest;
    }
    return ST_OK;
}

/* A second export beside that of the rows, in a slot of its own. */
static enum status count_ticks(struct file_session *session, struct strings buckets,
                               const char **table, struct error *err)
{
    struct arena *arena = session->arena;
    const struct bigquery_export *rows = session->state;
    struct bigquery_export *export;
    struct file_reader reader;
    TRY(export_in_slot(session, COUNTS_SLOT, &export, err));
    TRY(export_finish(export, err));
    export->table = rows->table;
    export->why_query = "rows are counted";
    export->selection.query = SQL_FILL(arena, TICK_COUNTS_SQL, "ticks", old_ticks_sql(rows),
                                       "bucket", sql_fill(arena, CURSOR_BUCKET_SQL, "tick"),
                                       "buckets", strings_join(arena, buckets, ", "));
    TRY(bigquery_schema_read(arena, "tick:INTEGER,copies:INTEGER", &export->fields, err));
    export->read_plan = bigquery_parquet_read_plan(arena, export->fields);
    TRY(export_fetch(export, err));
    TRY(export_read(export, arena,
                    &(struct read_request){.format = export->read_plan.format,
                                           .structure = export->read_plan.structure},
                    &reader, err));
    *table = reader.table;
    return ST_OK;
}

const struct poll_ops bigquery_poll = {.read_schema = read_schema,
                                       .columns = columns,
                                       .describe = describe,
                                       .fetch = fetch,
                                       .add_files = export_add_files,
                                       .is_fetching = is_fetching,
                                       .summarize = summarize,
                                       .count_ticks = count_ticks};
