#include "jobs/target/history.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/catalog.h"
#include "connectors/files.h"
#include "jobs/labels.h"
#include "jobs/target/staging.h"
#include "parser/expression.h"
#include "parser/options.h"
#include "parser/quote.h"

#define TABLE_SOURCE "table"
#define SCOPE_KEY "scope"
/* loaded_file.overwritten: partitions that the file's batch had filled were replaced since. */
#define PERHAPS "1"
#define LIKELY "2"

/* ?1 target, ?2 origin, ?3 job, ?4 location, ?5 shape, ?6 what follows each path, ?7 scope */
#define LISTED_AND_LOADED(states)                                                                 \
    "FROM job_file AS listed JOIN loaded_file AS loaded ON loaded.target = ?1 AND loaded.origin " \
    "= ?2 AND loaded.path = listed.path || ?6 WHERE listed.job = ?3 AND listed.state IN (" states \
    ")"
#define SLASHES(text) "length(" text ") - length(replace(" text ", '/', ''))"
/* The job's listing would have shown the file. SQLite's star also matches slashes. */
#define IN_SCOPE                                                                              \
    "(location = ?4 OR (path GLOB ?7 AND (instr(?7, '**') OR " SLASHES("path") " = " SLASHES( \
        "?7") ")))"
#define WITH_FOLDERS(states)                                                                     \
    "WITH folder AS MATERIALIZED (SELECT keys, (SELECT count() FROM json_each(keys)) AS depth "  \
    "FROM (SELECT DISTINCT partition AS keys FROM job_file WHERE job = ?3 AND state IN (" states \
    "))), depths AS MATERIALIZED (SELECT DISTINCT depth FROM folder) "
/* A key=value folder that has expired, or that WHERE left out, has not been rewritten into another
 * one, unless that is above or below it. */
#define VANISHED                                                                                   \
    "target = ?1 AND origin = ?2 AND " IN_SCOPE                                                    \
    " AND path NOT IN (SELECT path || ?6 FROM job_file "                                           \
    "WHERE job = ?3) AND (partition IS NULL OR partition IN (SELECT keys FROM folder) OR EXISTS "  \
    "(SELECT 1 FROM depths CROSS JOIN folder USING (depth) WHERE depths.depth != (SELECT count() " \
    "FROM "                                                                                        \
    "json_each(partition)) AND NOT EXISTS (SELECT 1 FROM json_each(keys) AS new JOIN "             \
    "json_each(partition) AS old USING (key) WHERE new.value IS NOT old.value)))"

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

/* A pattern that SQLite's GLOB cannot match exactly has no scope beyond its own location. */
void history_listed(struct job *job, const char *pattern)
{
    json_object_del(job->checkpoint, SCOPE_KEY);
    if (!pattern || strchr(pattern, '{'))
        return;
    const char *scope = string_replace(job->arena, pattern, "[", "[[]");
    scope =
        string_replace(job->arena, string_replace(job->arena, scope, "**/**", "**"), "**/*", "**");
    const char *stars = strstr(scope, "**");
    if (!stars || (stars == scope + glob_prefix_size(scope) && !strpbrk(stars + 2, "*?/")))
        json_object_set_new(job->checkpoint, SCOPE_KEY, json_string(scope));
}

/* Hashed, since either may hold secrets. */
static struct strings bindings(struct arena *arena, const struct job *job, const char *origin)
{
    const struct vault *vault = &job->gateway->vault;
    struct text clauses = text_new(arena);
    add_tokens(&clauses, job->statement.clauses.columns);
    bool whole_files = json_object_get(job->checkpoint, HISTORY_WHOLE_FILES) != NULL;
    add_tokens(&clauses, whole_files ? NULL : job->statement.clauses.where);
    struct strings values = {0};
    PUSH(arena, values, target_key(arena, job));
    const char *place = origin ? url_mask(arena, origin, NULL) : TABLE_SOURCE,
               *query = strchrnul(place, '?');
    PUSH(arena, values, arena_copy(arena, place, (size_t)(query - place)));
    PUSH(arena, values, job->id);
    PUSH(arena, values,
         vault_fingerprint(vault, arena,
                           arena_printf(arena, "%s %s %s", job->source.connector->kind,
                                        url_mask(arena, job->source.location, NULL),
                                        options_text(job->source.options, "query", ""))));
    PUSH(arena, values, vault_fingerprint(vault, arena, clauses.data));
    PUSH(arena, values, query);
    PUSH(arena, values, json_text_at(job->checkpoint, SCOPE_KEY));
    return values;
}

