#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "jobs/records.h"
#include "jobs/scheduler.h"
#include "jobs/sources.h"
#include "jobs/statements.h"
#include "parser/options.h"

/* A database job's tables follow it. */
#define FAMILY "(id = ?1 OR parent = ?1)"

struct control {
    struct gateway *gateway;
    struct arena *arena;
    struct request *request; /* NULL for cancel_job. */
    const char *id;
    struct job_status status;
    struct job job;
};

typedef enum status control_fn(struct control *control, struct error *err);

static enum status require_state(const struct control *control, const char *states,
                                 const char *verb, struct error *err)
{
    if (string_in(control->status.state, states))
        return ST_OK;
    return error_set(err, CH_BAD_ARGUMENTS, "Job %s is %s, so it cannot be %s", control->id,
                     control->status.state, verb);
}

static enum status update(const struct control *control, const char *sql, struct error *err)
{
    return store_run(control->gateway->store, sql,
                     STRINGS(control->id, arena_printf(control->arena, "%.3f", clock_wall())), err);
}

static enum status pause_held(struct control *control, struct error *err)
{
    TRY(require_state(control, "queued running paused", "paused", err));
    TRY(update(control,
               "UPDATE job SET state = 'paused', phase = '', error = '' WHERE " FAMILY
               " AND state IN ('queued', 'running')",
               err));
    /* Its query would run on for nothing. The next attempt ends it anyway, so this may fail. */
    struct error ignored;
    struct job *job = &control->job;
    if (record_load(control->gateway, control->arena, control->id, job, &ignored) == ST_OK &&
        clickhouse_end(job->clickhouse, job->id, &ignored) != ST_OK)
        job_phase(job, "its last query may still be running");
    return ST_OK;
}

static enum status cancel_held(struct control *control, struct error *err)
{
    TRY(require_state(control, "queued running paused failed cancelled", "cancelled", err));
    return update(control,
                  "UPDATE job SET state = 'cancelled', phase = 'cleaning up', needs_cleaning = 1, "
                  "ended = ?2, error = '' WHERE " FAMILY " AND state NOT IN ('done', 'cancelled')",
                  err);
}

static enum status save_statement(void *job, struct error *err)
{
    return record_save_statement(job, err);
}

/* The owner's present login replaces the stored one, so that passwords can be rotated. */
static enum status adopt_login(struct control *control, struct error *err)
{
    struct request *request = control->request;
    if (!string_equal(control->status.owner, request->user))
        return ST_OK;
    struct rows family;
    TRY(store_select(control->gateway->store, control->arena, "SELECT id FROM job WHERE " FAMILY,
                     STRINGS(control->id), &family, err));
    EACH (member, family) {
        struct job job;
        TRY(record_load(control->gateway, control->arena, member->items[0], &job, err));
        job.clickhouse->login = request->login;
        TRY(store_transaction(control->gateway->store, save_statement, &job, err));
    }
    return ST_OK;
}

static enum status resume_held(struct control *control, struct error *err)
{
    TRY(require_state(control, "queued running paused failed", "resumed", err));
    TRY(adopt_login(control, err));
    return update(control,
                  "UPDATE job SET state = 'queued', phase = '', needs_cleaning = 0, ended = NULL, "
                  "error = '' WHERE " FAMILY " AND state IN ('paused', 'failed')",
                  err);
}

static enum status set_options(struct job *job, struct options changes, struct error *err)
{
    const char *kind = job->source.connector ? job->source.connector->kind : "";
    TRY(options_check(job->arena, &changes, job->statement.kind, kind, err));
    EACH (option, changes) {
        bool rotates = !job->source.stored_name && (option_is_secret(option->name) ||
                                                    string_equal(option->name, "access_key_id"));
        if (!option_is_tuning(option->name) && !rotates)
            return error_set(err, CH_BAD_ARGUMENTS,
                             "Option '%s' decides what the table holds, so it cannot change. "
                             "Cancel the job and start another",
                             option->name);
    }
    job->statement.options = options_merge(job->arena, job->statement.options, changes);
    return ST_OK;
}

