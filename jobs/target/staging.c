/* Plans and creates the staging tables. */
#include "jobs/target/staging.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "connectors/files.h"
#include "jobs/store/vault.h"
#include "jobs/target/shards.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/tables/clone.h"

#define MAX_STEPS 2000

struct planned {
    struct step step;
    const char *create_sql;
    const struct table *target; /* NULL if the step's target is not looked at. */
    bool is_partitioned;
};

struct planner {
    struct job *job;
    struct arena *arena;
    enum publish_mode mode;
    const char *batch;
    struct {
        struct planned *items;
        size_t count;
    } steps;
    size_t names_used;
    struct strings urls;
};

/* Where a table is staged. */
struct site {
    const char *node;
    struct clickhouse *ch;
    bool counts;
    bool is_copy; /* Another replica stages the same rows. */
};

enum publish_mode publish_mode_of(struct options options)
{
    if (options_is(options, "mode", "replace"))
        return PUBLISH_REPLACE;
    return options_is(options, "mode", "replace_partitions") ? PUBLISH_REPLACE_PARTITIONS
                                                             : PUBLISH_APPEND;
}

const char *staging_prefix(const struct job *job)
{
    return arena_printf(job->arena, "_chgate_%s_", job->id);
}

static struct planner planner_new(struct job *job, struct arena *arena, enum publish_mode mode)
{
    return (struct planner){
        .job = job, .arena = arena, .mode = mode, .batch = random_hex(arena, 8)};
}

static const char *next_name(struct planner *planner)
{
    return arena_printf(planner->arena, "_chgate_%s_%.8s_stage%zu", planner->job->id,
                        planner->batch, planner->names_used++);
}

static enum status plan_table(struct planner *planner, struct site site, const struct table *table,
                              const char *name, struct error *err);

static const struct table *keep(struct planner *planner, const struct table *table)
{
    struct table *kept = ARENA_NEW(planner->arena, struct table);
    *kept = *table;
    return kept;
}

static enum status open_table(struct planner *planner, struct site site, struct table_name name,
                              struct table *table, struct error *err)
{
    TRY(catalog_table(site.ch, planner->arena, name, table, err));
    if (table->exists)
        return ST_OK;
    return error_set(
        err, CH_ACCESS_DENIED,
        "%s gets rows from this load, but it is missing%s%s or you have no grant on it",
        plain_table(planner->arena, name), site.node ? " on " : "", site.node ? site.node : "");
}

/* A view's inner table is named after the view's UUID, which the embedded server's default database
 * hides. There it is found by its data path. */
static enum status find_inner_table(struct planner *planner, struct site site,
                                    const struct table *view, struct table_name *name,
                                    struct error *err)
{
    struct arena *arena = planner->arena;
    const char *found, *identity = sql_string(arena, view->identity);
    TRY(clickhouse_value(
        site.ch, arena,
        arena_printf(
            arena,
            "SELECT name FROM system.tables WHERE database = %s AND startsWith(name, '.inner') AND "
            "(name = concat('.inner.', %s) OR (notEmpty(%s) AND position(data_paths[1], %s) > 0))",
            sql_string(arena, view->name.database), sql_string(arena, view->name.table), identity,
            identity),
        &found, err));
    *name = (struct table_name){
        view->name.database, found ? found : arena_printf(arena, ".inner_id.%s", view->identity)};
    return ST_OK;
}

static enum status plan_view(struct planner *planner, struct site site, struct table_name view_name,
                             struct table_name source, struct table_name staged_source,
                             struct error *err)
{
    struct arena *arena = planner->arena;
    struct table view, destination;
    struct table_name name;
    if (planner->mode != PUBLISH_APPEND)
        return error_set(
            err, CH_BAD_ARGUMENTS,
            "Replacing rows of %s would leave its materialized view %s with the old ones. "
            "Empty both and import again, or drop the view",
            plain_table(arena, source), plain_table(arena, view_name));
    TRY(open_table(planner, site, view_name, &view, err));
    if (!view_destination(arena, &view, &name))
        TRY(find_inner_table(planner, site, &view, &name, err));
    TRY(open_table(planner, site, name, &destination, err));
    const char *select = view_select_from(arena, &view, source, staged_source);
    if (!select)
        return error_set(err, CH_NOT_IMPLEMENTED, "Cannot tell how the view %s reads %s",
                         plain_table(arena, view_name), plain_table(arena, source));

