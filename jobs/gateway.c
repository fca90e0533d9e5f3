#include "jobs/gateway.h"

#include "base/error.h"
#include "connectors/http.h"
#include "connectors/upload/upload.h"
#include "jobs/scheduler.h"
#include "jobs/sources.h"
#include "jobs/statements.h"
#include "parser/quote.h"

/* What statements had under way when the last process died, before they became jobs. */
static enum status sweep(struct gateway *gateway, struct arena *arena, struct error *err)
{
    struct rows rows;
    struct strings unfinished = {0};
    TRY(store_select(gateway->store, arena,
                     "SELECT id FROM job WHERE state IN ('queued', 'running', 'paused')",
                     (struct strings){0}, &rows, err));
    EACH (row, rows)
        PUSH(arena, unfinished, row->items[0]);
    upload_sweep(arena, gateway->settings->state_dir, unfinished);
    return store_run(gateway->store, "DELETE FROM job_file WHERE job NOT IN (SELECT id FROM job)",
                     (struct strings){0}, err);
}

enum status gateway_open(struct arena *arena, const struct settings *settings, struct gateway **out,
                         struct error *err)
{
    struct gateway *gateway = *out = ARENA_NEW(arena, struct gateway);
    gateway->settings = settings;
    gateway->scheduler = scheduler_new(arena, gateway);
    http_start_library();
    TRY(store_open(arena, settings->state_dir, &gateway->store, err));
    TRY(sweep(gateway, arena_child(arena), err));
    const char *sealed;
    TRY(store_value(gateway->store, arena, "SELECT 1 FROM job UNION SELECT 1 FROM source",
                    (struct strings){0}, &sealed, err));
    return vault_open(arena, settings->state_dir, sealed == NULL, &gateway->vault, err);
}

void gateway_use_upstreams(struct gateway *gateway, const struct strings *urls)
{
    atomic_store(&gateway->upstream_urls, urls);
    scheduler_poke(gateway->scheduler);
}

void gateway_stop(struct gateway *gateway)
{
    scheduler_stop(gateway->scheduler);
}

int64_t progress_total_rows(const struct progress *progress)
{
    return progress->fraction > 0 ? (int64_t)((double)progress->rows / progress->fraction) : 0;
}

static enum status run_on_named_job(struct request *request, struct error *err)
{
    const char *id;
    TRY(find_job(request, &id, err));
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
    TRY(parse_query(arena, text, &query, err));
    TRY(request_identify(&request, err));
    struct answer *answers = ARENA_ARRAY(arena, struct answer, query.count);
    for (size_t i = 0; i < query.count; i++) {
        request.statement = &query.items[i].statement;
        TRY(run_statement(&request, err));
        answers[i] = request.answer;
    }
    *reply = (struct reply){answer_query(arena, text, &query, answers), request.written};
    return ST_OK;
}
