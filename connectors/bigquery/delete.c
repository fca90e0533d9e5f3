/* Deletes objects through the bucket's S3 interface, several at a time: an export can have tens of
 * thousands, and each takes a request. */
#include "connectors/bigquery/export.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/http.h"
#include "parser/options.h"

#include <pthread.h>

#define WORKERS 16
#define KEYS_PER_WORKER 8
#define TIMEOUT_SECONDS 60
#define DIGEST_OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

struct worker {
    pthread_t thread;
    bool has_thread;
    struct http_request request;
    const char *bucket_url;
    struct strings keys;
    enum status status;
    struct error err;
};

static enum status delete_keys(struct worker *worker, struct arena *arena, struct error *err)
{
    struct http_client *http = http_client_new(arena);
    EACH (key, worker->keys) {
        struct http_response response;
        worker->request.url = arena_printf(arena, "%s%s", worker->bucket_url, *key);
        TRY(http_send(http, &worker->request, &response, err));
        if (response.status / 100 == 2 || response.status == 404)
            continue;
        error_fill(err, CH_ACCESS_DENIED, "the bucket answers with HTTP status %ld%s",
                   response.status,
                   response.status == 403 ? "; it takes storage.objects.delete" : "");
        return google_status_is_transient(response.status) ? ST_RETRY : ST_FAILED;
    }
    return ST_OK;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct arena *arena = arena_new();
    worker->status = delete_keys(worker, arena, &worker->err);
    arena_free(arena);
    return NULL;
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
    struct http_request request = {
        .method = "DELETE", .timeout_seconds = TIMEOUT_SECONDS, .stop = export->api.stop};
    TRY(authorize(export, &request, err));
    size_t count = (keys.count + KEYS_PER_WORKER - 1) / KEYS_PER_WORKER;
    count = count < WORKERS ? count : WORKERS;
    struct worker *workers = ARENA_ARRAY(export->arena, struct worker, count);
    for (size_t i = 0; i < count; i++) {
        size_t first = keys.count * i / count, end = keys.count * (i + 1) / count;
        workers[i] = (struct worker){.request = request,
                                     .bucket_url = export->bucket.url,
                                     .keys = {keys.items + first, end - first}};
        workers[i].has_thread = pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0;
    }
    enum status st = ST_OK;
    for (size_t i = 0; i < count; i++) {
        if (workers[i].has_thread)
            pthread_join(workers[i].thread, NULL);
        else
            work(&workers[i]);
        if (workers[i].status != ST_OK) {
            st = workers[i].status;
            *err = workers[i].err;
        }
    }
    return st;
}