    struct table_name staged = {name.database, next_name(planner)};
    site.counts = false;
    TRY(plan_table(planner, site, &destination, staged.table, err));
    struct planned clone = {
        .step = {site.node, {view_name.database, next_name(planner)}, view_name},
        .target = keep(planner, &view)};
    clone.create_sql =
        arena_printf(arena, "CREATE MATERIALIZED VIEW IF NOT EXISTS %s TO %s AS %s",
                     sql_table(arena, clone.step.stage), sql_table(arena, staged), select);
    PUSH(arena, planner->steps, clone);
    EACH (next, view.views) /* Views may read from a view. */
        TRY(plan_view(planner, site, *next, view_name, clone.step.stage, err));
    return ST_OK;
}

/* Stages on each shard, behind a Distributed table that shards as the real one does. */
static enum status plan_shards(struct planner *planner, struct site site, const struct table *table,
                               const char **engine, struct error *err)
{
    struct arena *arena = planner->arena;
    struct shards shards;
    TRY(shards_of(site.ch, arena, table, &shards, err));
    const char *name = next_name(planner);
    size_t first_name = planner->names_used, last_name = first_name;
    EACH (url, shards.urls)
        PUSH(arena, planner->urls, *url);
    EACH (shard, shards) {
        if (shard->is_shared && planner->mode != PUBLISH_APPEND)
            return error_set(err, CH_NOT_IMPLEMENTED,
                             "Rows cannot be replaced through %s: its cluster has "
                             "internal_replication, but %s does not replicate",
                             plain_table(arena, table->name),
                             plain_table(arena, shard->table.name));
        planner->names_used = first_name; /* Where DDL replicates, the shards share their names. */
        TRY(plan_table(planner,
                       (struct site){shard->ch->url, shard->ch, site.counts && !shard->is_copy,
                                     shard->is_copy},
                       &shard->table, name, err));
        last_name = planner->names_used > last_name ? planner->names_used : last_name;
    }
    planner->names_used = last_name;
    struct strings arguments = engine_arguments(arena, table);
    arguments.items[2] = sql_string(arena, name);
    *engine = engine_with_arguments(arena, table, arguments);
    return ST_OK;
}

/* A table without a partition key is one partition, so replacing it would also drop the rows
 * outside WHERE. A source with has_partitions checks this itself. */
static enum status refuse_replacing_all(struct planner *planner, struct site site,
                                        const struct table *table, struct error *err)
{
    const struct job *job = planner->job;
    const struct file_source_ops *files = job->source.connector->files;
    bool has_rows = false;
    if (planner->mode == PUBLISH_REPLACE_PARTITIONS && job->statement.clauses.where &&
        job->statement.kind == STATEMENT_IMPORT && !(files && files->has_partitions) &&
        (!*table->partition_key || string_equal(table->partition_key, "tuple()")))
        TRY(catalog_has_rows(site.ch, planner->arena, table->name, &has_rows, err));
    if (!has_rows)
        return ST_OK;
    return error_set(
        err, CH_BAD_ARGUMENTS,
        "%s has no partition key, so mode = 'replace_partitions' would also remove the "
        "rows that the WHERE does not select. Delete the rows to be replaced and use "
        "mode = 'append', or truncate the table first",
        plain_table(planner->arena, table->name));
}

/* A Null table stores no rows, and an insert's written_rows includes its views' rows. So one more
 * view counts them. */
static void plan_count(struct planner *planner, struct step staged)
{
    struct arena *arena = planner->arena;
    struct planned counter = {.step = staged}, view = {.step = staged};
    counter.step.stage.table = next_name(planner);
    counter.step.method = METHOD_COUNT;
    counter.create_sql = arena_printf(
        arena, "CREATE TABLE IF NOT EXISTS %s (one UInt8) ENGINE = MergeTree ORDER BY tuple()",
        sql_table(arena, counter.step.stage));
    view.step.stage.table = next_name(planner);
    view.create_sql = arena_printf(
        arena, "CREATE MATERIALIZED VIEW IF NOT EXISTS %s TO %s AS SELECT 1 AS one FROM %s",
        sql_table(arena, view.step.stage), sql_table(arena, counter.step.stage),
        sql_table(arena, staged.stage));
    PUSH(arena, planner->steps, counter);
    PUSH(arena, planner->steps, view);
}

