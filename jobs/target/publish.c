/* Carries a staging plan out, and takes it down. */
#include "jobs/target/staging_plan.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/target/torn_move.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"

json_t *plan_of(const struct job *job)
{
    return json_object_get(job->checkpoint, PLAN_KEY);
}

size_t plan_size(const struct job *job)
{
    return json_array_size(json_object_get(plan_of(job), "steps"));
}

struct step plan_step(const struct job *job, size_t index)
{
    json_t *step = json_array_get(json_object_get(plan_of(job), "steps"), index);
    const char *database = json_text_at(step, "database");
    return (struct step){json_text_at(step, "node"),
                         {database, json_text_at(step, "stage")},
                         {database, json_text_at(step, "target")},
                         (enum method)json_integer_at(step, "method"),
                         json_is_true(json_object_get(step, "counts")),
                         step};
}

struct clickhouse *step_client(const struct job *job, struct arena *arena, const struct step *step)
{
    if (!step->node)
        return job->clickhouse;
    struct clickhouse *ch = clickhouse_clone(arena, job->clickhouse);
    ch->url = step->node;
    return ch;
}

const char *step_publish_sql(struct arena *arena, const struct step *step, enum publish_mode mode,
                             const char *partition)
{
    const char *stage = sql_table(arena, step->stage), *target = sql_table(arena, step->target);
    switch (step->method) {
    case METHOD_PARTITIONS:
        if (mode == PUBLISH_APPEND)
            return arena_printf(arena, "ALTER TABLE %s MOVE PARTITION ID %s TO TABLE %s", stage,
                                partition, target);
        return arena_printf(arena, "ALTER TABLE %s REPLACE PARTITION ID %s FROM %s", target,
                            partition, stage);
    case METHOD_RENAME:
        return arena_printf(arena, "RENAME TABLE %s TO %s", stage, target);
    case METHOD_EXCHANGE:
        return arena_printf(arena, "EXCHANGE TABLES %s AND %s", stage, target);
    case METHOD_COPY:
        return arena_printf(arena, "INSERT INTO %s SELECT * FROM %s", target, stage);
    case METHOD_NONE:
    case METHOD_COUNT:
        break;
    }
    return NULL;
}

/* One step, with what it takes to act on it. */
struct action {
    struct job *job;
    struct arena *arena;
    struct step step;
    struct clickhouse *ch;
    enum publish_mode mode;
    void *total;
};

typedef enum status action_fn(struct action *action, struct error *err);

static enum status each_step(struct job *job, action_fn *act, void *total, bool last_first,
                             struct error *err)
{
    struct arena *arena = arena_new();
    enum status st = ST_OK;
    for (size_t i = 0, size = plan_size(job); i < size && st == ST_OK; i++) {
        struct action action = {job,
                                arena,
                                plan_step(job, last_first ? size - 1 - i : i),
                                NULL,
                                (enum publish_mode)json_integer_at(plan_of(job), "mode"),
                                total};
        action.ch = step_client(job, arena, &action.step);
        st = act(&action, err);
        arena_reset(arena);
    }
    arena_free(arena);
    return st;
}

/* Under the job's id, it first ends whatever an earlier attempt left running there. */
static enum status change(struct action *action, const char *sql, struct error *err)
{
    struct clickhouse_query query = {.sql = sql, .id = action->job->id, .once = true};
    if (string_starts_with(sql, "DROP"))
        query.settings = settings_of(action->arena, "max_table_size_to_drop=0");
    return clickhouse_run(action->ch, &query, err);
}

static enum status count_rows(struct action *action, struct table_name table, int64_t *rows,
                              struct error *err)
{
    const char *count;
    TRY(clickhouse_value(
        action->ch, action->arena,
        arena_printf(action->arena, "SELECT count() FROM %s", sql_table(action->arena, table)),
        &count, err));
    *rows = integer_of(count);
    return ST_OK;
}

static enum status add_rows(struct action *action, struct error *err)
{
    int64_t rows = 0;
    if (action->step.counts && action->step.method != METHOD_NONE)
        TRY(count_rows(action, action->step.stage, &rows, err));
    *(int64_t *)action->total += rows;
    return ST_OK;
}

