/* IMPORT ... INTO DATABASE: a job that runs an ordinary import for each table, a few at a time. */
#include "base/error.h"
#include "base/text.h"
#include "jobs/runtime/members.h"
#include "jobs/scheduler/family.h"
#include "parser/options.h"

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

static struct statement member_statement(const struct job *job, struct arena *arena,
                                         const struct member *member)
{
    const struct connector *connector = job->source.connector;
    struct statement statement = job->statement;
    statement.location = connector->member_location
                             ? connector->member_location(arena, statement.location, member->name)
                             : arena_printf(arena, "%s.%s", statement.location, member->name);
    statement.target.table = member_table(arena, member, job->source.options);
    statement.clauses = member_clauses(member, statement.clauses);
    statement.members = (struct members){0};
    statement.options = (struct options){0};
    EACH (option, job->statement.options)
        if (!string_in(option->name, "label table_names parallelism"))
            PUSH(arena, statement.options, *option);
    return statement;
}

static enum status run(struct job *job, struct error *err)
{
    struct members members;
    TRY(list_members(job, &members, err));
    json_object_set_new(job->checkpoint, "tables", json_integer((json_int_t)members.count));
    TRY(job_save(job, err));
    job_phase(job, "importing tables");
    return family_run(job, members, member_statement, "imported", err);
}

static enum status explain(struct job *job, struct strings *statements, struct error *err)
{
    struct members members;
    TRY(list_members(job, &members, err));
    EACH (member, members) {
        struct job *draft = ARENA_NEW(job->arena, struct job);
        TRY(family_draft(job, job->arena, member_statement(job, job->arena, member), draft, err));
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
