#include "base/error.h"
#include "base/text.h"
#include "jobs/records.h"
#include "jobs/statements.h"
#include "parser/print.h"
#include "parser/quote.h"

/* ?1 is the user, or NULL for a manager. */
#define VISIBLE "(?1 IS NULL OR owner = ?1)"

static enum status viewer(struct request *request, const char **user, struct error *err)
{
    bool manager;
    TRY(request_is_manager(request, &manager, err));
    *user = manager ? NULL : request->user;
    return ST_OK;
}

enum status show_jobs(struct request *request, struct error *err)
{
    const char *user;
    TRY(viewer(request, &user, err));
    return record_answer(request->gateway, request->arena, "parent IS NULL AND " VISIBLE,
                         STRINGS(user), &request->answer, err);
}

enum status show_job_row(struct request *request, const char *id, struct error *err)
{
    return record_answer(request->gateway, request->arena, "id = ?1", STRINGS(id), &request->answer,
                         err);
}

/* A job that fills the table wins over one that only reads it. */
static enum status newest_job(struct request *request, const char *user, struct table_name target,
                              const char **id, struct error *err)
{
    return store_value(request->gateway->store, request->arena,
                       "SELECT id FROM job WHERE " VISIBLE " "
                       "AND target_database = ?2 AND target_table IS ?3 "
                       "ORDER BY kind IN ('verify', 'export'), number DESC LIMIT 1",
                       STRINGS(user, target.database, target.table), id, err);
}

enum status find_job(struct request *request, const char **id, struct error *err)
{
    struct arena *arena = request->arena;
    struct table_name name = request->statement->job;
    const char *user, *of_database = NULL;
    TRY(viewer(request, &user, err));
    if (!name.database) {
        TRY(store_value(request->gateway->store, arena,
                        "SELECT id FROM job WHERE " VISIBLE " AND id = ?2",
                        STRINGS(user, name.table), id, err));
        if (*id)
            return ST_OK;
        TRY(newest_job(request, user, (struct table_name){name.table, NULL}, &of_database, err));
    }
    struct table_name table = {name.database ? name.database : request->database, name.table};
    TRY(newest_job(request, user, table, id, err));
    if (*id && of_database)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "%s is ambiguous: job %s fills that table and job %s that database. Give "
                         "the job's id",
                         plain_table(arena, name), *id, of_database);
    *id = *id ? *id : of_database;
    if (*id)
        return ST_OK;
    TRY(newest_job(request, user, (struct table_name){table.database, NULL}, &of_database, err));
    if (of_database)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "There is no job %s, but job %s fills that database",
                         plain_table(arena, name), of_database);
    return error_set(err, CH_BAD_ARGUMENTS, "There is no job %s. SHOW JOBS lists yours",
                     plain_table(arena, name));
}

static enum status answer_from_store(struct request *request, const char *sql, const char *id,
                                     struct error *err)
{
    struct rows rows;
    TRY(store_select(request->gateway->store, request->arena, sql, STRINGS(id), &rows, err));
    EACH (row, rows)
        EACH (cell, *row)
            PUSH(request->arena, request->answer.cells, *cell);
    return ST_OK;
}

static enum status show_tables(struct request *request, const char *id, struct error *err)
{
    struct job job;
    TRY(job_open(request->gateway, request->arena, id, &job, err));
    if (job.runner->show_tables)
        return job.runner->show_tables(&job, &request->answer, err);
    return record_answer(request->gateway, request->arena,
                         "parent = ?1 OR (id = ?1 AND target_table IS NOT NULL)", STRINGS(id),
                         &request->answer, err);
}

#define OF_JOB "job IN (SELECT id FROM job WHERE id = ?1 OR parent = ?1)"

enum status show_job(struct request *request, const char *id, struct error *err)
{
    static const struct answer_column files[] = {
        {"file", "String"}, {"bytes", "UInt64"}, {"version", "String"}, {"state", "String"}};
    static const struct answer_column rejects[] = {{"file", "String"},
                                                   {"row", "Nullable(UInt64)"},
                                                   {"column", "String"},
                                                   {"value", "Nullable(String)"},
                                                   {"reason", "String"}};
    switch (request->statement->detail) {
    case DETAIL_FILES:
        request->answer = ANSWER_WITH(files);
        return answer_from_store(request,
                                 "SELECT path, size, version, state FROM job_file WHERE " OF_JOB
                                 " AND state NOT IN ('no bytes', 'passed over') ORDER BY path",
                                 id, err);
    case DETAIL_REJECTS:
        request->answer = ANSWER_WITH(rejects);
        return answer_from_store(request,
                                 "SELECT file, row_number, column_name, value, reason FROM reject "
                                 "WHERE " OF_JOB " ORDER BY file, row_number, rowid",
                                 id, err);
    case DETAIL_TABLES:
        return show_tables(request, id, err);
    case DETAIL_NONE:
        break;
    }
    return show_job_row(request, id, err);
}

enum status show_create_job(struct request *request, const char *id, struct error *err)
{
    static const struct answer_column columns[] = {{"statement", "String"}};
    struct job job;
    TRY(record_load(request->gateway, request->arena, id, &job, err));
    request->answer = ANSWER_WITH(columns);
    PUSH(request->arena, request->answer.cells,
         print_statement(request->arena, &job.statement, PRINT_MASKED));
    return ST_OK;
}
