#include "jobs/records.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "jobs/sources.h"
#include "parser/options.h"
#include "parser/print.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"

#include <stdlib.h>

#define LOGGED_QUERY_BYTES "20" /* No query of ours has reached a URL's "?" by then. */
#define ID_BYTES 6
#define UNFINISHED "state IN ('queued', 'running', 'paused')"
#define NOW "((julianday('now') - 2440587.5) * 86400)"
#define LAG "round(max(" NOW " - current_as_of, 0), 3)"

static const char *const kind_names[] = {[STATEMENT_IMPORT] = "import",
                                         [STATEMENT_SYNC] = "sync",
                                         [STATEMENT_LINK] = "link",
                                         [STATEMENT_EXPORT] = "export",
                                         [STATEMENT_VERIFY] = "verify"};

bool statement_is_continuous(const struct statement *statement)
{
    return statement->kind == STATEMENT_SYNC || statement->every_seconds > 0;
}

static bool has_query_string(const char *location)
{
    const char *query = location ? strchr(location, '?') : NULL;
    return query && strchr(query, '=') && !string_starts_with(location, "mongodb");
}

void record_draft(struct gateway *gateway, struct arena *arena, const char *owner,
                  struct login login, const struct statement *statement, struct job *job)
{
    /* The prefix keeps an id from lexing as a number. */
    *job = (struct job){.gateway = gateway,
                        .arena = arena,
                        .id = arena_printf(arena, "job_%s", random_hex(arena, ID_BYTES)),
                        .owner = owner,
                        .statement = *statement,
                        .clickhouse = clickhouse_new(
                            arena, atomic_load(&gateway->upstream_urls)->items[0], login, NULL),
                        .checkpoint = json_owned(arena, json_object()),
                        .notes = json_owned(arena, json_object())};
    job->clickhouse->settings = pinned_settings(arena, statement->tail.settings);
    /* The server masks passwords in its logs, but not a signed URL's token. */
    if (has_query_string(statement->location))
        job->clickhouse->settings = options_with(arena, job->clickhouse->settings,
                                                 "log_queries_cut_to_length", LOGGED_QUERY_BYTES);
}

static json_t *parse_object(struct arena *arena, const char *text)
{
    return json_owned(arena, json_loads(text, JSON_ALLOW_NUL, NULL));
}

enum status record_load(struct gateway *gateway, struct arena *arena, const char *id,
                        struct job *job, struct error *err)
{
    struct rows rows;
    TRY(store_select(
        gateway->store, arena,
        "SELECT owner, sealed_statement, sealed_login, checkpoint, notes, server FROM job "
        "WHERE id = ?1",
        STRINGS(id), &rows, err));
    if (!rows.count)
        return error_set(err, CH_BAD_ARGUMENTS, "There is no job %s", id);
    const char **cell = rows.items[0].items, *text, *login;
    struct statement statement;
    TRY(vault_unseal(&gateway->vault, arena, id, cell[1], &text, err));
    TRY(vault_unseal(&gateway->vault, arena, id, cell[2], &login, err));
    TRY(parse_statement(arena, span_of(text), &statement, err));
    record_draft(gateway, arena, cell[0], login_from_text(arena, login), &statement, job);
    job->id = arena_strdup(arena, id);
    if (strings_contain(*atomic_load(&gateway->upstream_urls), cell[5]))
        job->clickhouse->url = cell[5];

    json_t *saved = parse_object(arena, cell[3]);
    json_object_update(job->checkpoint, json_object_get(saved, "runner"));
    json_object_update(job->notes, parse_object(arena, cell[4]));
    job->counts =
        (struct job_counts){json_integer_at(saved, "rows"), json_integer_at(saved, "bytes"),
                            json_integer_at(saved, "files"), json_integer_at(saved, "rejected")};
    return ST_OK;
}

