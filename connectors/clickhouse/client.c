#include "connectors/clickhouse/client.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "base/timeouts.h"
#include "base/url.h"
#include "connectors/clickhouse/answer.h"
#include "connectors/clickhouse/server.h"
#include "connectors/clickhouse/watch.h"
#include "connectors/http.h"
#include "parser/options.h"

#include <stdlib.h>
#include <sys/random.h>

#define MAX_COLLECTED_SIZE (1024 * MIB)

#define MAX_PINNED_TRIES 64
#define MAX_SESSION_MISSES 8

enum route { ROUTE_ANY, ROUTE_PROBE, ROUTE_NEW_SESSION, ROUTE_SESSION };

struct exchange {
    struct answer_reader *reader;
    struct watch watch;
};

struct clickhouse *clickhouse_new(struct arena *arena, const char *url, struct login login,
                                  const struct stop *stop)
{
    struct clickhouse *ch = ARENA_NEW(arena, struct clickhouse);
    *ch = (struct clickhouse){
        .url = url, .login = login, .stop = stop, .http = http_client_new(arena), .arena = arena};
    return ch;
}

struct clickhouse *clickhouse_clone(struct arena *arena, const struct clickhouse *ch)
{
    struct clickhouse *clone = ARENA_NEW(arena, struct clickhouse);
    *clone = *ch;
    clone->http = http_client_new(arena);
    clone->arena = arena;
    clone->session[0] = '\0';
    return clone;
}

static void on_header(void *context, struct span name, struct span value)
{
    answer_read_header(((struct exchange *)context)->reader, name, value);
}

static enum status on_body(void *context, long status, struct span data, struct error *err)
{
    return answer_read_body(((struct exchange *)context)->reader, status, data, err);
}

static enum status on_wait(void *context, struct error *err)
{
    struct watch *watch = &((struct exchange *)context)->watch;
    watch_report_progress(watch);
    return watch->query->on_wait ? watch->query->on_wait(watch->query->context, err) : ST_OK;
}

static bool is_alive(void *context)
{
    return watch_is_running(&((struct exchange *)context)->watch);
}

static const char *random_id(struct arena *arena)
{
    unsigned char random[8];
    if (getentropy(random, sizeof random) != 0)
        abort();
    return arena_printf(arena, "chgate_%s", string_hex(arena, random, sizeof random));
}

/* Only what the query needs, since a user with readonly = 1 may change no setting. */
static struct options settings_for(struct arena *arena, const struct clickhouse *ch,
                                   const struct clickhouse_query *query)
{
    struct options settings = {0};
    if (strlen(query->sql) >= DEFAULT_MAX_QUERY_SIZE)
        PUSH(arena, settings,
             option_of("max_query_size",
                       string_of_integer(arena, (int64_t)(strlen(query->sql) + KIB))));
    if (query->id)
        PUSH(arena, settings, option_of("replace_running_query", "1"));
    settings = options_merge(arena, options_merge(arena, settings, ch->settings), query->settings);
    if (ch->is_plain || !ch->settings.count)
        return settings;
    /* Often enough for proxies that cut a silent connection, and rare enough for their buffers. */
    settings = options_with(arena, settings, "send_progress_in_http_headers", "1");
    return options_with(arena, settings, "http_headers_progress_interval_ms",
                        string_of_integer(arena, 1000 * timeouts.keepalive_seconds));
}

static const char *build_url(struct arena *arena, const struct clickhouse *ch,
                             const struct clickhouse_query *query, const char *id, enum route route)
{
    /* Buffered on the server, a late error is an ordinary one, and the summary counts the rows. */
    struct text url = text_new(arena);
    text_printf(&url, "%s%s?default_format=" ANSWER_FORMAT "&wait_end_of_query=1&query_id=%s",
                ch->url, string_ends_with(ch->url, "/") ? "" : "/", url_encode(arena, id, ""));
    EACH (parameter, ch->login.parameters)
        text_printf(&url, "&%s", *parameter);
    if (route >= ROUTE_NEW_SESSION)
        text_printf(&url, "&session_id=%s&session_check=%d", ch->session, route == ROUTE_SESSION);
    struct options settings = server_fit(arena, ch, settings_for(arena, ch, query));
    EACH (setting, settings)
        text_printf(&url, "&%s=%s", url_encode(arena, setting->name, ""),
                    url_encode(arena, setting->text ? setting->text : "", ""));
    if (query->encoding)
        text_printf(&url, "&query=%s", url_encode(arena, query->sql, ""));
    return url.data;
}

