/* Counts the source's rows with a query that is too short to be worth a job id of ours. */
#include "connectors/bigquery/bigquery.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"

enum status bigquery_count_unselected(struct file_session *session, int64_t *count,
                                      struct error *err)
{
    struct bigquery_export *export = session->state;
    struct arena *arena = export->arena;
    const char *location = json_text_at(export->table, "location");
    const char *queries =
        arena_printf(arena, "%s/queries", url_encode(arena, export->project, ":"));
    json_t *request =
        json_object_get(export_query_configuration(export, select_count_sql(export)), "query");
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
    const char *value = json_text_at(json_array_get(json_object_get(row, "f"), 0), "v");
    if (value && string_to_count(value, count))
        return ST_OK;
    return error_set(err, CH_INCORRECT_DATA, "BigQuery gave no count of the source's rows");
}