static enum status choose_method(struct planner *planner, struct site site,
                                 const struct table *table, struct planned *planned,
                                 const char **clause, struct error *err)
{
    const char *shown = plain_table(planner->arena, table->name);
    struct engine engine = engine_of(table->engine);
    if (engine.kind == ENGINE_VIEW || engine.kind == ENGINE_DERIVED)
        return error_set(err, CH_BAD_ARGUMENTS, "%s is a %s. Load the table that it reads from",
                         shown, table->engine);
    if (engine.kind == ENGINE_DISTRIBUTED)
        return plan_shards(planner, site, table, clause, err);
    if (engine.kind == ENGINE_NULL || (site.is_copy && engine.replication))
        return ST_OK;
    if (planner->mode == PUBLISH_REPLACE && engine.holds_rows &&
        engine.replication != REPLICATION_KEEPER) {
        planned->step.method = METHOD_EXCHANGE;
    } else if (engine.kind == ENGINE_MERGE_TREE) {
        planned->step.method = METHOD_PARTITIONS;
        return refuse_replacing_all(planner, site, table, err);
    } else if (planner->mode == PUBLISH_REPLACE) {
        return error_set(err, CH_NOT_IMPLEMENTED,
                         "The contents of %s, a %s table, cannot be swapped in one step. Truncate "
                         "it first",
                         shown, table->engine);
    } else if (planner->mode == PUBLISH_APPEND) {
        planned->step.method = METHOD_COPY;
        *clause = "ENGINE = MergeTree ORDER BY tuple()";
    } else {
        return error_set(err, CH_BAD_ARGUMENTS, "%s is a %s table, which has no partitions", shown,
                         table->engine);
    }
    return ST_OK;
}

static enum status plan_table(struct planner *planner, struct site site, const struct table *table,
                              const char *name, struct error *err)
{
    struct arena *arena = planner->arena;
    struct planned planned = {
        .step = {site.node, {table->name.database, name}, table->name, METHOD_NONE, site.counts},
        .target = keep(planner, table),
        .is_partitioned = table_is_merge_tree(table) && *table->partition_key};
    const char *clause = NULL;
    if (planner->steps.count + planner->names_used > MAX_STEPS)
        return error_set(err, CH_LIMIT_EXCEEDED,
                         "The load would feed more than %d tables and views", MAX_STEPS);
    TRY(choose_method(planner, site, table, &planned, &clause, err));
    planned.create_sql = table_clone_sql(arena, table, planned.step.stage, random_hex(arena, 12));
    if (clause)
        planned.create_sql = arena_printf(arena, "%s %s", planned.create_sql, clause);
    PUSH(arena, planner->steps, planned);
    if (site.counts && table->views.count && engine_of(table->engine).kind == ENGINE_NULL)
        plan_count(planner, planned.step);
    if (planned.step.method != METHOD_COPY) /* A copy is an insert, and fires the real views. */
        EACH (view, table->views)
            TRY(plan_view(planner, site, *view, table->name, planned.step.stage, err));
    return ST_OK;
}

static void write_script(const struct planner *planner, struct staging_script *script)
{
    struct arena *arena = planner->job->arena;
    EACH (planned, planner->steps) {
        const struct step *step = &planned->step;
        const char *where = step->node ? arena_printf(arena, "/* on %s */ ", step->node) : "";
        const char *publish =
            step_publish_sql(arena, step, planner->mode, "{each_partition:String}");
        PUSH(arena, script->before, arena_printf(arena, "%s%s", where, planned->create_sql));
        if (publish)
            PUSH(arena, script->after, arena_printf(arena, "%s%s", where, publish));
    }
    EACH (planned, planner->steps)
        if (planned->step.method != METHOD_RENAME)
            PUSH(arena, script->after,
                 arena_printf(arena, "DROP TABLE IF EXISTS %s",
                              sql_table(arena, planned->step.stage)));
}

static json_t *step_json(struct arena *arena, const struct planned *planned)
{
    const struct step *step = &planned->step;
    const struct table *target = planned->target;
    json_t *json =
        json_pack("{ss* ss ss ss si sb sb}", "node", step->node, "database", step->stage.database,
                  "stage", step->stage.table, "target", step->target.table, "method", step->method,
                  "counts", step->counts, "partitioned", planned->is_partitioned);
    if (target)
        json_object_update_new(
            json, json_pack("{ss ss sb sb}", "identity", target->identity, "fingerprint",
                            step_fingerprint(arena, step, target), "replicated",
                            engine_of(target->engine).replication != REPLICATION_NONE,
                            "replicated_ddl", target->database_replicates));
    return json;
}

