#include "jobs/load/history.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/catalog.h"
#include "parser/expression.h"
#include "parser/options.h"
#include "rewriter/quote.h"

#define TABLE_SOURCE "table"
/* ?1 target, ?2 origin, ?3 job, ?4 location, ?5 shape */
#define LISTED_AND_LOADED                                                                         \
    "FROM job_file AS listed JOIN loaded_file AS loaded ON loaded.target = ?1 AND loaded.origin " \
    "= ?2 AND loaded.path = listed.path WHERE listed.job = ?3 AND listed.state = 'pending'"
/* A partition that has expired, or that WHERE left out, has not been rewritten into another one. */
#define VANISHED(states)                                                                        \
    "target = ?1 AND origin = ?2 AND location = ?4 AND path NOT IN (SELECT path FROM job_file " \
    "WHERE job = ?3) AND (partition IS NULL OR partition IN (SELECT partition FROM job_file "   \
    "WHERE job = ?3 AND state IN (" states ")))"

static const char *target_key(struct arena *arena, const struct job *job)
{
    return plain_table(arena, job->statement.target);
}

/* The same for texts that differ only in spacing. */
static void add_tokens(struct text *out, const char *sql)
{
    struct span rest = span_of(sql ? sql : "");
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END;)
        text_printf(out, "%.*s ", (int)token.text.size, token.text.data);
    text_add(out, "\n");
}

/* Hashed, since either may hold secrets. */
static struct strings bindings(struct arena *arena, const struct job *job, const char *origin)
{
    const struct vault *vault = &job->gateway->vault;
    struct text shape = text_new(arena);
    add_tokens(&shape, job->statement.shape.columns);
    bool whole_files = json_object_get(job->checkpoint, HISTORY_WHOLE_FILES) != NULL;
    add_tokens(&shape, whole_files ? NULL : job->statement.shape.where);
    struct strings values = {0};
    PUSH(arena, values, target_key(arena, job));
    PUSH(arena, values, origin ? url_mask(arena, origin, NULL) : TABLE_SOURCE);
    PUSH(arena, values, job->id);
    PUSH(arena, values,
         vault_fingerprint(vault, arena,
                           arena_printf(arena, "%s %s %s", job->source.connector->kind,
                                        url_mask(arena, job->source.location, NULL),
                                        options_text(job->source.options, "query", ""))));
    PUSH(arena, values, vault_fingerprint(vault, arena, shape.data));
    return values;
}

struct renaming {
    struct store *store;
    struct strings keys; /* The old one and the new one. */
};

static enum status rename_in_store(void *context, struct error *err)
{
    const struct renaming *renaming = context;
    static const char *const steps[] = {"REPLACE INTO loaded_table SELECT ?2, identity, rows, NULL "
                                        "FROM loaded_table WHERE target = ?1",
                                        "UPDATE loaded_file SET target = ?2 WHERE target = ?1",
                                        "DELETE FROM loaded_table WHERE target = ?1"};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        TRY(store_run(renaming->store, steps[i], renaming->keys, err));
    return ST_OK;
}

static enum status rename_history(struct store *store, const char *old, const char *new,
                                  struct error *err)
{
    return store_group(store, rename_in_store, &(struct renaming){store, STRINGS(old, new)}, err);
}

/* The name's history is another table's. If that one was only renamed, it waits under its identity.
 */
static enum status set_aside(struct job *job, struct arena *arena, const char *identity,
                             struct error *err)
{
    bool exists = false;
    if (*identity)
        TRY(catalog_has_identity(job->clickhouse, arena, identity, &exists, err));
    return exists ? rename_history(job->gateway->store, target_key(arena, job), identity, err)
                  : ST_OK;
}

static enum status forget(struct job *job, struct arena *arena, struct error *err)
{
    return store_run(job->gateway->store, "DELETE FROM loaded_table WHERE target = ?1",
                     STRINGS(target_key(arena, job)), err);
}

