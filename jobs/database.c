/* IMPORT ... INTO DATABASE: a job that runs an ordinary import for each table, a few at a time. */
#include "jobs/database.h"

#include "base/error.h"
#include "base/text.h"
#include "jobs/records.h"
#include "jobs/scheduler.h"
#include "jobs/sources.h"
#include "parser/options.h"

#include <ctype.h>
#include <stdlib.h>

#define TABLES_AT_ONCE 4
#define LOOK_SECONDS 0.25

const char *member_table(struct arena *arena, const struct member *member, struct options options)
{
    if (member->alias)
        return member->alias;
    char *name = arena_strdup(arena, member->name);
    bool upper = options_is(options, "table_names", "upper");
    if (upper || options_is(options, "table_names", "lower"))
        for (char *at = name; *at; at++)
            *at = (char)(upper ? toupper((unsigned char)*at) : tolower((unsigned char)*at));
    char *last = strrchr(name, '_');
    if (options_is(options, "table_names", "strip_digits") && last && last > name && last[1] &&
        !last[1 + strspn(last + 1, "0123456789")])
        *last = '\0';
    return name;
}

static const char *either(const char *own, const char *common)
{
    return own ? own : common;
}

struct table_clauses member_shape(const struct member *member, struct table_clauses common)
{
    const struct table_clauses *own = &member->clauses;
    return (struct table_clauses){either(own->cluster, common.cluster),
                                  either(own->columns, common.columns),
                                  either(own->where, common.where),
                                  either(own->engine, common.engine),
                                  either(own->partition_by, common.partition_by),
                                  either(own->order_by, common.order_by),
                                  either(own->ttl, common.ttl)};
}

enum status members_choose(struct arena *arena, const struct statement *statement,
                           struct options options, struct strings available, struct members *chosen,
                           struct error *err)
{
    *chosen = statement->members;
    if (!chosen->count)
        EACH (name, available)
            PUSH(arena, *chosen, (struct member){.name = *name});
    json_t *filled = json_owned(arena, json_object());
    EACH (member, *chosen) {
        if (statement->members.count && !strings_contain(available, member->name))
            return error_set(err, CH_UNKNOWN_TABLE, "The source has no table %s", member->name);
        const char *table = member_table(arena, member, options);
        const char *other = json_text_at(filled, table);
        bool merges = options_is(options, "table_names", "strip_digits") && !member->alias &&
                      !string_equal(other, member->name);
        if (other && !merges)
            return error_set(err, CH_BAD_ARGUMENTS,
                             "Both %s and %s would fill the table %s. Rename one with AS", other,
                             member->name, table);
        if (other && options_find(options, "mode") && !options_is(options, "mode", "append"))
            return error_set(
                err, CH_BAD_ARGUMENTS,
                "%s and %s both fill the table %s, so each would replace the other's rows", other,
                member->name, table);
        json_object_set_new_nocheck(filled, table, json_string_nocheck(member->name));
    }
    return ST_OK;
}

static bool accepts(const struct statement *statement, const struct connector *connector)
{
    return statement->kind == STATEMENT_IMPORT && !statement->target.table &&
           connector->list_tables;
}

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
         seen = scheduler_wait(job->gateway->scheduler, seen, LOOK_SECONDS)) {
        struct rows sums;
        arena_reset(arena);
        TRY(store_select(job->gateway->store, arena,
                         "SELECT sum(state IN ('queued', 'running')), sum(rows), sum(bytes), "
                         "sum(files), sum(rejected), total(progress) FROM job WHERE parent = ?1",
                         STRINGS(job->id), &sums, err));
        const char **sum = sums.items[0].items;
        job->counts = (struct job_counts){integer_of(sum[1]), integer_of(sum[2]),
                                          integer_of(sum[3]), integer_of(sum[4])};
        job_report(job, job->counts, total ? strtod(sum[5], NULL) / (double)total : 1);
        if (integer_of(sum[0]) <= at_most)
            return ST_OK;
    }
    return error_stopped(err);
}

static enum status report_failures(struct job *job, struct text refusals, struct error *err)
{
    struct rows failed;
    TRY(store_select(job->gateway->store, job->arena,
                     "SELECT target, iif(state = 'failed', error, state) FROM job "
                     "WHERE parent = ?1 AND state != 'done' LIMIT 5",
                     STRINGS(job->id), &failed, err));
    EACH (row, failed)
        text_item(&refusals, "; ", "%s: %s", row->items[0], row->items[1]);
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

const struct runner database_runner = {
    .accepts = accepts, .prepare = prepare, .explain = explain, .run = run};
