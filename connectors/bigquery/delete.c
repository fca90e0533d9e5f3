/* Deletes objects through the bucket's S3 interface, several at a time: an export can have tens of
 * thousands, and each takes a request. */
#include "connectors/bigquery/export.h"

#include "base/error.h"
#include "base/text.h"
#include "base/workers.h"
#include "connectors/http.h"
#include "parser/options.h"

#define WORKERS 16
#define KEYS_PER_WORKER 8 /* Each worker costs a connection. */
#define TIMEOUT_SECONDS 60
#define DIGEST_OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

struct deletion {
    struct http_request request;
    struct strings urls;
    struct http_client *clients[WORKERS];
};

static enum status delete_one(void *context, size_t worker, size_t index, struct error *err)
{
    const struct deletion *deletion = context;
    struct http_request request = deletion->request;
    struct http_response response;
    request.url = deletion->urls.items[index];
    TRY(http_send(deletion->clients[worker], &request, &response, err));
    if (response.status / 100 == 2 || response.status == 404)
        return ST_OK;
    error_fill(err, CH_ACCESS_DENIED, "the bucket answers with HTTP status %ld%s", response.status,
               response.status == 403 ? "; it takes storage.objects.delete" : "");
    return google_status_is_transient(response.status) ? ST_RETRY : ST_FAILED;
}

static enum status authorize(struct bigquery_export *export, struct http_request *request,
                             struct error *err)
{
    struct arena *arena = export->arena;
    const char *token = NULL;
    request->access_key_id = options_text(export->bucket.options, "access_key_id", NULL);
    request->secret_access_key = options_text(export->bucket.options, "secret_access_key", NULL);
    if (request->access_key_id)
        PUSH(arena, request->headers, "x-amz-content-sha256: " DIGEST_OF_NOTHING);
    else
        TRY(google_token(&export->api.auth, GOOGLE_SCOPE_ALL, &token, err));
    if (token)
        PUSH(arena, request->headers, arena_printf(arena, "Authorization: Bearer %s", token));
    return ST_OK;
}

enum status objects_delete(struct bigquery_export *export, struct strings keys, struct error *err)
{
    struct arena *arena = export->arena;
    struct deletion deletion = {.request = {.method = "DELETE",
                                            .timeout_seconds = TIMEOUT_SECONDS,
                                            .stop = export->api.stop}};
    TRY(authorize(export, &deletion.request, err));
    EACH (key, keys)
        PUSH(arena, deletion.urls, arena_printf(arena, "%s%s", export->bucket.url, *key));
    size_t workers = 0;
    do
        deletion.clients[workers++] = http_client_new(arena_child(arena));
    while (workers < WORKERS && workers * KEYS_PER_WORKER < keys.count);
    return workers_run(workers, keys.count, delete_one, &deletion, err);
}