enum status staging_rows(struct job *job, int64_t *rows, struct error *err)
{
    *rows = 0;
    return each_step(job, add_rows, rows, false, err);
}

static enum status list_partitions(struct action *action, struct rows *partitions,
                                   struct error *err)
{
    return clickhouse_select(
        action->ch, action->arena,
        arena_printf(action->arena,
                     "SELECT _partition_id FROM %s GROUP BY 1 ORDER BY 1 SETTINGS final = 0",
                     sql_table(action->arena, action->step.stage)),
        partitions, err);
}

static enum status note_partitions(struct action *action, struct error *err)
{
    bool moves = action->step.method == METHOD_PARTITIONS;
    if (!moves && !json_is_true(json_object_get(action->step.notes, "partitioned")))
        return ST_OK;
    struct rows partitions;
    TRY(list_partitions(action, &partitions, err));
    json_t *own = json_object();
    EACH (row, partitions)
        json_object_set_new(own, row->items[0], json_true());
    if (action->step.counts)
        json_object_update(action->total, own);
    json_object_set_new(action->step.notes, "partitions", own);
    return moves && action->mode == PUBLISH_APPEND
               ? torn_move_prepare(action->ch, action->arena, &action->step, own, err)
               : ST_OK;
}

enum status staging_seal(struct job *job, struct error *err)
{
    json_t *plan = plan_of(job), *all = json_object();
    json_object_set_new(plan, "partitions", all);
    TRY(each_step(job, note_partitions, all, false, err));
    if (json_integer_at(plan, "mode") == PUBLISH_REPLACE &&
        !json_object_size(all)) /* It has no key. */
        json_object_set_new(all, "all", json_true());
    json_object_set_new(plan, "sealed", json_true());
    return ST_OK;
}

const char *staging_partitions(struct arena *arena, const struct job *job)
{
    json_t *ids = json_owned(arena, json_array()), *unused;
    const char *id;
    json_object_foreach (json_object_get(plan_of(job), "partitions"), id, unused)
        json_array_append_new(ids, json_string(id));
    /* An unpartitioned table that is published by name is not asked. */
    enum method method = plan_step(job, 0).method;
    if (!json_array_size(ids) && method == METHOD_RENAME &&
        !json_is_true(json_object_get(plan_step(job, 0).notes, "partitioned")))
        json_array_append_new(ids, json_string("all"));
    return json_to_text(arena, ids);
}

const char *staging_target_identity(const struct job *job)
{
    return json_text_at(plan_step(job, 0).notes, "identity");
}

bool staging_is_sealed(const struct job *job)
{
    return json_is_true(json_object_get(plan_of(job), "sealed"));
}

void staging_published(struct job *job)
{
    json_object_del(plan_of(job), "sealed");
}

struct publication {
    bool is_resumed;
    bool touched; /* A target has some of the rows. */
    bool refused; /* The failure came from a statement that publishes, so touched is known. */
};

static enum status offer(struct action *action, const char *sql, struct error *err)
{
    enum status st = change(action, sql, err);
    ((struct publication *)action->total)->refused = st == ST_FAILED;
    return st;
}

static enum status publish_partitions(struct action *action, bool *touched, struct error *err)
{
    struct arena *arena = action->arena;
    json_t *own = json_object_get(action->step.notes, "partitions"), *unused;
    const char *id;
    if (action->mode == PUBLISH_APPEND) {
        struct rows left;
        if (((struct publication *)action->total)->is_resumed)
            TRY(clickhouse_end(action->ch, action->job->id, err));
        TRY(list_partitions(action, &left, err));
        *touched |= left.count < json_object_size(own);
        EACH (row, left) {
            bool is_moved = false; /* They go in order, so only the first can be torn. */
            if (row == left.items && ((struct publication *)action->total)->is_resumed)
                TRY(torn_move_repair(action->ch, arena, &action->step, row->items[0], &is_moved,
                                     err));
            if (!is_moved)
                TRY(offer(action,
                          step_publish_sql(arena, &action->step, action->mode,
                                           sql_string(arena, row->items[0])),
                          err));
            *touched = true;
        }
        return ST_OK;
    }
    /* A partition that got rows on another shard only must be emptied on this one. Replacing is
     * safe to do over from the start, so it leaves touched alone. */
    json_object_foreach (json_object_get(plan_of(action->job), "partitions"), id, unused) {
        const char *quoted = sql_string(arena, id);
        TRY(offer(action,
                  json_object_get(own, id)
                      ? step_publish_sql(arena, &action->step, action->mode, quoted)
                      : arena_printf(arena, "ALTER TABLE %s DROP PARTITION ID %s",
                                     sql_table(arena, action->step.target), quoted),
                  err));
    }
    return ST_OK;
}

