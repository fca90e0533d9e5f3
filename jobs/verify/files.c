/* VERIFY TABLE for a table that came from a file source. It loads the same files again
 * into staging, as for mode = 'replace', and compares the two tables by a checksum of each row.
 * REPAIR then publishes the staging. Rows have no key here, so a changed one is missing and extra.
 */
#include "jobs/verify/verify.h"

#include "base/error.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/load/load.h"
#include "jobs/load/runner.h"
#include "jobs/sources.h"
#include "parser/options.h"
#include "parser/quote.h"

struct verifying {
    struct load load; /* First, so that judge finds the rest. */
    struct verdict_counts found;
};

static bool accepts(const struct statement *statement, const struct connector *connector)
{
    (void)connector;
    return statement->kind == STATEMENT_VERIFY;
}

/* Gives the job the statement and source of the newest job that filled its table. */
static enum status take_fillers_place(struct job *job, struct error *err)
{
    struct table_name target = job->statement.target;
    const char *id;
    struct job filler;
    TRY(store_value(
        job->gateway->store, job->arena,
        "SELECT id FROM job WHERE target_database = ?1 AND target_table = ?2 AND owner = ?3 AND "
        "(kind = 'sync' OR (kind = 'import' AND state = 'done')) ORDER BY number DESC LIMIT 1",
        STRINGS(target.database, target.table, job->owner), &id, err));
    if (!id)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "No job of yours has filled %s, so there is no source to compare it with",
                         plain_table(job->arena, target));
    TRY(job_open(job->gateway, job->arena, id, &filler, err));
    const struct file_source_ops *files = filler.source.connector->files;
    if (!files || files->is_upload || options_find(filler.source.options, "max_rows") ||
        (files->is_table && filler.statement.kind == STATEMENT_SYNC))
        return error_set(
            err, CH_BAD_ARGUMENTS,
            "Job %s was an upload, a sample or a sync by cursor, so its rows cannot be read again",
            id);
    filler.statement.kind = STATEMENT_IMPORT;
    filler.statement.repair = job->statement.repair;
    filler.source.options = options_with(job->arena, filler.source.options, "mode", "replace");
    job->statement = filler.statement;
    job->source = filler.source;
    job->clickhouse->settings = filler.clickhouse->settings;
    return ST_OK;
}

/* Of the columns that every file fills: a DEFAULT such as now() would never match. */
static const char *checksum_sql(const struct load *load)
{
    struct arena *arena = load->arena;
    struct text values = text_new(arena);
    EACH (column, load->columns) {
        bool is_fed = !column->computed;
        EACH (group, load->groups)
            is_fed &= strings_contain((*group)->projection.targets, column->name);
        /* A hash of NULL is NULL, and not every type can be hashed. */
        bool is_simple = !type_is_container(column->type) && column->type->kind != TYPE_OTHER;
        const char *template =
            !is_simple ? "toString(tuple($x))"
            : column->type->nullable
                ? "isNull($x), ifNull($x, defaultValueOfArgumentType(assumeNotNull($x)))"
                : "$x";
        if (is_fed)
            text_item(&values, ", ", "%s",
                      sql_fill(arena, template, sql_name(arena, column->name)));
    }
    return arena_printf(arena, "cityHash64(%s)", values.data);
}

static const char *checksums_sql(struct load *load, struct table_name table, int sign)
{
    bool merges_rows =
        table_is_merge_tree(&load->target) &&
        !string_in(load->target.engine, "MergeTree ReplicatedMergeTree SharedMergeTree");
    return arena_printf(load->arena, "SELECT %s AS checksum, %d AS sign FROM %s%s",
                        checksum_sql(load), sign, sql_table(load->arena, table),
                        merges_rows ? " FINAL" : "");
}