static enum status create_staging(const struct planner *planner, struct staging_script *script,
                                  struct error *err)
{
    struct job *job = planner->job;
    if (script) {
        write_script(planner, script);
        return ST_OK;
    }
    TRY(staging_discard(job, err));
    json_t *steps = json_array();
    EACH (planned, planner->steps)
        json_array_append_new(steps, step_json(planner->arena, planned));
    json_t *json =
        json_pack("{ss si ss* so}", "batch", planner->batch, "mode", planner->mode, "server",
                  *job->clickhouse->server ? job->clickhouse->server : NULL, "steps", steps);
    json_object_set_new(job->checkpoint, PLAN_KEY, json);
    TRY(job_save(job, err));
    struct plan plan = plan_of(job, planner->arena, json);
    for (size_t i = 0; i < plan.steps.count; i++)
        TRY(clickhouse_run(
            plan.steps.items[i].ch,
            &(struct clickhouse_query){.sql = planner->steps.items[i].create_sql, .id = job->id},
            err));
    return ST_OK;
}

static enum status begin_in(struct planner *planner, const struct table *target,
                            struct staging_script *script, struct staging *staging,
                            struct error *err)
{
    struct job *job = planner->job;
    const char *name = next_name(planner);
    TRY(plan_table(planner, (struct site){NULL, job->clickhouse, true, false}, target, name, err));
    *staging = (struct staging){{target->name.database, arena_strdup(job->arena, name)},
                                planner->steps.count > 1};
    return create_staging(planner, script, err);
}

enum status staging_begin(struct job *job, const struct table *target, enum publish_mode mode,
                          struct staging_script *script, struct staging *staging, struct error *err)
{
    struct planner planner = planner_new(job, arena_new(), mode);
    enum status st = begin_in(&planner, target, script, staging, err);
    arena_free(planner.arena);
    return st;
}

enum status staging_begin_table(struct job *job, struct columns columns, const char *storage,
                                const char *comment, struct staging_script *script,
                                struct staging *staging, struct error *err)
{
    struct planner planner = planner_new(job, job->arena, PUBLISH_APPEND);
    struct table_name target = job->statement.target;
    *staging = (struct staging){{target.database, next_name(&planner)}, false};
    struct planned planned = {
        {NULL, staging->entry, target, METHOD_RENAME, true, NULL, NULL},
        table_create_sql(job->arena, staging->entry, NULL, columns, storage, comment),
        NULL,
        engine_of(storage).kind == ENGINE_MERGE_TREE && strstr(storage, " PARTITION BY ")};
    PUSH(job->arena, planner.steps, planned);
    return create_staging(&planner, script, err);
}

bool staging_can_rename(const struct job *job, const struct table *target, const char *storage)
{
    return !engine_of(storage).replication && !target->database_replicates &&
           !job->statement.clauses.cluster && !json_object_get(job->checkpoint, NAME_TAKEN_KEY);
}

enum status staging_reach(struct job *job, struct arena *arena, const struct table *target,
                          struct staging_reach *reach, struct error *err)
{
    struct planner planner = planner_new(job, arena, PUBLISH_APPEND);
    if (target->exists)
        TRY(plan_table(&planner, (struct site){NULL, job->clickhouse, true, false}, target, "",
                       err));
    *reach = (struct staging_reach){.urls = planner.urls};
    PUSH(arena, reach->tables, sql_table(arena, target->name));
    EACH (planned, planner.steps)
        PUSH(arena, reach->tables, sql_table(arena, planned->step.target));
    return ST_OK;
}

enum status staging_rows(struct job *job, int64_t *rows, struct error *err)
{
    struct arena *arena = arena_new();
    struct plan plan = plan_of(job, arena, json_object_get(job->checkpoint, PLAN_KEY));
    struct step_tables *tables;
    enum status st = plan_tables(&plan, &tables, err);
    *rows = 0;
    for (size_t i = 0; st == ST_OK && i < plan.steps.count; i++) {
        const struct step *step = &plan.steps.items[i];
        if (step->counts && step->method != METHOD_NONE) {
            st = catalog_count(step->ch, arena, &tables[i].stage, err);
            *rows += tables[i].stage.rows;
        }
    }
    arena_free(arena);
    return st;
}

bool staging_is_sealed(const struct job *job)
{
    return json_is_true(json_object_get(json_object_get(job->checkpoint, PLAN_KEY), "sealed"));
}

enum status staging_discard(struct job *job, struct error *err)
{
    struct arena *arena = arena_new();
    struct plan plan = plan_of(job, arena, json_object_get(job->checkpoint, PLAN_KEY));
    enum status st = plan_drop(&plan, err);
    if (st == ST_OK)
        json_object_del(job->checkpoint, PLAN_KEY);
    arena_free(arena);
    return st;
}
