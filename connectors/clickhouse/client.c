#include "connectors/clickhouse/client.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/answer.h"
#include "connectors/clickhouse/routing.h"
#include "connectors/clickhouse/server.h"

static enum status send_fitted(struct clickhouse *ch, struct clickhouse_query *query,
                               struct error *err)
{
    struct arena *arena = arena_new();
    enum status st =
        routing_send(ch, query, server_fit(arena, ch, connection_settings(arena, ch, query)), err);
    arena_free(arena);
    return st;
}

enum status clickhouse_run(struct clickhouse *ch, struct clickhouse_query *query, struct error *err)
{
    if (ch->is_plain || !ch->settings.count)
        return send_fitted(ch, query, err);
    TRY(server_learn(ch, err));
    enum status st = send_fitted(ch, query, err);
    /* Settings are checked before anything runs, so the query is safe to send again. */
    if (st == ST_FAILED && string_equal(err->name, "SETTING_CONSTRAINT_VIOLATION") &&
        server_learn_constraints(ch, connection_settings(ch->arena, ch, query)))
        return send_fitted(ch, query, err);
    return st;
}

enum status clickhouse_execute(struct clickhouse *ch, const char *sql, struct error *err)
{
    return clickhouse_run(ch, &(struct clickhouse_query){.sql = sql}, err);
}

enum status clickhouse_collect(struct clickhouse *ch, struct arena *arena,
                               struct clickhouse_query query, struct rows *rows, struct error *err)
{
    answer_collect(&query, arena, rows);
    return clickhouse_run(ch, &query, err);
}

enum status clickhouse_select(struct clickhouse *ch, struct arena *arena, const char *sql,
                              size_t columns, struct rows *rows, struct error *err)
{
    return clickhouse_collect(ch, arena, (struct clickhouse_query){.sql = sql, .columns = columns},
                              rows, err);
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
    TRY(clickhouse_collect(ch, arena, (struct clickhouse_query){.sql = sql}, &rows, err));
    *value = rows.count ? rows.items[0].items[0] : NULL;
    return ST_OK;
}

enum status clickhouse_end(struct clickhouse *ch, const char *id, struct error *err)
{
    return clickhouse_run(ch, &(struct clickhouse_query){.sql = "SELECT 1", .id = id}, err);
}