static enum status send_query(struct clickhouse *ch, struct clickhouse_query *query,
                              enum route route, struct error *err)
{
    bool is_watched = route != ROUTE_PROBE;
    struct arena *arena = arena_new();
    const char *id = query->id ? query->id : random_id(arena);
    struct exchange exchange = {
        answer_reader_new(arena, query),
        {.arena = arena, .ch = ch, .query = query, .id = id, .began = clock_steady()}};
    struct http_request request = {.url = build_url(arena, ch, query, id, route),
                                   .body[1] = query->data,
                                   .body_file = query->file,
                                   .once = query->once,
                                   .to_upstream = true,
                                   .is_probe = !is_watched,
                                   .stop = ch->stop,
                                   .defers_stop = ch->defers_stop,
                                   .on_header = on_header,
                                   .on_body = on_body,
                                   .on_wait = is_watched ? on_wait : NULL,
                                   .is_alive = is_watched ? is_alive : NULL,
                                   .context = &exchange};
    EACH (header, ch->login.headers)
        PUSH(arena, request.headers, *header);
    if (query->encoding)
        PUSH(arena, request.headers, arena_printf(arena, "Content-Encoding: %s", query->encoding));
    else
        request.body[0] = span_of(arena_printf(arena, "%s\n", query->sql));

    struct http_response response;
    enum status st = http_send(ch->http, &request, &response, err);
    if (st != ST_OK && st != ST_STOPPED && err->code == CH_NETWORK_ERROR) {
        error_prefix(err, "ClickHouse at %s: ", url_mask(arena, ch->url, NULL));
        err->origin = ORIGIN_CLICKHOUSE;
    }
    st = answer_finish(exchange.reader, st, response.status, err);
    arena_free(arena);
    return st;
}

enum status clickhouse_run_unwatched(struct clickhouse *ch, struct clickhouse_query *query,
                                     struct error *err)
{
    return send_query(ch, query, ROUTE_PROBE, err);
}

static enum status keep_session_if_pinned(void *context, struct strings row, struct error *err)
{
    (void)err;
    struct clickhouse *ch = context;
    if (!string_equal(row.items[0], ch->server))
        ch->session[0] = '\0';
    return ST_OK;
}

/* Leaves ch->session empty if the request reached another server. */
static enum status open_session(struct clickhouse *ch, bool reconnects, struct error *err)
{
    struct arena *arena = arena_new();
    snprintf(ch->session, sizeof ch->session, "%s", random_id(arena));
    arena_free(arena);
    struct clickhouse_query query = {.sql = "SELECT serverUUID()",
                                     .once = reconnects,
                                     .on_row = keep_session_if_pinned,
                                     .context = ch};
    return send_query(ch, &query, ROUTE_NEW_SESSION, err);
}

/* A server that lacks the session runs nothing, so the query is safe to send again. That takes a
 * new connection, since some load balancers choose a replica for each connection. */