static enum status alter_job(struct control *control, struct error *err)
{
    struct job *job = &control->job;
    const struct statement *change = control->request->statement;
    if (change->change == CHANGE_SET)
        return set_options(job, change->options, err);
    /* Whoever alters a job speaks in its owner's name. */
    if (!string_equal(control->status.owner, control->request->user) &&
        change->change == CHANGE_ADD_TABLE)
        return error_set(err, CH_ACCESS_DENIED, "Only the owner of job %s can add a table",
                         job->id);
    if (!job->runner->alter)
        return error_set(err, CH_NOT_IMPLEMENTED, "Job %s takes only ALTER JOB ... SET", job->id);
    return job->runner->alter(job, change, err);
}

static enum status alter_held(struct control *control, struct error *err)
{
    struct job *job = &control->job;
    TRY(require_state(control, "queued running paused failed", "altered", err));
    TRY(job_open(control->gateway, control->arena, control->id, job, err));
    enum status st = alter_job(control, err);
    if (st != ST_OK) {
        source_mask_error(control->arena, &job->source, err);
        return st;
    }
    TRY(store_transaction(control->gateway->store, save_statement, job, err));
    /* These are how a stopped sync is mended. */
    enum job_change change = control->request->statement->change;
    bool mends = change == CHANGE_RESYNC || change == CHANGE_RESET;
    return mends && string_equal(control->status.state, "failed") ? resume_held(control, err)
                                                                  : ST_OK;
}

static enum status drop_held(struct control *control, struct error *err)
{
    const char *busy;
    TRY(store_value(control->gateway->store, control->arena,
                    "SELECT id FROM job WHERE " FAMILY
                    " AND (needs_cleaning OR state NOT IN ('done', 'cancelled'))",
                    STRINGS(control->id), &busy, err));
    if (busy)
        return error_set(err, CH_ABORTED,
                         "Job %s is cancelled but has not cleaned up yet. Drop it again later",
                         control->id);
    TRY(show_job_row(control->request, control->id, err));
    return update(control, "DELETE FROM job WHERE " FAMILY, err);
}

static enum status with_family_held(struct control *control, control_fn *action, struct error *err)
{
    struct scheduler *scheduler = control->gateway->scheduler;
    struct rows members = {0};
    scheduler_hold(scheduler, control->id); /* First, so that it adds no more tables. */
    enum status st =
        store_select(control->gateway->store, control->arena,
                     "SELECT id FROM job WHERE parent = ?1", STRINGS(control->id), &members, err);
    EACH (member, members)
        scheduler_hold(scheduler, member->items[0]);
    if (st == ST_OK)
        st = record_status(control->gateway, control->arena, control->id, &control->status, err);
    if (st == ST_OK && !control->status.state)
        st = error_set(err, CH_BAD_ARGUMENTS, "There is no job %s", control->id);
    if (st == ST_OK)
        st = action(control, err);
    EACH (member, members)
        scheduler_release(scheduler, member->items[0]);
    scheduler_release(scheduler, control->id);
    EACH (member, members)
        wait_for_cleaning(control->gateway, member->items[0]);
    wait_for_cleaning(control->gateway, control->id);
    return st;
}

enum status cancel_job(struct gateway *gateway, const char *id, struct error *err)
{
    struct control control = {.gateway = gateway, .arena = arena_new(), .id = id};
    enum status st = with_family_held(&control, cancel_held, err);
    arena_free(control.arena);
    return st;
}

enum status control_job(struct request *request, const char *id, struct error *err)
{
    static control_fn *const actions[] = {[STATEMENT_PAUSE_JOB] = pause_held,
                                          [STATEMENT_RESUME_JOB] = resume_held,
                                          [STATEMENT_CANCEL_JOB] = cancel_held,
                                          [STATEMENT_DROP_JOB] = drop_held,
                                          [STATEMENT_ALTER_JOB] = alter_held};
    struct control control = {request->gateway, request->arena, request, id, {0}, {0}};
    enum statement_kind kind = request->statement->kind;
    TRY(record_status(control.gateway, control.arena, id, &control.status, err));
    if (kind == STATEMENT_DROP_JOB && !string_equal(control.status.state, "done"))
        TRY(cancel_job(control.gateway, id, err));
    TRY(with_family_held(&control, actions[kind], err));
    return kind == STATEMENT_DROP_JOB ? ST_OK : show_job_row(request, id, err);
}
