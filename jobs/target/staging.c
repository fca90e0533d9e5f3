/* Plans and creates the staging tables. */
#include "jobs/target/staging_plan.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/catalog.h"
#include "connectors/files.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/tables/clone.h"

#define MAX_STEPS 2000

struct planned {
    struct step step;
    const char *create_sql;
    const char *identity;
    bool is_partitioned;
};

struct planner {
    struct job *job;
    struct arena *arena;
    enum publish_mode mode;
    struct {
        struct planned *items;
        size_t count;
    } steps;
    size_t names_used;
};

/* A table to stage, on one server. */
struct place {
    const char *node;
    struct clickhouse *ch;
    bool counts;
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

static const char *next_name(struct planner *planner)
{
    return arena_printf(planner->arena, "_chgate_%s_stage%zu", planner->job->id,
                        planner->names_used++);
}

static enum status plan_table(struct planner *planner, struct place place,
                              const struct table *table, const char *name, struct error *err);

static enum status open_table(struct planner *planner, struct place place, struct table_name name,
                              struct table *table, struct error *err)
{
    TRY(catalog_table(place.ch, planner->arena, name, table, err));
    if (table->exists)
        return ST_OK;
    return error_set(
        err, CH_ACCESS_DENIED,
        "%s gets rows from this load, but it is missing%s%s or you have no grant on it",
        plain_table(planner->arena, name), place.node ? " on " : "", place.node ? place.node : "");
}

/* It is named after the view's UUID, which the embedded server's default database hides. There the
 * two are known by their one data path. */
static enum status find_inner_table(struct planner *planner, struct place place,
                                    const struct table *view, struct table_name *name,
                                    struct error *err)
{
    struct arena *arena = planner->arena;
    const char *found, *identity = sql_string(arena, view->identity);
    TRY(clickhouse_value(
        place.ch, arena,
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

static enum status plan_view(struct planner *planner, struct place place,
                             struct table_name view_name, struct table_name source,
                             struct table_name staged_source, struct error *err)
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
    TRY(open_table(planner, place, view_name, &view, err));
    if (!view_destination(arena, &view, &name))
        TRY(find_inner_table(planner, place, &view, &name, err));
    TRY(open_table(planner, place, name, &destination, err));
    const char *select = view_select_from(arena, &view, source, staged_source);
    if (!select)
        return error_set(err, CH_NOT_IMPLEMENTED, "Cannot tell how the view %s reads %s",
                         plain_table(arena, view_name), plain_table(arena, source));

    struct table_name staged = {name.database, next_name(planner)};
    place.counts = false;
    TRY(plan_table(planner, place, &destination, staged.table, err));
    struct planned clone = {
        .step = {place.node, {view_name.database, next_name(planner)}, view_name}};
    clone.create_sql =
        arena_printf(arena, "CREATE MATERIALIZED VIEW %s TO %s AS %s",
                     sql_table(arena, clone.step.stage), sql_table(arena, staged), select);
    PUSH(arena, planner->steps, clone);
    EACH (next, view.views) /* Views may read from a view. */
        TRY(plan_view(planner, place, *next, view_name, clone.step.stage, err));
    return ST_OK;
}

/* Each replica's HTTP address: its host as the cluster names it, and the port that it reports. */
static enum status find_nodes(struct planner *planner, struct place place, const char *cluster,
                              struct strings *nodes, struct error *err)
{
    struct arena *arena = planner->arena;
    struct url_parts upstream;
    struct rows hosts, ports;
    url_split(arena, place.ch->url, &upstream);

    TRY(clickhouse_select(
        place.ch, arena,
        arena_printf(arena,
                     "SELECT host_name, shard_num, replica_num FROM system.clusters WHERE "
                     "cluster = %s ORDER BY shard_num, replica_num",
                     cluster),
        &hosts, err));
    TRY(clickhouse_select(place.ch, arena,
                          arena_printf(arena,
                                       "SELECT port FROM clusterAllReplicas(%s, view(SELECT "
                                       "getServerPort('%s_port') AS port)) ORDER BY _shard_num",
                                       cluster, upstream.scheme),
                          &ports, err));
    if (!hosts.count || hosts.count != ports.count)
        return error_set(err, CH_BAD_ARGUMENTS, "Cannot list the servers of cluster %s", cluster);
    for (size_t i = 0; i < hosts.count; i++) {
        const char *host = hosts.items[i].items[0];
        if (planner->mode != PUBLISH_APPEND && integer_of(hosts.items[i].items[2]) > 1)
            return error_set(
                err, CH_NOT_IMPLEMENTED,
                "Rows cannot be replaced through a Distributed table whose shards have "
                "several replicas. Import into each shard's own table");
        PUSH(arena, *nodes,
             arena_printf(arena, strchr(host, ':') ? "%s://[%s]:%s" : "%s://%s:%s", upstream.scheme,
                          host, ports.items[i].items[0]));
    }
    return ST_OK;
}

/* Stages on each shard, behind a Distributed table that shards as the real one does. */
static enum status plan_shards(struct planner *planner, struct place place,
                               const struct table *table, const char **engine, struct error *err)
{
    struct arena *arena = planner->arena;
    struct strings arguments = engine_arguments(arena, table), nodes = {0};
    if (arguments.count < 3)
        return error_set(err, CH_LOGICAL_ERROR, "Cannot read the engine %s", table->engine_full);
    struct table_name local = {argument_text(arena, arguments.items[1]),
                               argument_text(arena, arguments.items[2])};
    const char *name = next_name(planner), *cluster = argument_text(arena, arguments.items[0]);
    if (*cluster == '{')
        cluster =
            arena_printf(arena, "getMacro(%s)",
                         sql_string(arena, arena_copy(arena, cluster + 1, strlen(cluster) - 2)));
    else
        cluster = sql_string(arena, cluster);
    TRY(find_nodes(planner, place, cluster, &nodes, err));
    EACH (node, nodes) {
        struct place shard = {*node, clickhouse_clone(arena, place.ch), place.counts};
        struct table shard_table;
        shard.ch->url = *node;
        TRY(open_table(planner, shard, local, &shard_table, err));
        TRY(plan_table(planner, shard, &shard_table, name, err));
    }
    arguments.items[2] = sql_string(arena, name);
    *engine = engine_with_arguments(arena, table, arguments);
    return ST_OK;
}

/* Partitions move only between tables that are both replicated, so the staging table is too, as
 * the only replica under a path of its own. */
static const char *replicated_engine(struct planner *planner, const struct table *table,
                                     const char *name)
{
    struct arena *arena = planner->arena;
    struct strings old = engine_arguments(arena, table), arguments = {0};
    PUSH(arena, arguments,
         arena_printf(arena, "'/clickhouse/chgate/%s/%s'", name, random_hex(arena, 4)));
    PUSH(arena, arguments, "'stage'");
    for (size_t i = old.count && *old.items[0] == '\'' ? 2 : 0; i < old.count; i++)
        PUSH(arena, arguments, old.items[i]);
    return engine_with_arguments(arena, table, arguments);
}

/* Such a table is one partition. A source that approves each replacement knows better. */
static enum status refuse_replacing_all(struct planner *planner, struct place place,
                                        const struct table *table, struct error *err)
{
    const struct job *job = planner->job;
    const struct file_source_ops *files = job->source.connector->files;
    bool has_rows = false;
    if (planner->mode == PUBLISH_REPLACE_PARTITIONS && job->statement.clauses.where &&
        job->statement.kind == STATEMENT_IMPORT && !(files && files->has_partitions) &&
        (!*table->partition_key || string_equal(table->partition_key, "tuple()")))
        TRY(catalog_has_rows(place.ch, planner->arena, table->name, &has_rows, err));
    if (!has_rows)
        return ST_OK;
    return error_set(
        err, CH_BAD_ARGUMENTS,
        "%s has no partition key, so mode = 'replace_partitions' would also remove the "
        "rows that the WHERE does not select. Delete the rows to be replaced and use "
        "mode = 'append', or truncate the table first",
        plain_table(planner->arena, table->name));
}

/* An insert's written_rows would count the views' rows too. */
static void plan_count(struct planner *planner, struct step staged)
{
    struct arena *arena = planner->arena;
    struct planned counter = {.step = staged}, view = {.step = staged};
    counter.step.stage.table = next_name(planner);
    counter.step.method = METHOD_COUNT;
    counter.create_sql =
        arena_printf(arena, "CREATE TABLE %s (one UInt8) ENGINE = MergeTree ORDER BY tuple()",
                     sql_table(arena, counter.step.stage));
    view.step.stage.table = next_name(planner);
    view.create_sql =
        arena_printf(arena, "CREATE MATERIALIZED VIEW %s TO %s AS SELECT 1 AS one FROM %s",
                     sql_table(arena, view.step.stage), sql_table(arena, counter.step.stage),
                     sql_table(arena, staged.stage));
    PUSH(arena, planner->steps, counter);
    PUSH(arena, planner->steps, view);
}

static enum status choose_method(struct planner *planner, struct place place,
                                 const struct table *table, struct planned *planned,
                                 const char **engine, struct error *err)
{
    const char *shown = plain_table(planner->arena, table->name);
    bool replicated = string_starts_with(table->engine, "Replicated");
    if (string_ends_with(table->engine, "View") || string_equal(table->engine, "Dictionary"))
        return error_set(err, CH_BAD_ARGUMENTS, "%s is a %s. Load the table that it reads from",
                         shown, table->engine);
    if (string_equal(table->engine, "Distributed"))
        return plan_shards(planner, place, table, engine, err);
    if (string_equal(table->engine, "Null"))
        return ST_OK;
    if (replicated)
        *engine = replicated_engine(planner, table, planned->step.stage.table);

    bool is_local =
        table_is_merge_tree(table) || string_in(table->engine, "Memory Log TinyLog StripeLog");
    if (planner->mode == PUBLISH_REPLACE && is_local && !replicated) {
        planned->step.method = METHOD_EXCHANGE;
    } else if (planner->mode == PUBLISH_REPLACE && (!replicated || *table->partition_key)) {
        return error_set(
            err, CH_NOT_IMPLEMENTED,
            "The contents of %s, a%s %s table, cannot be swapped in one step. Use mode = "
            "'replace_partitions', or truncate it first",
            shown, *table->partition_key ? " partitioned" : "", table->engine);
    } else if (table_is_merge_tree(table)) {
        planned->step.method = METHOD_PARTITIONS;
        return refuse_replacing_all(planner, place, table, err);
    } else if (planner->mode == PUBLISH_APPEND) {
        planned->step.method = METHOD_COPY;
        *engine = "ENGINE = MergeTree ORDER BY tuple()";
    } else {
        return error_set(err, CH_BAD_ARGUMENTS, "%s is a %s table, which has no partitions", shown,
                         table->engine);
    }
    return ST_OK;
}

static enum status plan_table(struct planner *planner, struct place place,
                              const struct table *table, const char *name, struct error *err)
{
    struct arena *arena = planner->arena;
    struct planned planned = {
        {place.node, {table->name.database, name}, table->name, METHOD_NONE, place.counts, NULL},
        NULL,
        table->identity,
        table_is_merge_tree(table) && *table->partition_key};
    const char *engine = "";
    if (planner->steps.count + planner->names_used > MAX_STEPS)
        return error_set(err, CH_LIMIT_EXCEEDED,
                         "The load would feed more than %d tables and views", MAX_STEPS);
    TRY(choose_method(planner, place, table, &planned, &engine, err));
    planned.create_sql =
        arena_printf(arena, "CREATE TABLE %s AS %s%s%s", sql_table(arena, planned.step.stage),
                     sql_table(arena, table->name), *engine ? " " : "", engine);
    PUSH(arena, planner->steps, planned);
    if (place.counts && table->views.count && string_equal(table->engine, "Null"))
        plan_count(planner, planned.step);
    if (planned.step.method != METHOD_COPY) /* A copy is an insert, and fires the real views. */
        EACH (view, table->views)
            TRY(plan_view(planner, place, *view, table->name, planned.step.stage, err));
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

static enum status carry_out(const struct planner *planner, struct staging_script *script,
                             struct error *err)
{
    struct job *job = planner->job;
    if (script) {
        write_script(planner, script);
        return ST_OK;
    }
    TRY(staging_discard(job, err));
    json_t *steps = json_array();
    EACH (planned, planner->steps) {
        const struct step *step = &planned->step;
        json_array_append_new(steps,
                              json_pack("{ss* ss ss ss si sb ss* sb}", "node", step->node,
                                        "database", step->stage.database, "stage",
                                        step->stage.table, "target", step->target.table, "method",
                                        step->method, "counts", step->counts, "identity",
                                        planned->identity, "partitioned", planned->is_partitioned));
    }
    json_object_set_new(job->checkpoint, PLAN_KEY,
                        json_pack("{si so}", "mode", planner->mode, "steps", steps));
    TRY(job_save(job, err));
    EACH (planned, planner->steps) {
        struct clickhouse_query create = {.sql = planned->create_sql, .id = job->id};
        if (strstr(create.sql, "ENGINE = Replicated"))
            create.settings =
                options_with(planner->arena, create.settings,
                             "database_replicated_allow_replicated_engine_arguments", "1");
        TRY(clickhouse_run(step_client(job, planner->arena, &planned->step), &create, err));
    }
    return ST_OK;
}

static enum status begin_in(struct planner *planner, const struct table *target,
                            struct staging_script *script, struct staging *staging,
                            struct error *err)
{
    struct job *job = planner->job;
    const char *name = next_name(planner);
    TRY(plan_table(planner, (struct place){NULL, job->clickhouse, true}, target, name, err));
    *staging = (struct staging){{target->name.database, arena_strdup(job->arena, name)},
                                planner->steps.count > 1};
    return carry_out(planner, script, err);
}

enum status staging_begin(struct job *job, const struct table *target, enum publish_mode mode,
                          struct staging_script *script, struct staging *staging, struct error *err)
{
    struct planner planner = {.job = job, .arena = arena_new(), .mode = mode};
    enum status st = begin_in(&planner, target, script, staging, err);
    arena_free(planner.arena);
    return st;
}

enum status staging_begin_table(struct job *job, struct columns columns, const char *storage,
                                const char *comment, struct staging_script *script,
                                struct staging *staging, struct error *err)
{
    struct planner planner = {.job = job, .arena = job->arena};
    struct table_name target = job->statement.target;
    *staging = (struct staging){{target.database, next_name(&planner)}, false};
    struct planned planned = {
        {NULL, staging->entry, target, METHOD_RENAME, true, NULL},
        table_create_sql(job->arena, staging->entry, NULL, columns, storage, comment),
        NULL,
        strstr(storage, "MergeTree") && strstr(storage, " PARTITION BY ")};
    PUSH(job->arena, planner.steps, planned);
    return carry_out(&planner, script, err);
}
