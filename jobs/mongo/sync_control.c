/* ALTER JOB and SHOW JOB ... TABLES for a sync. No thread of the job runs during an ALTER. */
#include "base/error.h"
#include "base/text.h"
#include "jobs/mongo/sync.h"
#include "parser/quote.h"

static bool is_named(const struct synced_member *member, const char *name)
{
    return string_equal(member->collection, name) || string_equal(member->target->name.table, name);
}

static enum status require_table(const struct sync *sync, const char *name, struct error *err)
{
    EACH (member, sync->members)
        if (is_named(*member, name))
            return ST_OK;
    return error_set(err, CH_BAD_ARGUMENTS, "Job %s has no table or collection %s", sync->job->id,
                     name);
}

static void unlist(struct job *job, const char *collection)
{
    struct members kept = {0};
    EACH (member, job->statement.members)
        if (!string_equal(member->name, collection))
            PUSH(job->arena, kept, *member);
    job->statement.members = kept;
}

static enum status add_table(struct sync *sync, const struct member *member, struct error *err)
{
    struct job *job = sync->job;
    struct hand *hand = hand_new(job->arena, &job->source, job->clickhouse, NULL);
    TRY(sync_require(job, hand, member->name, err));
    unlist(job, member->name);
    /* A job without a list keeps none, unless there is something to say of the member. */
    bool is_plain = !member->alias && memcmp(&member->clauses, &(struct table_clauses){0},
                                             sizeof member->clauses) == 0;
    if (!is_plain || !sync_is_open(sync))
        PUSH(job->arena, job->statement.members, *member);
    TRY(sync_join(sync, member->name, err));
    TRY(sync_connect(sync, NULL, err));
    TRY(sync_try_feed(sync, job->arena, err));
    struct target *target = sync_member(sync, member->name)->target;
    return target->members.count == 1 ? target_build(target, hand, NULL, err) : ST_OK;
}

static enum status drop_table(struct sync *sync, const char *name, struct error *err)
{
    struct job *job = sync->job;
    json_t *tables = json_object_get(job->checkpoint, "tables");
    TRY(require_table(sync, name, err));
    EACH (each, sync->members) {
        struct synced_member *member = *each;
        if (!is_named(member, name))
            continue;
        json_t *members = json_object_get(target_saved(member->target), "members");
        unlist(job, member->collection);
        json_object_set_new(sync_section(sync, "left_out"), member->collection, json_string(""));
        json_object_del(members, member->collection);
        if (json_object_size(members))
            continue;
        TRY(target_drop_shadow(member->target, job->clickhouse, job->arena, err));
        json_object_del(tables, member->target->name.table);
    }
    return ST_OK;
}

static enum status resync(struct sync *sync, const char *name, struct error *err)
{
    if (name)
        TRY(require_table(sync, name, err));
    else /* With every table to be copied, no earlier change is needed. */
        json_object_del(sync->job->checkpoint, "position");
    EACH (each, sync->members) {
        struct synced_member *member = *each;
        if (!name || string_equal(member->target->name.table, name))
            target_rebuild(member->target, false);
        else if (is_named(member, name))
            member_recopy(member);
    }
    return ST_OK;
}

static enum status parse_moment(struct job *job, const char *text, uint64_t *time,
                                struct error *err)
{
    const char *seconds;
    TRY(clickhouse_value(
        job->clickhouse, job->arena,
        arena_printf(job->arena, "SELECT toInt64(parseDateTime64BestEffortOrNull(%s, 0, 'UTC'))",
                     sql_string(job->arena, text)),
        &seconds, err));
    if (!seconds)
        return error_set(err, CH_CANNOT_PARSE_TEXT,
                         "'%s' is not a time such as '2030-01-31 23:59:59'", text);
    *time = TIME_OF_SECOND(BSON_MIN(BSON_MAX(integer_of(seconds), 1), UINT32_MAX));
    return ST_OK;
}

