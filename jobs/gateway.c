#include "jobs/gateway.h"

#include "base/error.h"
#include "connectors/clickhouse/server.h"
#include "connectors/http.h"
#include "jobs/control/statements.h"
#include "jobs/runners.h"
#include "jobs/scheduler/attempt.h"
#include "jobs/scheduler/crashes.h"
#include "jobs/scheduler/scheduler.h"
#include "jobs/store/sources.h"
#include "parser/parameters.h"
#include "parser/quote.h"

/* Deletes old jobs, and what statements had under way when the last process died. */
static enum status sweep(struct gateway *gateway, struct arena *arena, struct error *err)
{
    struct job_records records;
    struct strings unfinished = {0};
    struct connectors connectors = connectors_all();
    TRY(store_jobs_prune(gateway->store, KEPT_FINISHED_JOBS, err));
    TRY(store_jobs_list(gateway->store, arena,
                        (struct job_filter){.unsettled = true, .states = JOBS_UNFINISHED}, &records,
                        err));
    EACH (record, records)
        PUSH(arena, unfinished, record->id);
    EACH (connector, connectors)
        if ((*connector)->sweep)
            (*connector)->sweep(arena, gateway->settings->state_dir, unfinished);
    return ST_OK;
}

enum status gateway_open(struct arena *arena, const struct settings *settings, struct gateway **out,
                         struct error *err)
{
    struct gateway *gateway = *out = ARENA_NEW(arena, struct gateway);
    gateway->settings = settings;
    gateway->activity = activity_new(arena);
    gateway->choose_runner = runners_choose;
    http_start_library();
    TRY(store_open(arena, settings->state_dir, &gateway->store, err));
    TRY(sweep(gateway, arena_child(arena), err));
    TRY(crashes_review(gateway, arena_child(arena), err));
    struct job_record job;
    struct source_records sources;
    TRY(store_job_find(gateway->store, arena, (struct job_filter){0}, &job, err));
    TRY(store_sources_list(gateway->store, arena, &sources, err));
    return vault_open(arena, settings->state_dir, !job.id && !sources.count, &gateway->vault, err);
}

void gateway_use_upstreams(struct gateway *gateway, const struct strings *urls)
{
    atomic_store(&gateway->upstream_urls, urls);
    scheduler_wake(gateway);
}

void gateway_stop(struct gateway *gateway)
{
    scheduler_stop(gateway);
}

enum status gateway_metrics(struct gateway *gateway, struct caller *caller, bool has_login,
                            struct text *out, struct error *err)
{
    struct request request = {.gateway = gateway, .arena = out->arena, .caller = caller};
    if (has_login)
        TRY(request_identify(&request, err));
    return show_metrics(&request, has_login, out, err);
}

static enum status run_on_named_job(struct request *request, struct error *err)
{
    const char *id;
    TRY(find_job(request, &id, err));
    if (!id)
        return ST_OK;
    switch (request->statement->kind) {
    case STATEMENT_SHOW_JOB:
        return show_job(request, id, err);
    case STATEMENT_SHOW_CREATE_JOB:
        return show_create_job(request, id, err);
    case STATEMENT_WAIT_JOB:
        TRY(wait_for_job(request, id, err));
        return show_job_row(request, id, err);
    default:
        return control_job(request, id, err);
    }
}

/* The server formats the answer, by when it would be too late to refuse. */
static enum status check_format(struct request *request, struct error *err)
{
    const char *format = request->statement->tail.format, *known;
    if (!format || !statement_changes_something(request->statement))
        return ST_OK;
    TRY(clickhouse_value(
        request->clickhouse, request->arena,
        arena_printf(request->arena,
                     "SELECT 1 FROM system.formats WHERE is_output AND lower(name) = lower(%s)",
                     sql_string(request->arena, format)),
        &known, err));
    if (known)
        return ST_OK;
    return error_set(err, CH_UNKNOWN_FORMAT,
                     "Unknown output format %s. FORMAT is that of the answer; the files' goes in "
                     "WITH (format = '...')",
                     format);
}

static enum status run_statement(struct request *request, struct error *err)
{
    if (request->read_only && statement_changes_something(request->statement))
        return error_set(err, CH_READONLY, "%s: Cannot execute query in readonly mode%s",
                         request->user,
                         request->caller->read_only ? ". Over HTTP, GET implies it: use POST" : "");
    TRY(check_format(request, err));
    switch (request->statement->kind) {
    case STATEMENT_IMPORT:
    case STATEMENT_SYNC:
    case STATEMENT_LINK:
    case STATEMENT_EXPORT:
    case STATEMENT_VERIFY:
        return submit_job(request, err);
    case STATEMENT_CREATE_SOURCE:
        return sources_create(request, err);
    case STATEMENT_DROP_SOURCE:
        return sources_drop(request, err);
    case STATEMENT_SHOW_SOURCES:
        return sources_show(request, err);
    case STATEMENT_SHOW_JOBS:
        return show_jobs(request, err);
    default:
        return run_on_named_job(request, err);
    }
}

enum status gateway_execute(struct gateway *gateway, struct arena *arena, struct caller *caller,
                            struct span text, struct reply *reply, struct error *err)
{
    struct request request = {.gateway = gateway, .arena = arena, .caller = caller};
    struct query query;
    if (!text.size)
        return request_identify(&request, err);
    TRY(parse_query(arena, text, caller->parameters, &query, err));
    TRY(request_identify(&request, err));
    TRY(server_seen(caller->upstream_url, request.server_version, err));
    struct answer *answers = ARENA_ARRAY(arena, struct answer, query.count);
    for (size_t i = 0; i < query.count; i++) {
        request.statement = &query.items[i].statement;
        TRY(run_statement(&request, err));
        answers[i] = request.answer;
    }
    struct span sql = answer_query(arena, text, &query, answers);
    *reply = (struct reply){sql, request.written, !query.bare && parameters_occur(sql)};
    return ST_OK;
}
