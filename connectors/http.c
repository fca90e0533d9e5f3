#include "connectors/http.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "base/timeouts.h"
#include "base/version.h"

#include <curl/curl.h>
#include <sys/stat.h>

#define POLL_MILLISECONDS 50
#define CONNECT_SECONDS 10L
#define KEEPALIVE_SECONDS 15L
#define MAX_IDLE_SECONDS 2L /* Below any ClickHouse default for keep_alive_timeout. */
#define SILENCE_SECONDS_AFTER_STOP 4
#define MAX_KEPT_BODY (256 * MIB)

struct http_client {
    CURLM *multi;
    CURL *easy;
    struct buffer body;
};

struct transfer {
    struct http_client *client;
    const struct http_request *request;
    struct span unsent[2];
    bool headers_ended;
    curl_off_t traffic;   /* Bytes sent and received. */
    double last_sign;     /* When the peer last showed that it is alive. */
    double last_question; /* When is_alive last returned. */
    enum status status;
    struct error *err;
};

void http_start_library(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static void release_client(void *resource)
{
    struct http_client *client = resource;
    curl_easy_cleanup(client->easy);
    curl_multi_cleanup(client->multi);
    buffer_free(&client->body);
}

struct http_client *http_client_new(struct arena *arena)
{
    struct http_client *client = ARENA_NEW(arena, struct http_client);
    client->multi = curl_multi_init();
    client->easy = curl_easy_init();
    arena_defer(arena, release_client, client);
    return client;
}

static size_t on_read(char *out, size_t one, size_t room, void *context)
{
    struct transfer *transfer = context;
    struct span *part = &transfer->unsent[transfer->unsent[0].size ? 0 : 1];
    if (!part->size)
        return transfer->request->body_file ? fread(out, one, room, transfer->request->body_file)
                                            : 0;
    size_t size = part->size < room ? part->size : room;
    memcpy(out, part->data, size);
    *part = span_after(*part, size);
    return size;
}

static int on_rewind(void *context, curl_off_t offset, int origin)
{
    struct transfer *transfer = context;
    if (offset || origin != SEEK_SET)
        return CURL_SEEKFUNC_CANTSEEK;
    memcpy(transfer->unsent, transfer->request->body, sizeof transfer->unsent);
    if (transfer->request->body_file)
        rewind(transfer->request->body_file);
    return CURL_SEEKFUNC_OK;
}

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    const struct http_request *request = transfer->request;
    transfer->last_sign = clock_steady();
    if (span_trim((struct span){line, size}).size == 0)
        transfer->headers_ended = true;
    else if (size > 5 && memcmp(line, "HTTP/", 5) == 0)
        transfer->headers_ended = false;
    const char *colon = memchr(line, ':', size);
    if (colon && request->on_header) {
        struct span name = {line, (size_t)(colon - line)};
        request->on_header(request->context, name,
                           span_trim(span_after((struct span){line, size}, name.size + 1)));
    }
    return one * size;
}

static size_t on_write(char *data, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    const struct http_request *request = transfer->request;
    if (request->on_body) {
        long status = 0;
        curl_easy_getinfo(transfer->client->easy, CURLINFO_RESPONSE_CODE, &status);
        transfer->status =
            request->on_body(request->context, status, (struct span){data, size}, transfer->err);
    } else if (transfer->client->body.size > MAX_KEPT_BODY) {
        transfer->status = error_set(transfer->err, CH_LIMIT_EXCEEDED,
                                     "The answer is longer than %zu bytes", MAX_KEPT_BODY);
    } else {
        buffer_append(&transfer->client->body, data, size);
    }
    return transfer->status == ST_OK ? one * size : 0;
}

static void set_body(CURL *easy, struct transfer *transfer)
{
    const struct http_request *request = transfer->request;
    if (request->method && !string_equal(request->method, "POST")) {
        curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
        curl_easy_setopt(easy, CURLOPT_NOBODY, (long)string_equal(request->method, "HEAD"));
        if (!string_in(request->method, "PUT PATCH"))
            return;
    }
    struct stat file = {0};
    if (request->body_file)
        fstat(fileno(request->body_file), &file);
    on_rewind(transfer, 0, SEEK_SET);
    curl_easy_setopt(easy, CURLOPT_POST, 1L);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE,
                     (curl_off_t)(request->body[0].size + request->body[1].size) + file.st_size);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)(256 * KIB));
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_read);
    curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_rewind);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, transfer);
}

static const struct upstream_trust *_Atomic upstream_trust;

void http_trust_upstreams(const struct upstream_trust *trust)
{
    atomic_store(&upstream_trust, trust);
}

