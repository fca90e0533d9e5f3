#include "jobs/export/export.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/catalog.h"
#include "connectors/clickhouse/replicas.h"
#include "parser/options.h"

/* In the checkpoint. */
#define BEGUN_KEY "begun"     /* Queries and files of the job may exist. */
#define MARKED_KEY "marked"   /* The destination had _SUCCESS. */
#define WRITTEN_KEY "written" /* All data files are whole, and old ones may be gone. */
#define SERVER_KEY "server"   /* The replica that has the job's queries and its copy of the rows. */

static bool has(const struct job *job, const char *key)
{
    return json_object_get(job->checkpoint, key) != NULL;
}

static enum status record(struct job *job, const char *key, struct error *err)
{
    json_object_set_new(job->checkpoint, key, json_true());
    return job_save(job, err);
}

/* Opens the export and ends the queries of earlier attempts. With replicas, it goes back to the one
 * that ran them, and moves to another only if that one cannot be reached. */
static enum status open_on_one_replica(struct job *job, struct exporter *exporter,
                                       struct error *err)
{
    struct clickhouse *ch = job->clickhouse;
    const char *earlier = json_text_at(job->checkpoint, SERVER_KEY);
    TRY(export_open(job, exporter, err));
    TRY(catalog_table(ch, job->arena, job->statement.target, &exporter->table, err));
    if (earlier || table_has_replicas(&exporter->table))
        TRY(replicas_pin(ch, err));
    if (earlier && !string_equal(earlier, ch->server)) {
        struct clickhouse *back = clickhouse_clone(job->arena, ch);
        snprintf(back->server, sizeof back->server, "%s", earlier);
        if (clickhouse_execute(back, "SELECT 1", err) == ST_OK)
            job->clickhouse = exporter->session.clickhouse = ch = back;
        else
            export_forget_staged(exporter);
    }
    if (*ch->server)
        json_object_set_new(job->checkpoint, SERVER_KEY, json_string(ch->server));
    return has(job, BEGUN_KEY) ? export_stop_queries(exporter, false, err) : ST_OK;
}

static enum status check_destination(const struct exporter *exporter,
                                     const struct contents *contents, struct error *err)
{
    const struct job *job = exporter->job;
    const char *mode = options_text(job->source.options, "mode", NULL);
    if (!mode && contents->others.count)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "The destination is not empty: it holds %s. Choose mode = 'append' to add "
                         "files, 'replace' to delete the others, or 'replace_partitions' to delete "
                         "those in the folders that get rows",
                         contents->others.items[0]);
    if (string_equal(mode, "replace_partitions") && !job->statement.clauses.partition_by)
        return error_set(err, CH_BAD_ARGUMENTS, "mode = 'replace_partitions' needs PARTITION BY");
    EACH (path, contents->others)
        if (!string_equal(mode, "append") && has_glob(*path))
            return error_set(err, CH_NOT_IMPLEMENTED,
                             "ClickHouse cannot delete %s, since it takes *, ? and { in a name for "
                             "a glob. Delete it yourself first",
                             *path);
    return ST_OK;
}

static struct strings success_path(const struct exporter *exporter)
{
    struct strings paths = {0};
    PUSH(exporter->arena, paths,
         arena_printf(exporter->arena, "%s" SUCCESS_FILE, exporter->folder));
    return paths;
}

/* Files in folders of other keys would stay, with the rows that the new ones hold too. */
static enum status check_same_keys(const struct exporter *exporter, struct strings others,
                                   struct error *err)
{
    struct arena *arena = arena_child(exporter->arena);
    EACH (path, others) {
        arena_reset(arena);
        struct strings parts = string_split(arena, *path + strlen(exporter->folder), '/');
        bool is_alike = parts.count > exporter->keys.count;
        for (size_t i = 0; is_alike && i < exporter->keys.count; i++)
            is_alike = string_starts_with(url_decode(arena, span_of(parts.items[i]), false),
                                          arena_printf(arena, "%s=", exporter->keys.items[i].name));
        if (!is_alike)
            return error_set(
                err, CH_BAD_ARGUMENTS,
                "The destination is partitioned otherwise: it holds %s. Choose mode = 'replace'",
                *path);
    }
    return ST_OK;
}

