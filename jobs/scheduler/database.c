/* IMPORT ... INTO DATABASE: a job that runs an ordinary import for each table, a few at a time. */
#include "base/error.h"
#include "base/text.h"
#include "jobs/runtime/activity.h"
#include "jobs/runtime/members.h"
#include "jobs/runtime/records.h"
#include "jobs/scheduler/scheduler.h"
#include "parser/options.h"

#define TABLES_AT_ONCE 4
#define POLL_SECONDS 0.25
#define NAMED_FAILURES 5

static enum status list_members(struct job *job, struct members *members, struct error *err)
{
    struct strings names = {0};
    TRY(job->source.connector->list_tables(job->arena, &job->source, job->stop, &names, err));
    TRY(members_choose(job->arena, &job->statement, job->source.options, names, members, err));
    if (members->count || options_flag(job->source.options, "allow_empty", false))
        return ST_OK;
    return error_set(err, CH_UNKNOWN_TABLE,
                     "The source has no tables. If that is fine, choose allow_empty = true");
}

static enum status draft_member(struct job *job, struct arena *arena, const struct member *member,
                                struct job *draft, struct error *err)
{
    const struct connector *connector = job->source.connector;
    struct statement statement = job->statement;
    statement.location = connector->member_location
                             ? connector->member_location(arena, statement.location, member->name)
                             : arena_printf(arena, "%s.%s", statement.location, member->name);
    statement.target.table = member_table(arena, member, job->source.options);
    statement.clauses = member_shape(member, statement.clauses);
    statement.members = (struct members){0};
    statement.options = (struct options){0};
    EACH (option, job->statement.options)
        if (!string_in(option->name, "label table_names parallelism"))
            PUSH(arena, statement.options, *option);
    record_draft(job->gateway, arena, job->owner, job->clickhouse->login, &statement, draft);
    draft->clickhouse->url = job->clickhouse->url;
    draft->stop = draft->clickhouse->stop = job->stop;
    return record_bind(draft, err);
}

/* Waits until at most that many of the job's tables are unfinished, and shows their sums. */
static enum status await_tables(struct job *job, size_t total, int64_t at_most, struct error *err)
{
    struct arena *arena = arena_child(job->arena);
    for (uint64_t seen = 0; !stop_requested(job->stop);
         seen = activity_wait(job->gateway->activity, seen, POLL_SECONDS)) {
        struct job_records tables;
        struct job_counts sums = {0};
        double progress = 0;
        int64_t unfinished = 0;
        arena_reset(arena);
        TRY(store_jobs_list(job->gateway->store, arena, (struct job_filter){.parent = job->id},
                            &tables, err));
        EACH (table, tables) {
            unfinished += job_is_in(table, JOBS_DUE);
            sums.rows += table->counts.rows;
            sums.bytes += table->counts.bytes;
            sums.files += table->counts.files;
            sums.rejected += table->counts.rejected;
            progress += table->progress;
        }
        job->counts = sums;
        job_report(job, sums, total ? progress / (double)total : 1);
        if (unfinished <= at_most)
            return ST_OK;
    }
    return error_stopped(err);
}

static enum status report_failures(struct job *job, struct text refusals, struct error *err)
{
    struct job_records failed;
    struct job_filter filter = {.parent = job->id, .states = ~SET_OF(JOB_DONE)};
    TRY(store_jobs_list(job->gateway->store, job->arena, filter, &failed, err));
    for (size_t i = 0; i < failed.count && i < NAMED_FAILURES; i++) {
        const struct job_record *table = &failed.items[i];
        text_item(&refusals, "; ", "%s: %s", table->shown_target,
                  table->state == JOB_FAILED ? table->error : job_state_name(table->state));
    }
    if (!refusals.size)
        return ST_OK;
    return error_set(err, CH_ABORTED,
                     "Not every table was imported. SHOW JOB %s TABLES lists them, and RESUME JOB "
                     "tries again. %s",
                     job->id, refusals.data);
}

static enum status run(struct job *job, struct error *err)
{
    struct arena *arena = arena_child(job->arena);
    struct text refusals = text_new(job->arena);
    struct members members;
    TRY(list_members(job, &members, err));
    json_object_set_new(job->checkpoint, "tables", json_integer((json_int_t)members.count));
    TRY(job_save(job, err));
    job_phase(job, "importing tables");
    EACH (member, members) {
        struct job draft;
        const char *id;
        arena_reset(arena);
        TRY(await_tables(job, members.count,
                         options_count(job->source.options, "parallelism", TABLES_AT_ONCE) - 1,
                         err));
        enum status st = draft_member(job, arena, member, &draft, err);
        if (st == ST_OK)
            st = scheduler_submit(&draft, job->id, &id, err);
        if (st == ST_FAILED) /* Trouble in one table stops only that table. */
            text_item(&refusals, "; ", "%s: %s", member->name, err->message);
        else
            TRY(st);
    }
    TRY(await_tables(job, members.count, 0, err));
    TRY(job_save(job, err));
    return report_failures(job, refusals, err);
}

static enum status explain(struct job *job, struct strings *statements, struct error *err)
{
    struct members members;
    TRY(list_members(job, &members, err));
    EACH (member, members) {
        struct job *draft = ARENA_NEW(job->arena, struct job);
        TRY(draft_member(job, job->arena, member, draft, err));
        TRY(draft->runner->explain(draft, statements, err));
    }
    return ST_OK;
}

static enum status prepare(struct job *job, struct error *err)
{
    struct members members;
    return list_members(job, &members, err);
}

const struct runner database_runner = {.prepare = prepare, .explain = explain, .run = run};