static enum status send_pinned(struct clickhouse *ch, struct clickhouse_query *query,
                               struct error *err)
{
    struct clickhouse_query sent = *query;
    for (int tries = 0, misses = 0; tries < MAX_PINNED_TRIES; tries++, sent.once = true) {
        enum status st = *ch->session ? ST_OK : open_session(ch, tries > 0, err);
        if (st == ST_OK && !*ch->session)
            continue;
        if (st == ST_OK)
            st = send_query(ch, &sent, ROUTE_SESSION, err);
        query->summary = sent.summary;
        bool missed = st == ST_FAILED && string_equal(err->name, "SESSION_NOT_FOUND");
        bool locked = st == ST_FAILED && string_equal(err->name, "SESSION_IS_LOCKED");
        /* The session may have expired, or be held by a query that was abandoned. */
        if (missed ? ++misses % MAX_SESSION_MISSES == 0 : st != ST_OK)
            ch->session[0] = '\0';
        if (!missed && !locked)
            return st;
    }
    error_fill(err, CH_NETWORK_ERROR, "The replica that holds this job's work cannot be reached");
    return error_classify(err, ST_RETRY, ORIGIN_CLICKHOUSE, CAUSE_UNAVAILABLE);
}

static enum status send_routed(struct clickhouse *ch, struct clickhouse_query *query,
                               struct error *err)
{
    return *ch->server ? send_pinned(ch, query, err) : send_query(ch, query, ROUTE_ANY, err);
}

enum status clickhouse_run(struct clickhouse *ch, struct clickhouse_query *query, struct error *err)
{
    if (ch->is_plain || !ch->settings.count)
        return send_routed(ch, query, err);
    TRY(server_learn(ch, err));
    enum status st = send_routed(ch, query, err);
    /* Settings are checked before anything runs, so the query is safe to send again. */
    if (st == ST_FAILED && string_equal(err->name, "SETTING_CONSTRAINT_VIOLATION") &&
        server_learn_constraints(ch, settings_for(ch->arena, ch, query)))
        return send_routed(ch, query, err);
    return st;
}

enum status clickhouse_execute(struct clickhouse *ch, const char *sql, struct error *err)
{
    return clickhouse_run(ch, &(struct clickhouse_query){.sql = sql}, err);
}

struct collector {
    struct arena *arena;
    struct rows *rows;
    size_t size;
};

static enum status keep_row(void *context, struct strings row, struct error *err)
{
    struct collector *collector = context;
    struct strings kept = {0};
    EACH (cell, row) {
        PUSH(collector->arena, kept, arena_strdup(collector->arena, *cell));
        collector->size += sizeof(struct strings) + (*cell ? strlen(*cell) : 0);
    }
    if (collector->size > MAX_COLLECTED_SIZE)
        return error_set(err, CH_LIMIT_EXCEEDED, "An answer is longer than %zu bytes",
                         MAX_COLLECTED_SIZE);
    PUSH(collector->arena, *collector->rows, kept);
    return ST_OK;
}

enum status clickhouse_collect(struct clickhouse *ch, struct arena *arena,
                               struct clickhouse_query query, struct rows *rows, struct error *err)
{
    *rows = (struct rows){0};
    query.on_row = keep_row;
    query.context = &(struct collector){arena, rows, 0};
    return clickhouse_run(ch, &query, err);
}

enum status clickhouse_select(struct clickhouse *ch, struct arena *arena, const char *sql,
                              struct rows *rows, struct error *err)
{
    return clickhouse_collect(ch, arena, (struct clickhouse_query){.sql = sql}, rows, err);
}

enum status clickhouse_row(struct clickhouse *ch, struct arena *arena,
                           struct clickhouse_query query, struct strings *row, struct error *err)
{
    struct rows rows;
    TRY(clickhouse_collect(ch, arena, query, &rows, err));
    if (rows.count != 1)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "A query gave %zu rows in place of one. Check the statement and the "
                         "user's profile for settings that change results",
                         rows.count);
    *row = rows.items[0];
    return ST_OK;
}

enum status clickhouse_value(struct clickhouse *ch, struct arena *arena, const char *sql,
                             const char **value, struct error *err)
{
    struct rows rows;
    TRY(clickhouse_select(ch, arena, sql, &rows, err));
    *value = rows.count ? rows.items[0].items[0] : NULL;
    return ST_OK;
}

enum status clickhouse_end(struct clickhouse *ch, const char *id, struct error *err)
{
    return clickhouse_run(ch, &(struct clickhouse_query){.sql = "SELECT 1", .id = id}, err);
}