struct renaming {
    struct store *store;
    struct strings keys; /* The old one and the new one. */
};

static enum status rename_in_store(void *context, struct error *err)
{
    const struct renaming *renaming = context;
    static const char *const steps[] = {
        "REPLACE INTO loaded_table SELECT ?2, identity, rows, NULL, sampled_rows "
        "FROM loaded_table WHERE target = ?1",
        "UPDATE loaded_file SET target = ?2 WHERE target = ?1",
        "UPDATE loaded_batch SET target = ?2 WHERE target = ?1",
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
                     "AND id != ?2), sampled_rows "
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
    if (!has_rows)
        return forget(job, arena, err);
    if (integer_of(own[4]) && publish_mode_of(job->source.options) == PUBLISH_APPEND)
        job_note(job, "sampled",
                 "the table already held a sample of %s rows (max_rows), which loading the same "
                 "source repeats; mode = 'replace' does not",
                 own[4]);
    return ST_OK;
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

static enum status mind_overwritten(struct job *job, struct arena *arena, struct strings values,
                                    struct error *err)
{
    const char *doubted;
    TRY(refuse_if_found(job, arena, values,
                        "SELECT listed.path " LISTED_AND_LOADED(
                            "'pending'") " AND overwritten = " LIKELY " LIMIT 1",
                        "The file %s was loaded into %s, but partitions that may have held its "
                        "rows have been replaced since",
                        err));
    TRY(store_value(job->gateway->store, arena,
                    "SELECT count() " LISTED_AND_LOADED("'pending'") " AND overwritten", values,
                    &doubted, err));
    if (integer_of(doubted))
        job_note(
            job, "overwritten",
            "%s of the loaded files have lost any rows that they had in partitions replaced since",
            doubted);
    return ST_OK;
}

static enum status sort_in(struct job *job, struct arena *arena, const char *origin,
                           struct error *err)
{
    struct strings values = bindings(arena, job, origin);
    TRY(refuse_if_found(
        job, arena, values,
        "SELECT listed.path " LISTED_AND_LOADED(
            "'pending', 'no bytes'") " AND loaded.version != listed.version LIMIT 1",
        "The file %s has changed since it was loaded into %s", err));
    TRY(refuse_if_found(
        job, arena, values,
        "SELECT listed.path " LISTED_AND_LOADED("'pending'") " AND loaded.shape != ?5 LIMIT 1",
        "The file %s was loaded into %s with another WHERE or COLUMNS", err));
    TRY(mind_overwritten(job, arena, values, err));
    TRY(store_run(job->gateway->store,
                  "UPDATE job_file SET state = 'already loaded' WHERE job = ?3 AND path IN (SELECT "
                  "listed.path " LISTED_AND_LOADED("'pending'") ")",
                  values, err));
    return refuse_if_found(
        job, arena, values,
        WITH_FOLDERS("'pending'") "SELECT path FROM loaded_file WHERE EXISTS (SELECT 1 FROM "
                                  "folder) AND " VANISHED " LIMIT 1",
        "The file %s, which was loaded into %s, is gone and new files have come. They may hold the "
        "same rows, as after a rewrite or a compaction",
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
        "FROM job_file WHERE job = ?3 AND path = substr(loaded.path, 1, length(loaded.path) - "
        "length(?6)) AND path || ?6 = loaded.path AND version = loaded.version AND state != "
        "'passed over'))) LIMIT 1",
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
                     "DELETE FROM job_file WHERE job = ?3 AND path || ?6 NOT IN (SELECT path FROM "
                     "loaded_file WHERE target = ?1 AND origin = ?2)",
                     values, err);
}

enum status history_publishing(struct job *job, bool publishing, struct error *err)
{
    struct arena *arena = arena_new();
    enum status st =
        store_run(job->gateway->store,
                  "INSERT INTO loaded_table VALUES (?1, '', 0, ?2, 0) ON CONFLICT DO UPDATE SET "
                  "publishing_job = ?2",
                  STRINGS(target_key(arena, job), publishing ? job->id : NULL), err);
    arena_free(arena);
    return st;
}

/* Which file filled which partition is not known, only which batch did. Files, or key=value
 * folders, that are loaded anew account for their share of the batch's partitions. If more than
 * that was replaced, rows of the batch's other files went with it. ?3 is the replaced partitions.
 */
static enum status mark_overwritten(struct job *job, struct arena *arena, struct error *err)
{
    static const char *const steps[] = {
        "WITH hit AS MATERIALIZED (SELECT id, json_array_length(partitions) AS total, (SELECT "
        "count() FROM "
        "json_each(partitions) WHERE value IN (SELECT value FROM json_each(?3))) AS lost FROM "
        "loaded_batch WHERE target = ?1 AND lost), "
        "unit AS (SELECT DISTINCT batch, coalesce(partition, path) AS name FROM loaded_file WHERE "
        "target = ?1), "
        "verdict AS MATERIALIZED (SELECT id, iif(lost < total AND total * sum(name IN (SELECT "
        "coalesce(partition, path) FROM job_file WHERE job = ?2 AND state = 'publishing')) >= lost "
        "* "
        "count(), " PERHAPS ", " LIKELY ") AS doubt FROM unit JOIN hit ON id = batch GROUP BY id) "
        "UPDATE loaded_file SET overwritten = max(overwritten, doubt) FROM verdict WHERE target = "
        "?1 "
        "AND batch = id",
        "UPDATE loaded_batch SET partitions = (SELECT json_group_array(value) FROM "
        "json_each(partitions) WHERE value NOT IN (SELECT value FROM json_each(?3))) WHERE target "
        "= ?1"};
    const struct file_source_ops *files = job->source.connector->files;
    if (files && files->has_partitions) /* It has made sure that no other file's rows go. */
        return ST_OK;
    struct strings values =
        STRINGS(target_key(arena, job), job->id, staging_partitions(arena, job));
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        TRY(store_run(job->gateway->store, steps[i], values, err));
    return ST_OK;
}

static enum status record_files(struct job *job, struct arena *arena, struct strings values,
                                struct error *err)
{
    struct store *store = job->gateway->store;
    const char *pending;
    TRY(store_value(store, arena,
                    "SELECT 1 FROM job_file WHERE job = ?3 AND state = 'pending' LIMIT 1", values,
                    &pending, err));
    /* A mode answers for the files that are gone or emptied. Finding them reads the whole history,
     * so it waits for the last batch. */
    if (options_find(job->source.options, "mode") && !pending)
        TRY(store_run(
            store,
            WITH_FOLDERS("'publishing', 'loaded'") "DELETE FROM loaded_file WHERE (" VANISHED
                                                   ") OR (target = ?1 AND origin = ?2 AND path IN "
                                                   "(SELECT path || ?6 FROM " JOB_FILES_BY_STATE
                                                   " WHERE job = ?3 AND state = 'no bytes'))",
            values, err));
    TRY(store_run(store, "INSERT INTO loaded_batch (target, partitions) VALUES (?1, ?2)",
                  STRINGS(values.items[0], staging_partitions(arena, job)), err));
    return store_run(
        store,
        "REPLACE INTO loaded_file SELECT ?1, ?2, path || ?6, version, ?4, ?5, partition, "
        "(SELECT max(id) FROM loaded_batch), 0 "
        "FROM " JOB_FILES_BY_STATE " WHERE job = ?3 AND state = 'publishing'",
        values, err);
}

static enum status record_in(struct job *job, struct arena *arena, const struct table *target,
                             const char *origin, int64_t rows, struct error *err)
{
    struct store *store = job->gateway->store;
    enum publish_mode mode = publish_mode_of(job->source.options);
    bool is_sample = options_find(job->source.options, "max_rows") != NULL;
    const char *identity = target->exists ? target->identity : "";
    struct strings values = bindings(arena, job, origin);
    if (mode == PUBLISH_REPLACE) {
        TRY(labels_follow(job, staging_target_identity(job), identity, err));
        TRY(store_run(store, "DELETE FROM loaded_table WHERE target = ?1", values, err));
    }
    if (mode == PUBLISH_REPLACE_PARTITIONS)
        TRY(mark_overwritten(job, arena, err));
    TRY(store_run(
        store,
        "INSERT INTO loaded_table VALUES (?1, ?2, ?3, NULL, ?3 * ?4) ON CONFLICT DO UPDATE SET "
        "identity = ?2, rows = rows + ?3, publishing_job = NULL, "
        "sampled_rows = (sampled_rows + ?3) * ?4",
        STRINGS(values.items[0], identity, string_of_integer(arena, rows), is_sample ? "1" : "0"),
        err));
    if (is_sample)
        return ST_OK;
    if (origin)
        return record_files(job, arena, values, err);
    /* The version is the job, which may publish it in parts. */
    return store_run(store,
                     "REPLACE INTO loaded_file VALUES (?1, ?2, ?4, ?3, ?4, ?5, NULL, NULL, 0)",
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