static void set_upstream_options(CURL *easy)
{
    const struct upstream_trust *trust = atomic_load(&upstream_trust);
    if (trust && trust->ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, trust->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    if (trust && !trust->verifies) {
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    }
}

static void set_options(CURL *easy, struct transfer *transfer, struct curl_slist *headers)
{
    const struct http_request *request = transfer->request;
    curl_easy_reset(easy);
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "chgate/" CHGATE_VERSION);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, request->timeout_seconds);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, MAX_IDLE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)request->once);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)request->once);
    if (request->direct || request->to_upstream)
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    if (request->to_upstream)
        set_upstream_options(easy);
    if (request->access_key_id) {
        curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, "aws:amz:auto:s3");
        curl_easy_setopt(easy, CURLOPT_USERNAME, request->access_key_id);
        curl_easy_setopt(easy, CURLOPT_PASSWORD, request->secret_access_key);
    }
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_write);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    set_body(easy, transfer);
}

static bool is_transient(CURLcode code)
{
    return code != CURLE_URL_MALFORMAT && code != CURLE_UNSUPPORTED_PROTOCOL &&
           code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE;
}

static enum status check_silence(struct transfer *transfer)
{
    const struct http_request *request = transfer->request;
    curl_off_t sent = 0, received = 0;
    curl_easy_getinfo(transfer->client->easy, CURLINFO_SIZE_UPLOAD_T, &sent);
    curl_easy_getinfo(transfer->client->easy, CURLINFO_SIZE_DOWNLOAD_T, &received);
    double now = clock_steady(), limit = (double)timeouts.silence_seconds;
    if (sent + received != transfer->traffic)
        transfer->last_sign = now;
    transfer->traffic = sent + received;

    bool is_stopping = stop_requested(request->stop);
    if (is_stopping && limit > SILENCE_SECONDS_AFTER_STOP)
        limit = SILENCE_SECONDS_AFTER_STOP;
    if (request->is_probe)
        limit /= 4;
    double silence = now - transfer->last_sign;
    /* Give up only if is_alive has just said no, and the connection is still silent after that. */
    bool was_asked = now - transfer->last_question < limit / 8;
    if (request->is_alive && !was_asked && silence > limit / 3) {
        bool is_alive = request->is_alive(request->context);
        transfer->last_question = clock_steady();
        if (is_alive)
            transfer->last_sign = transfer->last_question;
        return ST_OK;
    }
    if (silence <= limit)
        return ST_OK;
    return is_stopping ? error_stopped(transfer->err)
                       : error_transient(transfer->err, CH_NETWORK_ERROR,
                                         "No sign of life for %.0f seconds", silence);
}

static enum status drive(struct transfer *transfer)
{
    const struct http_request *request = transfer->request;
    CURLM *multi = transfer->client->multi;
    for (int running = 1, queued;; curl_multi_poll(multi, NULL, 0, POLL_MILLISECONDS, NULL)) {
        if (stop_requested(request->stop) && !request->defers_stop)
            return error_stopped(transfer->err);
        curl_multi_perform(multi, &running);
        TRY(transfer->status);
        const CURLMsg *done = curl_multi_info_read(multi, &queued);
        /* libcurl 7 calls it a success when the server dies after half the headers. */
        if (done && done->data.result == CURLE_OK)
            return transfer->headers_ended ? ST_OK
                                           : error_transient(transfer->err, CH_NETWORK_ERROR,
                                                             "The answer was cut short");
        if (done) {
            error_fill(transfer->err, CH_NETWORK_ERROR, "%s",
                       curl_easy_strerror(done->data.result));
            return is_transient(done->data.result) ? ST_RETRY : ST_FAILED;
        }
        if (!request->timeout_seconds)
            TRY(check_silence(transfer));
        if (request->on_wait)
            TRY(request->on_wait(request->context, transfer->err));
    }
}

enum status http_send(struct http_client *client, const struct http_request *request,
                      struct http_response *response, struct error *err)
{
    EACH (header, request->headers)
        if (strpbrk(*header, "\r\n"))
            return error_set(err, CH_BAD_ARGUMENTS, "An HTTP header's value holds a line break");
    /* Older libcurl would sign this header, which only stands for one that is not sent. */
    struct curl_slist *headers = request->access_key_id ? NULL : curl_slist_append(NULL, "Expect:");
    EACH (header, request->headers)
        headers = curl_slist_append(headers, *header);

    struct transfer transfer = {
        .client = client, .request = request, .last_sign = clock_steady(), .err = err};
    client->body.size = 0;
    set_options(client->easy, &transfer, headers);
    curl_multi_add_handle(client->multi, client->easy);
    enum status st = drive(&transfer);
    if (st == ST_RETRY && err->code == CH_NETWORK_ERROR && transfer.status == ST_OK)
        error_classify(err, st, ORIGIN_SOURCE, CAUSE_UNAVAILABLE);
    curl_easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &response->status);
    curl_multi_remove_handle(client->multi, client->easy);
    curl_slist_free_all(headers);
    *buffer_reserve(&client->body, 1) = '\0';
    response->body = buffer_span(&client->body);
    return st;
}
