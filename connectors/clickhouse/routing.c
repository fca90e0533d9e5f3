#include "connectors/clickhouse/routing.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/answer.h"
#include "connectors/clickhouse/watch.h"

#define MAX_PINNED_TRIES 64
#define MAX_SESSION_MISSES 8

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
    snprintf(ch->session, sizeof ch->session, "%s", connection_random_id(arena));
    arena_free(arena);
    struct clickhouse_query query = {.sql = "SELECT serverUUID()",
                                     .once = reconnects,
                                     .on_row = keep_session_if_pinned,
                                     .context = ch};
    return watch_send(ch, &query, (struct sending){.in_session = true, .opens_session = true}, err);
}

/* A server that lacks the session runs nothing, so the query is safe to send again. That takes a
 * new connection, since some load balancers choose a replica for each connection. */
static enum status send_pinned(struct clickhouse *ch, struct clickhouse_query *query,
                               struct options settings, struct error *err)
{
    struct clickhouse_query sent = *query;
    for (int tries = 0, misses = 0; tries < MAX_PINNED_TRIES; tries++, sent.once = true) {
        enum status st = *ch->session ? ST_OK : open_session(ch, tries > 0, err);
        if (st == ST_OK && !*ch->session)
            continue;
        if (st == ST_OK)
            st = watch_send(ch, &sent, (struct sending){.settings = settings, .in_session = true},
                            err);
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

enum status routing_send(struct clickhouse *ch, struct clickhouse_query *query,
                         struct options settings, struct error *err)
{
    return *ch->server ? send_pinned(ch, query, settings, err)
                       : watch_send(ch, query, (struct sending){.settings = settings}, err);
}

enum status routing_select(struct clickhouse *ch, struct arena *arena, const char *sql,
                           size_t columns, struct rows *rows, struct error *err)
{
    struct clickhouse_query query = {.sql = sql, .columns = columns};
    answer_collect(&query, arena, rows);
    return routing_send(ch, &query, connection_settings(arena, ch, &query), err);
}
