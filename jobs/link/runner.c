#include "jobs/link/link.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/catalog.h"
#include "connectors/files.h"
#include "jobs/target/create.h"
#include "parser/options.h"
#include "parser/print.h"
#include "parser/quote.h"

#define ENGINE_SUFFIX "_source"
#define SCHEMAS_SUFFIX "_schemas"
#define COMMENT_START "Linked by chgate to "

/* The pinned settings that conversions depend on. Readers of the view do not come through a job. */
static const char view_settings[] =
    "compile_expressions cast_keep_nullable precise_float_parsing date_time_output_format "
    "short_circuit_function_evaluation date_time_overflow_behavior transform_null_in "
    "enable_named_columns_in_function_tuple use_hive_partitioning use_cache_for_count_from_files "
    "input_format_allow_errors_num input_format_allow_errors_ratio enable_analyzer";

static bool is_mongo(const struct connector *connector)
{
    return string_equal(connector->kind, "mongo");
}

static bool accepts(const struct statement *statement, const struct connector *connector)
{
    return statement->kind == STATEMENT_LINK &&
           (is_mongo(connector) || (connector->files && connector->files->function_for));
}

const char *link_misfit_message(const struct job *job, const char *column, const struct type *type)
{
    return arena_printf(
        job->arena,
        "chgate: column %s of %s has a value that is no %s. LINK TABLE again to "
        "infer the types anew%s",
        column, plain_table(job->arena, job->statement.target), type_print(job->arena, type),
        is_mongo(job->source.connector) ? ", or use SYNC TABLE" : ", or give schema");
}

/* Linking the same location again infers its columns anew. Nothing else is replaced. */
static enum status check_view_name(struct job *job, const char *comment, struct error *err)
{
    struct table view;
    TRY(catalog_table(job->clickhouse, job->arena, job->statement.target, &view, err));
    if (!view.exists || (string_equal(view.engine, "View") && string_equal(view.comment, comment)))
        return ST_OK;
    return error_set(err, CH_TABLE_ALREADY_EXISTS,
                     "The table %s exists, and is no link to this location",
                     plain_table(job->arena, view.name));
}

/* structure is NULL where the format has its own. */
static enum status add_engine_table(struct job *job, struct table_name name, const char *structure,
                                    const char *engine, const char *comment,
                                    struct strings *statements, struct error *err)
{
    struct arena *arena = job->arena;
    struct table old;
    TRY(catalog_table(job->clickhouse, arena, name, &old, err));
    if (old.exists && !(string_in(old.engine, "S3 HDFS URL MongoDB") &&
                        string_starts_with(old.comment, COMMENT_START)))
        return error_set(err, CH_TABLE_ALREADY_EXISTS,
                         "The table %s exists, and the link needs that name for an engine table",
                         plain_table(arena, name));
    PUSH(arena, *statements,
         arena_printf(arena, "CREATE OR REPLACE TABLE %s%s%s ENGINE = %s COMMENT %s",
                      sql_table(arena, name), on_cluster_sql(arena, job->statement.clauses.cluster),
                      structure ? arena_printf(arena, " (%s)", structure) : "", engine,
                      sql_string(arena, comment)));
    return ST_OK;
}

static enum status explain(struct job *job, struct strings *statements, struct error *err)
{
    struct arena *arena = job->arena;
    struct table_name target = job->statement.target;
    struct link link = {
        .engine_table = {target.database, arena_printf(arena, "%s" ENGINE_SUFFIX, target.table)},
        .schemas_table = {target.database, arena_printf(arena, "%s" SCHEMAS_SUFFIX, target.table)}};
    const char *comment =
        arena_printf(arena, COMMENT_START "%s", url_mask(arena, job->source.location, NULL));
    TRY(check_view_name(job, comment, err));
    TRY((is_mongo(job->source.connector) ? link_plan_mongo : link_plan_files)(job, &link, err));
    EACH (setting, job->clickhouse->settings)
        if (string_in(setting->name, view_settings))
            link.settings = options_with(arena, link.settings, setting->name, setting->text);

    TRY(add_engine_table(job, link.engine_table, link.structure, link.engine, comment, statements,
                         err));
    if (link.schemas_engine)
        TRY(add_engine_table(job, link.schemas_table, NULL, link.schemas_engine, comment,
                             statements, err));
    PUSH(arena, *statements,
         arena_printf(arena, "CREATE OR REPLACE VIEW %s%s AS (%s SETTINGS %s) COMMENT %s",
                      sql_table(arena, target),
                      on_cluster_sql(arena, job->statement.clauses.cluster), link.select,
                      print_options(arena, link.settings, PRINT_WHOLE),
                      sql_string(arena, comment)));
    return ST_OK;
}

static enum status run(struct job *job, struct error *err)
{
    struct strings statements = {0};
    TRY(job_hold_target(job, err));
    job_phase(job, "reading schemas");
    TRY(explain(job, &statements, err));
    return create_run(job, statements, err);
}

const struct runner link_runner = {.accepts = accepts, .explain = explain, .run = run};