static enum status open_in(struct job *job, struct arena *arena, const struct table *target,
                           struct error *err)
{
    struct store *store = job->gateway->store;
    const char *key = target_key(arena, job);
    struct rows rows;
    TRY(store_select(store, arena,
                     "SELECT target, identity, rows, (SELECT id FROM job WHERE id = publishing_job "
                     "AND id != ?2) "
                     "FROM loaded_table WHERE target = ?1 OR (identity = ?3 AND identity != '') "
                     "ORDER BY target != ?1",
                     STRINGS(key, job->id, target->exists ? target->identity : ""), &rows, err));
    const char **own = NULL;
    EACH (row, rows) {
        const char **cell = row->items;
        if (cell[3])
            return error_transient(
                err, CH_ABORTED,
                "Job %s has not finished publishing to this table. Resume or cancel it", cell[3]);
        if (!own && target->exists && string_equal(target->identity, cell[1])) {
            own = cell;
        } else if (string_equal(cell[0], key)) {
            TRY(set_aside(job, arena, cell[1], err));
            TRY(forget(job, arena, err));
        }
    }
    if (!own)
        return ST_OK;
    if (!string_equal(own[0], key))
        TRY(rename_history(store, own[0], key, err));
    bool has_rows = true;
    if (integer_of(own[2]) > 0 &&
        (table_is_merge_tree(target) ||
         string_in(target->engine, "Distributed Memory Log TinyLog StripeLog")))
        TRY(catalog_has_rows(job->clickhouse, arena, target->name, &has_rows, err));
    return has_rows ? ST_OK : forget(job, arena, err);
}

enum status history_open(struct job *job, const struct table *target, struct error *err)
{
    struct arena *arena = arena_new();
    enum status st = open_in(job, arena, target, err);
    arena_free(arena);
    return st;
}

static enum status refuse_if_found(struct job *job, struct arena *arena, struct strings values,
                                   const char *sql, const char *problem, struct error *err)
{
    const char *path;
    TRY(store_value(job->gateway->store, arena, sql, values, &path, err));
    if (!path)
        return ST_OK;
    error_fill(err, CH_BAD_ARGUMENTS, problem, path, values.items[0]);
    error_append(
        err,
        ". %s WITH (mode = 'replace') to load everything anew, mode = 'replace_partitions' for "
        "only the partitions that get rows, or mode = 'append' to add the rows regardless",
        job->statement.kind == STATEMENT_SYNC ? "Before you resume the sync, run an IMPORT"
                                              : "Choose");
    return ST_FAILED;
}

static enum status sort_in(struct job *job, struct arena *arena, const char *origin,
                           struct error *err)
{
    struct strings values = bindings(arena, job, origin);
    TRY(refuse_if_found(job, arena, values,
                        "SELECT listed.path " LISTED_AND_LOADED
                        " AND loaded.version != listed.version LIMIT 1",
                        "The file %s has changed since it was loaded into %s", err));
    TRY(refuse_if_found(job, arena, values,
                        "SELECT listed.path " LISTED_AND_LOADED " AND loaded.shape != ?5 LIMIT 1",
                        "The file %s was loaded into %s with another WHERE or COLUMNS", err));
    TRY(store_run(job->gateway->store,
                  "UPDATE job_file SET state = 'already loaded' WHERE job = ?3 AND path IN (SELECT "
                  "listed.path " LISTED_AND_LOADED ")",
                  values, err));
    return refuse_if_found(
        job, arena, values,
        "SELECT path FROM loaded_file WHERE EXISTS (SELECT 1 FROM job_file WHERE job = ?3 AND "
        "state = 'pending') AND " VANISHED("'pending'") " LIMIT 1",
        "The file %s, which was loaded into %s, is gone and new files have "
        "come. They may hold the same "
        "rows, as after a rewrite or a compaction",
        err);
}

enum status history_sort_files(struct job *job, const char *origin, struct error *err)
{
    if (options_find(job->source.options, "mode"))
        return ST_OK;
    struct arena *arena = arena_new();
    enum status st = sort_in(job, arena, origin, err);
    arena_free(arena);
    return st;
}