enum status record_bind(struct job *job, struct error *err)
{
    struct statement *statement = &job->statement;
    if (statement->source)
        TRY(sources_resolve(job->gateway, job->arena, job->owner, statement, &job->source, err));
    const struct connector *connector = job->source.connector;
    job->runner = runner_find(job);
    if (job->runner)
        return ST_OK;
    return error_set(err, CH_BAD_ARGUMENTS, "This form of %s does not apply%s%s",
                     kind_names[statement->kind], connector ? " to a source of kind " : "",
                     connector ? connector->kind : "");
}

static const char *fingerprint(struct job *job)
{
    struct arena *arena = job->arena;
    /* An upload's statement does not say what it holds; its checkpoint does. */
    const char *content = json_text_at(json_object_get(job->checkpoint, "source"), "digest");
    return vault_fingerprint(&job->gateway->vault, arena,
                             arena_printf(arena, "%s %s",
                                          print_statement(arena, &job->statement, PRINT_IDENTITY),
                                          content ? content : ""));
}

enum status record_find_duplicate(struct job *job, const char *parent, const char **id,
                                  struct error *err)
{
    const struct statement *statement = &job->statement;
    if (parent)
        return store_value(job->gateway->store, job->arena,
                           "SELECT id FROM job WHERE parent = ?1 AND fingerprint = ?2",
                           STRINGS(parent, fingerprint(job)), id, err);
    return store_value(
        job->gateway->store, job->arena,
        "SELECT id FROM job WHERE target_database = ?1 AND target_table IS ?2 AND parent IS NULL "
        "AND ((label = ?3 AND kind = ?6 AND (state = 'done' OR (owner = ?4 AND " UNFINISHED "))) "
        "OR (fingerprint = ?5 AND owner = ?4 "
        "AND (" UNFINISHED " OR (continuous AND state = 'failed')))) "
        "ORDER BY number DESC LIMIT 1",
        STRINGS(statement->target.database, statement->target.table,
                options_text(statement->options, "label", NULL), job->owner, fingerprint(job),
                kind_names[statement->kind]),
        id, err);
}

struct addition {
    struct job *job;
    const char *parent;
    const char **id;
};

static enum status insert_row(void *context, struct error *err)
{
    const struct addition *addition = context;
    struct job *job = addition->job;
    struct arena *arena = job->arena;
    const struct statement *statement = &job->statement;
    TRY(record_find_duplicate(job, addition->parent, addition->id, err));
    if (*addition->id)
        return ST_OK;
    *addition->id = job->id;

    const char *outside = "", *table = plain_table(arena, statement->target);
    if (statement->source)
        outside = source_mask(arena, &job->source,
                              arena_printf(arena, "%s %s", statement->source, statement->location));
    bool exports = statement->kind == STATEMENT_EXPORT;
    TRY(store_run(
        job->gateway->store,
        "INSERT INTO job (id, parent, kind, owner, source, target, target_database, "
        "target_table, label, continuous, created, state, fingerprint, "
        "sealed_statement, sealed_login, server) "
        "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, " NOW ", 'queued', '', '', '', ?11)",
        STRINGS(job->id, addition->parent, kind_names[statement->kind], job->owner,
                exports ? table : outside, exports ? outside : table, statement->target.database,
                statement->target.table, options_text(statement->options, "label", NULL),
                statement_is_continuous(statement) ? "1" : "0", job->clickhouse->url),
        err));
    return record_save_statement(job, err);
}

enum status record_add(struct job *job, const char *parent, const char **id, struct error *err)
{
    return store_transaction(job->gateway->store, insert_row, &(struct addition){job, parent, id},
                             err);
}

enum status record_save(struct job *job, struct error *err)
{
    /* The counts in the row run ahead of what is safe, so the safe ones go with the checkpoint. */
    struct arena *arena = arena_new();
    const struct job_counts *counts = &job->counts;
    json_t *saved = json_pack("{sO sI sI sI sI}", "runner", job->checkpoint, "rows",
                              (json_int_t)counts->rows, "bytes", (json_int_t)counts->bytes, "files",
                              (json_int_t)counts->files, "rejected", (json_int_t)counts->rejected);
    enum status st =
        store_run(job->gateway->store,
                  "UPDATE job SET checkpoint = ?2, notes = ?3, rows = ?2 ->> 'rows', "
                  "bytes = ?2 ->> 'bytes', files = ?2 ->> 'files', rejected = ?2 ->> 'rejected', "
                  "error = iif(state = 'running', '', error) WHERE id = ?1",
                  STRINGS(job->id, json_to_text(arena, json_owned(arena, saved)),
                          json_to_text(arena, job->notes)),
                  err);
    arena_free(arena);
    return st;
}

