#include "connectors/bigquery/api.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/text.h"
#include "connectors/http.h"
#include "parser/options.h"

#include <math.h>

#define API_PATH "/bigquery/v2"
#define TIMEOUT_SECONDS 240
#define FIRST_DELAY_SECONDS 0.1
#define LONGEST_DELAY_SECONDS 16.0
#define PATIENCE_SECONDS 60.0
/* After this many, the job's own retries take over. They can tell a mistyped host from an outage.
 */
#define UNANSWERED_TRIES 3
#define TOKEN_RENEWALS 2
#define PASSING_REASONS "backendError internalError badGateway rateLimitExceeded"
#define NEW_JOB_REASONS PASSING_REASONS " jobBackendError jobInternalError jobRateLimitExceeded"

int64_t bigquery_count(const json_t *object, const char *key)
{
    return integer_of(json_string_value(bigquery_member(object, key)));
}

json_t *bigquery_member(const json_t *object, const char *path)
{
    size_t size = strcspn(path, ".");
    json_t *member = json_object_getn(object, path, size);
    return path[size] ? bigquery_member(member, path + size + 1) : member;
}

enum status bigquery_open(struct arena *arena, const struct source *source, const struct stop *stop,
                          struct bigquery *api, struct error *err)
{
    char *endpoint =
        arena_strdup(arena, options_text(source->options, "endpoint",
                                         settings_text(source->settings, "bigquery_endpoint")));
    if (string_ends_with(endpoint, "/"))
        endpoint[strlen(endpoint) - 1] = '\0';
    *api = (struct bigquery){
        .source = source,
        .stop = stop,
        .url = arena_printf(arena, "%s%s/projects/", endpoint,
                            string_ends_with(endpoint, API_PATH) ? "" : API_PATH)};
    return google_auth_open(arena, source, stop, &api->auth, err);
}

static void describe_failure(const char *reason, const char *message, const char *permission,
                             struct error *err)
{
    enum error_code code = string_in(reason, "accessDenied forbidden") ? CH_ACCESS_DENIED
                           : string_in(reason, "authError")            ? CH_AUTHENTICATION_FAILED
                           : string_in(reason, "notFound")             ? CH_UNKNOWN_TABLE
                           : string_in(reason, NEW_JOB_REASONS)        ? CH_NETWORK_ERROR
                                                                       : CH_BAD_ARGUMENTS;
    error_fill(err, code, "BigQuery: %.1500s (%s)", message ? message : "no message", reason);
    if (code == CH_ACCESS_DENIED && permission)
        error_append(err, ". This step needs %s", permission);
    if (string_equal(reason, "bytesBilledLimitExceeded"))
        error_append(err, ". The limit is max_bytes_billed");
}

enum status bigquery_failure(const json_t *error, const char *permission, struct error *err)
{
    const char *reason = json_text_at(error, "reason") ? json_text_at(error, "reason") : "unknown";
    describe_failure(reason, json_text_at(error, "message"), permission, err);
    return string_in(reason, NEW_JOB_REASONS) ? ST_RETRY : ST_FAILED;
}

/* Goes by the error's reason, since a rate limit and a denial are both a 403. */
static enum status check_reply(struct arena *arena, const struct bigquery_call *call,
                               struct error *err)
{
    if (call->status == 200 && json_is_object(call->reply))
        return ST_OK;
    const json_t *error = json_object_get(call->reply, "error");
    const char *reason =
        json_text_at(json_array_get(json_object_get(error, "errors"), 0), "reason");
    if (call->status == 401)
        reason = "authError";
    else if (!reason)
        reason = call->status == 403 ? "forbidden"
                                     : arena_printf(arena, "HTTP status %ld", call->status);
    describe_failure(reason, error ? json_text_at(error, "message") : "the answer is not the API's",
                     call->permission, err);
    return string_in(reason, PASSING_REASONS) || google_status_is_transient(call->status)
               ? ST_RETRY
               : ST_FAILED;
}

static enum status send_once(struct bigquery *api, struct arena *arena, struct bigquery_call *call,
                             struct error *err)
{
    struct http_request request = {.method = call->body ? "POST" : "GET",
                                   .url = arena_printf(arena, "%s%s", api->url, call->path),
                                   .timeout_seconds = TIMEOUT_SECONDS,
                                   .stop = api->stop};
    struct http_response response;
    const char *token, *quota_project = json_text_at(api->auth.key, "quota_project_id");
    call->status = 0;
    TRY(google_token(&api->auth, GOOGLE_SCOPE_ALL, &token, err));
    if (token)
        PUSH(arena, request.headers, arena_printf(arena, "Authorization: Bearer %s", token));
    if (quota_project)
        PUSH(arena, request.headers, arena_printf(arena, "x-goog-user-project: %s", quota_project));
    if (call->body) {
        PUSH(arena, request.headers, "Content-Type: application/json");
        request.body[0] = span_of(json_to_text(arena, call->body));
    }
    enum status st = http_send(api->auth.http, &request, &response, err);
    if (st != ST_OK) {
        error_prefix(err, "BigQuery does not answer: ");
        return st;
    }
    call->status = response.status;
    call->reply =
        json_owned(arena, json_loadb(response.body.data, response.body.size, JSON_ALLOW_NUL, NULL));
    return check_reply(arena, call, err);
}

enum status bigquery_send(struct bigquery *api, struct arena *arena, struct bigquery_call *call,
                          struct error *err)
{
    double deadline =
        clock_steady() + fmin(PATIENCE_SECONDS, (double)api->source->settings->retry_seconds);
    double delay = FIRST_DELAY_SECONDS;
    for (int unanswered = 0, renewals = 0;;) {
        enum status st = send_once(api, arena, call, err);
        if (call->status == 401 && renewals++ < TOKEN_RENEWALS) {
            google_forget_tokens(&api->auth);
            continue;
        }
        if (st != ST_RETRY || clock_steady() > deadline ||
            (!call->status && ++unanswered == UNANSWERED_TRIES))
            return st;
        /* Jitter from the clock, so that jobs refused together do not retry together. */
        TRY(stop_sleep(api->stop, delay * (0.5 + fmod(clock_steady() * 1000, 1)), err));
        delay = fmin(2 * delay, LONGEST_DELAY_SECONDS);
    }
}