static enum status rewind_to(struct sync *sync, const char *text, struct error *err)
{
    struct job *job = sync->job;
    uint64_t time, earliest;
    TRY(parse_moment(job, text, &time, err));
    TRY(sync_connect(sync, NULL, err));
    if ((double)SECOND_OF_TIME(time) > sync->server.wall_clock + 1)
        return error_set(err, CH_BAD_ARGUMENTS, "%s is in the future. Times are in UTC", text);
    /* Going forward would skip changes. */
    time = BSON_MIN(time, sync->feed->through + 1);
    TRY(feed_earliest(sync->feed, time, &earliest, err));
    if (earliest > time)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "MongoDB's oplog no longer reaches back to %s. The earliest possible time "
                         "is '%s' (UTC); ALTER JOB %s RESYNC copies the data anew",
                         time_text(job->arena, time), time_text(job->arena, earliest), job->id);
    json_object_set_new(job->checkpoint, "position", json_integer((json_int_t)(time - 1)));
    EACH (each, sync->members) {
        struct synced_member *member = *each;
        member->ahead_until = BSON_MAX(member->ahead_until, sync->server.latest);
        if (member->target->versioned && member->state == MEMBER_LIVE)
            member->since = BSON_MIN(member->since, time - 1);
        target_record(member->target);
    }
    return ST_OK;
}

static void note_if_none_stopped(struct job *job)
{
    struct answer answer;
    struct error ignored;
    if (sync_show_tables(job, &answer, &ignored) == ST_OK &&
        !strings_contain(answer.cells, "failed"))
        json_object_del(job->notes, "stopped");
}

enum status sync_alter(struct job *job, const struct statement *change, struct error *err)
{
    struct sync *sync = sync_load(job, job->arena);
    const struct member *member = change->members.count ? change->members.items : NULL;
    if (change->change == CHANGE_RESET)
        TRY(rewind_to(sync, change->timestamp, err));
    else if (change->change == CHANGE_RESYNC)
        TRY(resync(sync, member && !job->statement.target.table ? member->name : NULL, err));
    else if (job->statement.target.table || !member)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "Job %s syncs one table. Only a SYNC DATABASE has a list of them",
                         job->id);
    else
        TRY(change->change == CHANGE_ADD_TABLE ? add_table(sync, member, err)
                                               : drop_table(sync, member->name, err));
    note_if_none_stopped(job);
    return ST_OK;
}

enum status sync_show_tables(struct job *job, struct answer *answer, struct error *err)
{
    static const struct answer_column columns[] = {{"source", "String"}, {"target", "String"},
                                                   {"state", "String"},  {"phase", "String"},
                                                   {"rows", "UInt64"},   {"error", "String"}};
    static const char *const phases[] = {"waiting", "copying", "streaming", ""};
    struct arena *arena = job->arena;
    struct sync *sync = sync_load(job, arena);
    const char *database = mongo_place_of(arena, &job->source).database, *state, *collection;
    json_t *reason, *left_out = sync_section(sync, "left_out");
    TRY(store_value(job->gateway->store, arena, "SELECT state FROM job WHERE id = ?1",
                    STRINGS(job->id), &state, err));
    *answer = ANSWER_WITH(columns);
    EACH (each, sync->members) {
        const struct synced_member *member = *each;
        struct strings row =
            STRINGS(arena_printf(arena, "%s.%s", database, member->collection),
                    plain_table(arena, member->target->name), member->error ? "failed" : state,
                    phases[member->state], string_of_integer(arena, member->rows),
                    member->error ? member->error : "");
        EACH (cell, row)
            PUSH(arena, answer->cells, *cell);
    }
    json_object_foreach (left_out, collection, reason) {
        struct strings row = STRINGS(arena_printf(arena, "%s.%s", database, collection), "",
                                     "failed", "", "0", json_string_value(reason));
        for (size_t i = 0; json_string_length(reason) && i < row.count; i++)
            PUSH(arena, answer->cells, row.items[i]);
    }
    return ST_OK;
}