enum status record_save_statement(struct job *job, struct error *err)
{
    struct arena *arena = job->arena;
    const struct vault *vault = &job->gateway->vault;
    const char *text = print_statement(arena, &job->statement, PRINT_WHOLE);
    const char *login = login_to_text(arena, job->clickhouse->login);
    TRY(store_run(job->gateway->store,
                  "UPDATE job SET sealed_statement = ?2, sealed_login = ?3, fingerprint = ?4 "
                  "WHERE id = ?1",
                  STRINGS(job->id, vault_seal(vault, arena, job->id, text),
                          vault_seal(vault, arena, job->id, login), fingerprint(job)),
                  err));
    return record_save(job, err);
}

enum status record_status(struct gateway *gateway, struct arena *arena, const char *id,
                          struct job_status *status, struct error *err)
{
    struct rows rows;
    TRY(store_select(gateway->store, arena,
                     "SELECT state, owner, continuous, needs_cleaning, rows, bytes, progress, "
                     "coalesce(ended, " NOW ") - created, error_code, error_name, error "
                     "FROM job WHERE id = ?1",
                     STRINGS(id), &rows, err));
    *status = (struct job_status){0};
    if (!rows.count)
        return ST_OK;
    const char **cell = rows.items[0].items;
    *status = (struct job_status){
        cell[0],
        cell[1],
        integer_of(cell[2]),
        integer_of(cell[3]),
        {integer_of(cell[4]), integer_of(cell[5]), strtod(cell[6], NULL), strtod(cell[7], NULL)},
        {.code = (int)integer_of(cell[8])}};
    snprintf(status->error.name, sizeof status->error.name, "%s", cell[9]);
    snprintf(status->error.message, sizeof status->error.message, "%s", cell[10]);
    return ST_OK;
}

void record_show(struct gateway *gateway, const char *sql, struct strings values)
{
    struct error err;
    if (store_run(gateway->store, sql, values, &err) != ST_OK)
        log_warning("store", "%s", err.message);
}

enum status record_answer(struct gateway *gateway, struct arena *arena, const char *condition,
                          struct strings values, struct answer *answer, struct error *err)
{
    static const struct answer_column columns[] = {
        {"job_id", "String"},
        {"kind", "String"},
        {"source", "String"},
        {"target", "String"},
        {"state", "String"},
        {"phase", "String"},
        {"rows", "UInt64"},
        {"bytes", "UInt64"},
        {"files", "UInt64"},
        {"rejected", "UInt64"},
        {"progress", "Float64"},
        {"lag_seconds", "Nullable(Float64)"},
        {"elapsed_seconds", "Float64"},
        {"notes", "String"},
        {"error", "String"},
    };
    enum { NOTES = 13 };
    struct rows rows;
    TRY(store_select(gateway->store, arena,
                     arena_printf(arena,
                                  "SELECT id, kind, source, target, state, phase, rows, bytes, "
                                  "files, rejected, progress, iif(state = 'cancelled', NULL, " LAG
                                  "), "
                                  "round(max(coalesce(ended, " NOW ") - created, 0), 3), notes, "
                                  "error FROM job WHERE %s ORDER BY number",
                                  condition),
                     values, &rows, err));
    *answer = ANSWER_WITH(columns);
    EACH (row, rows) {
        row->items[NOTES] = job_notes_text(arena, parse_object(arena, row->items[NOTES]));
        EACH (cell, *row)
            PUSH(arena, answer->cells, *cell);
    }
    return ST_OK;
}