/* Done twice, an exchange would swap back. */
static enum status publish_by_name(struct action *action, struct error *err)
{
    struct table stage;
    TRY(clickhouse_end(action->ch, action->job->id, err));
    TRY(catalog_table(action->ch, action->arena, action->step.stage, &stage, err));
    const char *old = json_text_at(action->step.notes, "identity");
    bool done = action->step.method == METHOD_RENAME
                    ? !stage.exists
                    : stage.exists && old && *old && string_equal(stage.identity, old);
    return done ? ST_OK
                : offer(action, step_publish_sql(action->arena, &action->step, action->mode, NULL),
                        err);
}

/* An insert cannot be repeated blindly, so the target's count tells how an interrupted one ended.
 */
static enum status publish_by_copy(struct action *action, bool *touched, struct error *err)
{
    json_t *notes = action->step.notes, *before = json_object_get(notes, "rows_before");
    struct table target;
    int64_t now = -1, staged;
    if (json_object_get(notes, "copied")) {
        *touched = true;
        return ST_OK;
    }
    TRY(clickhouse_end(action->ch, action->job->id, err));
    TRY(count_rows(action, action->step.stage, &staged, err));
    TRY(catalog_table(action->ch, action->arena, action->step.target, &target, err));
    if (target.exists && string_in(target.engine, "Memory Log TinyLog StripeLog"))
        TRY(count_rows(action, action->step.target, &now, err));
    bool arrived = before && now >= 0 && now == json_integer_value(before) + staged;
    if (before && !arrived && (now < 0 || now != json_integer_value(before))) {
        *touched = true;
        return error_set(
            err, CH_ABORTED,
            "The insert into %s was interrupted, and its engine cannot tell which rows arrived",
            plain_table(action->arena, action->step.target));
    }
    if (!arrived) {
        json_object_set_new(notes, "rows_before", json_integer(now));
        TRY(job_save(action->job, err));
        *touched = true;
        TRY(change(action, step_publish_sql(action->arena, &action->step, action->mode, NULL),
                   err));
    }
    *touched = true;
    json_object_set_new(notes, "copied", json_true());
    return job_save(action->job, err);
}

static enum status publish_step(struct action *action, struct error *err)
{
    struct publication *publication = action->total;
    switch (action->step.method) {
    case METHOD_PARTITIONS:
        return publish_partitions(action, &publication->touched, err);
    case METHOD_RENAME:
    case METHOD_EXCHANGE:
        return publish_by_name(action, err);
    case METHOD_COPY:
        return publish_by_copy(action, &publication->touched, err);
    case METHOD_NONE:
    case METHOD_COUNT:
        break;
    }
    return ST_OK;
}

enum status staging_publish(struct job *job, bool is_resumed, struct error *err)
{
    struct publication publication = {.is_resumed = is_resumed};
    job->clickhouse->stop = NULL;
    enum status st = each_step(job, publish_step, &publication, false, err);
    job->clickhouse->stop = job->stop;
    if (publication.refused && !publication.touched)
        staging_published(job);
    else if (st == ST_FAILED)
        error_append(
            err,
            ". The rows not yet published are kept in the tables %s*; RESUME JOB %s publishes them",
            staging_prefix(job), job->id);
    return st;
}

static enum status drop_step(struct action *action, struct error *err)
{
    return change(action,
                  arena_printf(action->arena, "DROP TABLE IF EXISTS %s SYNC",
                               sql_table(action->arena, action->step.stage)),
                  err);
}

enum status staging_discard(struct job *job, struct error *err)
{
    TRY(each_step(job, drop_step, NULL, true, err));
    json_object_del(job->checkpoint, PLAN_KEY);
    return ST_OK;
}
