/* The runner of SYNC TABLE and SYNC DATABASE, and what the statement itself checks and builds. */
#include "jobs/mongo/sync.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "parser/options.h"

#define TABLES_BUILT_BY_THE_STATEMENT 32

struct hand *sync_new_hand(struct sync *sync, struct arena *arena, const struct stop *stop,
                           size_t number)
{
    struct hand *hand = hand_new(arena, &sync->job->source, sync->job->clickhouse, stop);
    hand->query_id = arena_printf(arena, "%s_%zu", sync->job->id, number);
    return hand;
}

bool sync_is_open(const struct sync *sync)
{
    return json_is_true(json_object_get(sync->job->checkpoint, "open"));
}

void sync_set_position(struct sync *sync, uint64_t position, bool clean)
{
    pthread_mutex_lock(&sync->mutex);
    json_object_set_new(sync->job->checkpoint, "position", json_integer((json_int_t)position));
    json_object_set_new(sync->job->checkpoint, "clean", json_boolean(clean));
    pthread_mutex_unlock(&sync->mutex);
}

enum status sync_connect(struct sync *sync, const struct stop *stop, struct error *err)
{
    struct strings watched = {0};
    EACH (member, sync->members)
        if (!sync_is_open(sync))
            PUSH(sync->arena, watched, (*member)->collection);
    sync->feed = feed_new(sync->arena, &sync->job->source, stop, watched);
    TRY(feed_clock(sync->feed, &sync->server, err));
    sync->feed->through = (uint64_t)json_integer_at(sync->job->checkpoint, "position");
    if (!sync->feed->through)
        sync->feed->through = sync->server.latest;
    sync->newest = sync->feed->through;
    return ST_OK;
}

enum status sync_try_feed(struct sync *sync, struct arena *arena, struct error *err)
{
    uint64_t first;
    sync->feed->through = sync->server.latest;
    if (sync->feed->oplog) {
        TRY(oplog_end(sync->feed, 1, &first, err));
        return first ? ST_OK
                     : error_set(err, CH_BAD_ARGUMENTS,
                                 "MongoDB has no oplog in local.%s. A replica set's is oplog.rs",
                                 sync->feed->oplog);
    }
    enum status st = feed_read(sync->feed, arena, 1, &(struct events){0}, &(size_t){0}, err);
    cursor_close(&sync->feed->cursor); /* Or it would be closed on a forwarding thread. */
    return st;
}

enum status sync_require(struct job *job, struct hand *hand, const char *collection,
                         struct error *err)
{
    struct collection found;
    bool may_be_missing = collection && options_flag(job->source.options, "allow_empty", false);
    return (may_be_missing ? collection_describe : collection_require)(hand->mongo, hand->scratch,
                                                                       collection, &found, err);
}

static enum status join_first_members(struct sync *sync, struct hand *hand, struct error *err)
{
    struct job *job = sync->job;
    const struct mongo_place *place = &hand->mongo->place;
    struct strings names = {0};
    if (job->statement.target.table)
        PUSH(job->arena, names, place->collection);
    else if (place->collection)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "The location names a collection. For SYNC DATABASE, end it at %s",
                         place->database);
    EACH (member, job->statement.members)
        PUSH(job->arena, names, member->name);
    EACH (name, names)
        TRY(sync_require(job, hand, *name, err));
    json_object_set_new(job->checkpoint, "open", json_boolean(!names.count));
    if (!names.count)
        TRY(collection_list(hand->mongo, job->arena, false, &names, err));
    if (!names.count && !options_flag(job->source.options, "allow_empty", true))
        return error_set(err, CH_UNKNOWN_TABLE, "MongoDB has no collection in %s", place->database);
    EACH (name, names)
        TRY(sync_join(sync, *name, err));
    return ST_OK;
}

static enum status set_up(struct job *job, struct strings *script, struct error *err)
{
    struct sync *sync = sync_load(job, job->arena);
    struct hand *hand = hand_new(job->arena, &job->source, job->clickhouse, job->stop);
    if (options_find(job->source.options, "oplog_collection") &&
        !options_is(job->source.options, "capture", "oplog"))
        return error_set(err, CH_BAD_ARGUMENTS, "oplog_collection needs capture = 'oplog'");
    TRY(join_first_members(sync, hand, err));
    TRY(sync_connect(sync, job->stop, err));
    sync_set_position(sync, sync->feed->through, true);
    TRY(sync_try_feed(sync, hand->scratch, err));

    if (!script && !sync->targets.count)
        TRY(catalog_ensure_database(job->clickhouse, job->arena, job->statement.target.database,
                                    job->statement.clauses.cluster, err));
    for (size_t i = 0; i < sync->targets.count && (script || i < TABLES_BUILT_BY_THE_STATEMENT);
         i++) {
        struct target *target = sync->targets.items[i];
        enum status st = target_build(target, hand, script, err);
        /* A collection that nobody named is no reason to refuse the rest. The job reports it. */
        if (st == ST_FAILED && sync_is_open(sync) && !script && i > 0)
            st = ST_OK;
        if (st == ST_FAILED && !job->statement.target.table)
            error_prefix(err, "Table %s: ", target->name.table);
        TRY(st);
        arena_reset(hand->scratch);
    }
    return ST_OK;
}

static enum status prepare(struct job *job, struct error *err)
{
    return set_up(job, NULL, err);
}

static enum status clean(struct job *job, bool cancelled, struct error *err)
{
    struct sync *sync = sync_load(job, job->arena);
    EACH (target, sync->targets)
        if (cancelled)
            TRY(target_drop_shadow(*target, job->clickhouse, job->arena, err));
    return ST_OK;
}

static bool accepts(const struct statement *statement, const struct connector *connector)
{
    return statement->kind == STATEMENT_SYNC && string_equal(connector->kind, "mongo");
}

const struct runner mongo_sync_runner = {.accepts = accepts,
                                         .prepare = prepare,
                                         .explain = set_up,
                                         .run = sync_run,
                                         .clean = clean,
                                         .alter = sync_alter,
                                         .show_tables = sync_show_tables};