enum status history_refuse_repeat(struct job *job, struct error *err)
{
    if (options_find(job->source.options, "mode"))
        return ST_OK;
    return refuse_if_found(
        job, job->arena, bindings(job->arena, job, NULL),
        "SELECT 'This source' FROM loaded_file WHERE target = ?1 AND origin = ?2 AND "
        "path = ?4 AND version != ?3",
        "%s was imported into %s before", err);
}

enum status history_keep_loaded(struct job *job, const char *origin, struct error *err)
{
    struct store *store = job->gateway->store;
    struct strings values = bindings(job->arena, job, origin);
    const char *stray;
    TRY(store_value(
        store, job->arena,
        "SELECT iif(origin = '" TABLE_SOURCE
        "', 'another source table', path) FROM loaded_file AS loaded WHERE "
        "target = ?1 AND NOT (origin = ?2 AND shape = ?5 AND iif(origin = '" TABLE_SOURCE
        "', path = ?4, EXISTS (SELECT 1 "
        "FROM job_file WHERE job = ?3 AND path = loaded.path AND version = loaded.version))) LIMIT "
        "1",
        values, &stray, err));
    if (stray)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "%s holds rows of %s, which has changed, is gone, or came by another "
                         "statement than the newest. "
                         "There is nothing to compare them with",
                         values.items[0], stray);
    if (!origin)
        return ST_OK;
    return store_run(store,
                     "DELETE FROM job_file WHERE job = ?3 AND path NOT IN (SELECT path FROM "
                     "loaded_file WHERE target = ?1 AND origin = ?2)",
                     values, err);
}

enum status history_publishing(struct job *job, bool publishing, struct error *err)
{
    struct arena *arena = arena_new();
    enum status st =
        store_run(job->gateway->store,
                  "INSERT INTO loaded_table VALUES (?1, '', 0, ?2) ON CONFLICT DO UPDATE SET "
                  "publishing_job = ?2",
                  STRINGS(target_key(arena, job), publishing ? job->id : NULL), err);
    arena_free(arena);
    return st;
}

static enum status record_in(struct job *job, struct arena *arena, const struct table *target,
                             const char *origin, int64_t rows, struct error *err)
{
    struct store *store = job->gateway->store;
    struct options options = job->source.options;
    struct strings values = bindings(arena, job, origin);
    if (options_is(options, "mode", "replace"))
        TRY(store_run(store, "DELETE FROM loaded_table WHERE target = ?1", values, err));
    TRY(store_run(store,
                  "INSERT INTO loaded_table VALUES (?1, ?2, ?3, NULL) ON CONFLICT DO UPDATE SET "
                  "identity = ?2, "
                  "rows = rows + ?3, publishing_job = NULL",
                  STRINGS(values.items[0], target->exists ? target->identity : "",
                          string_of_integer(arena, rows)),
                  err));
    if (options_find(options, "max_rows"))
        return ST_OK;
    if (!origin) /* The version is the job, which may publish it in parts. */
        return store_run(store, "REPLACE INTO loaded_file VALUES (?1, ?2, ?4, ?3, ?4, ?5, NULL)",
                         values, err);
    const char *pending;
    TRY(store_value(store, arena,
                    "SELECT 1 FROM job_file WHERE job = ?3 AND state = 'pending' LIMIT 1", values,
                    &pending, err));
    /* A mode answers for the files that are gone. Finding them reads the whole history, so it
     * waits for the last batch. */
    if (options_find(options, "mode") && !pending)
        TRY(store_run(store, "DELETE FROM loaded_file WHERE " VANISHED("'publishing', 'loaded'"),
                      values, err));
    return store_run(store,
                     "REPLACE INTO loaded_file SELECT ?1, ?2, path, version, ?4, ?5, partition "
                     "FROM " JOB_FILES_BY_STATE " WHERE job = ?3 AND state = 'publishing'",
                     values, err);
}

enum status history_published(struct job *job, const struct table *target, const char *origin,
                              int64_t rows, struct error *err)
{
    struct arena *arena = arena_new();
    enum status st = record_in(job, arena, target, origin, rows, err);
    arena_free(arena);
    return st;
}