static enum status judge(struct load *load, struct table_name staged, bool *publish,
                         struct error *err)
{
    struct verdict_counts *found = &((struct verifying *)load)->found;
    struct arena *arena = load->arena;
    struct clickhouse *ch = load->job->clickhouse;
    const char *both = arena_printf(arena, "(%s UNION ALL %s)", checksums_sql(load, staged, 1),
                                    checksums_sql(load, load->target.name, -1));
    struct rows rows;
    job_phase(load->job, "comparing");
    TRY(clickhouse_select(
        ch, arena,
        arena_printf(arena,
                     "SELECT countIf(sign = 1), sum(sign) = 0 AND sumIf(checksum, sign = 1) = "
                     "sumIf(checksum, sign = -1) FROM %s",
                     both),
        &rows, err));
    found->checked = integer_of(rows.items[0].items[0]);
    if (!integer_of(rows.items[0].items[1])) {
        TRY(clickhouse_select(ch, arena,
                              arena_printf(arena,
                                           "SELECT sum(greatest(n, 0)), sum(greatest(-n, 0)) FROM "
                                           "(SELECT sum(sign) AS n FROM %s GROUP BY checksum)",
                                           both),
                              &rows, err));
        found->missing = integer_of(rows.items[0].items[0]);
        found->extra = integer_of(rows.items[0].items[1]);
    }
    *publish = load->job->statement.repair && found->missing + found->extra > 0;
    found->repaired = *publish ? found->missing + found->extra : 0;
    return ST_OK;
}

typedef enum status filler_fn(struct job *job, void *context, struct error *err);

/* On a copy of the job, which shares its checkpoint and keeps what the load notes to itself. */
static enum status as_filler(struct job *job, filler_fn *work, void *context, struct error *err)
{
    struct job copy = *job;
    copy.arena = arena_new();
    copy.clickhouse = clickhouse_clone(copy.arena, job->clickhouse);
    copy.notes = json_owned(copy.arena, json_copy(job->notes));
    copy.counts = (struct job_counts){0};
    enum status st = take_fillers_place(&copy, err);
    if (st == ST_OK)
        st = work(&copy, context, err);
    if (st != ST_OK)
        source_mask_error(copy.arena, &copy.source, err);
    if (job->active)
        job_release_target(job);
    job->failures = copy.failures;
    arena_free(copy.arena);
    return st;
}

static enum status load_and_judge(struct job *job, void *context, struct error *err)
{
    struct verifying *verifying = context;
    load_open(job, job->arena, &verifying->load);
    verifying->load.judge = judge;
    TRY(job_hold_target(job, err));
    TRY(load_recover(&verifying->load, err));
    json_object_del(job->checkpoint, "complete");
    TRY(store_run(job->gateway->store, "DELETE FROM job_file WHERE job = ?1", STRINGS(job->id),
                  err));
    TRY(load_once(&verifying->load, err));
    json_object_del(job->checkpoint, "source");
    if (!verifying->load.groups.count && !verifying->load.session.declared.count)
        return error_set(
            err, CH_BAD_ARGUMENTS,
            "%s is missing, or was emptied or re-created since it was loaded. Import it again",
            plain_table(job->arena, job->statement.target));
    return store_run(job->gateway->store, "DELETE FROM job_file WHERE job = ?1", STRINGS(job->id),
                     err);
}

static enum status compare(struct job *job, struct error *err)
{
    struct verifying verifying = {0};
    TRY(as_filler(job, load_and_judge, &verifying, err));
    verify_record(job, verifying.found);
    return ST_OK;
}

static enum status run(struct job *job, struct error *err)
{
    return verify_run(job, compare, err);
}

static enum status check_grant(struct job *job, void *context, struct error *err)
{
    (void)context;
    return require_source_grant(job->clickhouse, job->arena, job->owner,
                                job->source.stored_name ? NULL : job->source.connector->grant,
                                false, err);
}

static enum status prepare(struct job *job, struct error *err)
{
    return as_filler(job, check_grant, NULL, err);
}

static enum status clean_load(struct job *job, void *cancelled, struct error *err)
{
    return file_load_clean(job, *(bool *)cancelled, err);
}

static enum status clean(struct job *job, bool cancelled, struct error *err)
{
    return as_filler(job, clean_load, &cancelled, err);
}

const struct runner verify_runner = {.accepts = accepts,
                                     .prepare = prepare,
                                     .run = run,
                                     .clean = clean,
                                     .show_result = verify_show_result};