static enum status write_data(struct exporter *exporter, const struct contents *before,
                              struct error *err)
{
    struct job *job = exporter->job;
    bool in_step;
    TRY(export_plan(exporter, err));
    TRY(replicas_catch_up(job->clickhouse, &exporter->table, &in_step, err));
    if (options_is(job->source.options, "mode", "replace_partitions"))
        TRY(check_same_keys(exporter, before->others, err));
    TRY(export_check_writes(exporter, err));
    job_note(job, "ddl", "%s", export_table_ddl(exporter));
    if (before->has_success)
        json_object_set_new(job->checkpoint, MARKED_KEY, json_true());
    TRY(record(job, BEGUN_KEY, err));
    if (before->has_success)
        TRY(export_remove(exporter, success_path(exporter), err));
    if (!export_is_staged(exporter)) /* The table may have changed, so none of them can stay. */
        TRY(export_remove(exporter, before->own, err));
    job_phase(job, "writing");
    TRY(export_write(exporter, NULL, err));
    if (job->counts.rows || options_flag(job->source.options, "allow_empty", false))
        return ST_OK;
    return error_set(err, CH_BAD_ARGUMENTS,
                     "There are no rows to export. If that is fine, choose allow_empty = true");
}

static struct strings in_same_folders(struct arena *arena, struct strings paths,
                                      struct strings ours)
{
    json_t *folders = json_owned(arena, json_object());
    struct strings found = {0};
    EACH (path, ours)
        json_object_setn_new_nocheck(folders, *path, (size_t)(basename(*path) - *path),
                                     json_true());
    EACH (path, paths) {
        const char *slash = *path;
        while ((slash = strchr(slash + 1, '/')) &&
               !json_object_getn(folders, *path, (size_t)(slash + 1 - *path)))
            continue;
        if (slash)
            PUSH(arena, found, *path);
    }
    return found;
}

static enum status run(struct job *job, struct error *err)
{
    struct exporter exporter;
    struct contents before, after;
    struct options options = job->source.options;
    TRY(open_on_one_replica(job, &exporter, err));
    TRY(export_list(&exporter, &before, err));
    TRY(check_destination(&exporter, &before, err));
    if (!has(job, WRITTEN_KEY))
        TRY(write_data(&exporter, &before, err));
    TRY(export_list(&exporter, &after, err));
    TRY(check_destination(&exporter, &after, err)); /* Somebody else may have written meanwhile. */
    job->counts.files = (int64_t)after.own.count;
    job->counts.bytes = after.own_bytes;
    TRY(record(job, WRITTEN_KEY, err));

    job_phase(job, "finishing");
    if (options_is(options, "mode", "replace"))
        TRY(export_remove(&exporter, before.others, err));
    if (options_is(options, "mode", "replace_partitions"))
        TRY(export_remove(&exporter, in_same_folders(job->arena, before.others, after.own), err));
    TRY(export_stop_queries(&exporter, true, err));
    return export_mark_success(&exporter, err);
}

static enum status clean(struct job *job, bool cancelled, struct error *err)
{
    (void)cancelled;
    struct exporter exporter;
    struct contents contents;
    if (!has(job, BEGUN_KEY))
        return ST_OK;
    TRY(open_on_one_replica(job, &exporter, err));
    TRY(export_stop_queries(&exporter, true, err));
    if (has(job, WRITTEN_KEY)) {
        job_note(job, "torn",
                 "the new files are whole and stay, since old ones may be gone already");
        return ST_OK;
    }
    TRY(export_list(&exporter, &contents, err));
    TRY(export_remove(&exporter, contents.own, err));
    job->counts = (struct job_counts){0};
    return has(job, MARKED_KEY) ? export_mark_success(&exporter, err) : ST_OK;
}

static enum status explain(struct job *job, struct strings *statements, struct error *err)
{
    struct exporter exporter;
    struct contents contents;
    TRY(open_on_one_replica(job, &exporter, err));
    TRY(export_list(&exporter, &contents, err));
    TRY(check_destination(&exporter, &contents, err));
    TRY(export_plan(&exporter, err));
    TRY(export_write(&exporter, statements, err));
    PUSH(job->arena, *statements,
         arena_printf(job->arena, "-- In %s: %s", exporter.dialect->name,
                      export_table_ddl(&exporter)));
    return ST_OK;
}

const struct runner export_runner = {.explain = explain, .run = run, .clean = clean};
