/* The jobs' Prometheus metrics. Names of tables appear only after a login. */
#include "base/clock.h"
#include "jobs/request.h"
#include "jobs/store/store.h"

/* ?1 is the time, and ?2 the user, or NULL for a manager. */
#define LAG "max(?1 - current_as_of, 0)"
#define LIVE "state IN ('queued', 'running', 'paused', 'failed')"
#define ESCAPED(text) \
    "replace(replace(replace(" text ", '\\', '\\\\'), '\"', '\\\"'), char(10), '\\n')"
#define JOB_LABELS "format('job=\"%s\",kind=\"%s\",target=\"%s\"', id, kind, " ESCAPED("target") ")"
#define OF_EACH_JOB(value)                                \
    "SELECT " JOB_LABELS ", " value " AS value FROM job " \
    "WHERE " LIVE " AND value IS NOT NULL AND (?2 IS NULL OR owner = ?2)"
#define BY_KIND(value) \
    "SELECT format('kind=\"%s\"', kind), " value " FROM job WHERE parent IS NULL GROUP BY kind"

/* All are gauges: DROP JOB takes a job's counts with it. */
static const struct metric {
    const char *name;
    bool needs_login;
    const char *sql;
} metrics[] = {
    {"jobs", false,
     "SELECT format('kind=\"%s\",state=\"%s\"', kind, state), count() FROM job "
     "WHERE parent IS NULL GROUP BY kind, state"},
    {"jobs_retrying", false, BY_KIND("sum(state = 'running' AND error != '')")},
    {"rows", false, BY_KIND("sum(rows)")},
    {"rejected_rows", false, BY_KIND("sum(rejected)")},
    {"max_lag_seconds", false, BY_KIND("coalesce(max(iif(" LIVE ", " LAG ", 0)), 0)")},
    {"job_rows", true, OF_EACH_JOB("rows")},
    {"job_progress", true, OF_EACH_JOB("progress")},
    {"job_failed", true, OF_EACH_JOB("(state = 'failed')")},
    {"job_lag_seconds", true, OF_EACH_JOB(LAG)},
};

enum status gateway_metrics(struct gateway *gateway, struct caller *caller, bool has_login,
                            struct text *out, struct error *err)
{
    struct request request = {.gateway = gateway, .arena = out->arena, .caller = caller};
    bool is_manager = false;
    if (has_login) {
        TRY(request_identify(&request, err));
        TRY(request_is_manager(&request, &is_manager, err));
    }
    const char *now = arena_printf(out->arena, "%.3f", clock_wall());
    for (const struct metric *metric = metrics; metric < metrics + COUNT_OF(metrics); metric++) {
        struct rows rows;
        if (metric->needs_login && !has_login)
            continue;
        TRY(store_select(gateway->store, out->arena, metric->sql,
                         STRINGS(now, is_manager ? NULL : request.user), &rows, err));
        text_printf(out, "# TYPE chgate_%s gauge\n", metric->name);
        EACH (row, rows)
            text_printf(out, "chgate_%s{%s} %s\n", metric->name, row->items[0], row->items[1]);
    }
    return ST_OK;
}
