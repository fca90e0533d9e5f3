#include "connectors/clickhouse/watch.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "parser/options.h"
#include "parser/quote.h"

/* A load balancer may send a probe to another replica, so several must miss the query. */
#define PROBES_IN_A_ROW 8
#define FIRST_REPORT_SECONDS 0.2
#define LONGEST_REPORT_SECONDS 2.0

struct watch {
    struct arena *arena;
    const struct clickhouse *ch;
    const struct clickhouse_query *query;
    const char *id;
    double began;

    struct clickhouse *side; /* Made at first need. */
    double last_report;
    bool lacks_grant;
};

static enum status ask(struct watch *watch, struct clickhouse_query query, const char *id,
                       struct error *err)
{
    if (!watch->side)
        watch->side = clickhouse_clone(watch->arena, watch->ch);
    return connection_send(watch->side, &query,
                           &(struct sending){.id = id, .settings = query.settings}, err);
}

/* The server refuses a second query with the same id. */
static bool is_running(void *context)
{
    struct watch *watch = context;
    struct clickhouse_query probe = {.sql = "SELECT 1", .once = true};
    PUSH(watch->arena, probe.settings, option_of("replace_running_query", "0"));
    struct error err;
    for (int i = 0; i < PROBES_IN_A_ROW; i++)
        if (ask(watch, probe, watch->id, &err) != ST_OK)
            /* The server raises the last two before it checks the id, so the query may be running.
             */
            return string_in(err.name, "QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING SESSION_IS_LOCKED "
                                       "TOO_MANY_SIMULTANEOUS_QUERIES");
    return false;
}

static enum status report(void *context, struct strings row, struct error *err)
{
    (void)err;
    const struct clickhouse_query *query = ((struct watch *)context)->query;
    query->on_progress(query->context, &(struct clickhouse_progress){
                                           integer_of(row.items[0]), integer_of(row.items[1]),
                                           integer_of(row.items[2]), integer_of(row.items[3])});
    return ST_OK;
}

static void report_progress(struct watch *watch)
{
    if (!watch->query->on_progress || watch->lacks_grant)
        return;
    double age = clock_steady() - watch->began, pause = FIRST_REPORT_SECONDS + age / 8;
    if (age - watch->last_report <
        (pause < LONGEST_REPORT_SECONDS ? pause : LONGEST_REPORT_SECONDS))
        return;
    struct arena *arena = arena_new();
    struct clickhouse_query query = {
        .sql = arena_printf(arena,
                            "SELECT read_rows, read_bytes, written_rows, written_bytes "
                            "FROM system.processes WHERE query_id = %s",
                            sql_string(arena, watch->id)),
        .columns = 4,
        .on_row = report,
        .context = watch};
    struct error err;
    watch->lacks_grant = ask(watch, query, connection_random_id(arena), &err) == ST_FAILED;
    watch->last_report = clock_steady() - watch->began;
    arena_free(arena);
}

static enum status on_wait(void *context, struct error *err)
{
    struct watch *watch = context;
    report_progress(watch);
    return watch->query->on_wait ? watch->query->on_wait(watch->query->context, err) : ST_OK;
}

enum status watch_send(struct clickhouse *ch, struct clickhouse_query *query,
                       struct sending sending, struct error *err)
{
    struct arena *arena = arena_new();
    sending.id = query->id ? query->id : connection_random_id(arena);
    sending.on_wait = on_wait;
    sending.is_alive = is_running;
    sending.context = &(struct watch){
        .arena = arena, .ch = ch, .query = query, .id = sending.id, .began = clock_steady()};
    enum status st = connection_send(ch, query, &sending, err);
    arena_free(arena);
    return st;
}
