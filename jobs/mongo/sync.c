/* The runner of SYNC TABLE and SYNC DATABASE, and the thread that applies batches. */
#include "jobs/mongo/sync.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/mongo/copy.h"
#include "parser/options.h"
#include "rewriter/quote.h"

#define TABLES_BUILT_BY_THE_STATEMENT 32
#define SAVE_SECONDS 1.0
#define NAP_SECONDS 0.05
/* An attempt that fails sooner does not shorten the backoff, whatever it saved. */
#define STEADY_SECONDS 2.0

static pthread_mutex_t running_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t visitor_left = PTHREAD_COND_INITIALIZER;
static struct sync *running;

struct sync *sync_visit(const char *job_id)
{
    pthread_mutex_lock(&running_mutex);
    struct sync *sync = running;
    while (sync && !string_equal(sync->job->id, job_id))
        sync = sync->next_running;
    if (sync)
        sync->visitors++;
    pthread_mutex_unlock(&running_mutex);
    return sync;
}

void sync_leave(struct sync *sync)
{
    pthread_mutex_lock(&running_mutex);
    sync->visitors--;
    pthread_cond_broadcast(&visitor_left);
    pthread_mutex_unlock(&running_mutex);
}

static void set_running(struct sync *sync, bool is_running)
{
    pthread_mutex_lock(&running_mutex);
    struct sync **link = &running;
    while (*link && *link != sync)
        link = &(*link)->next_running;
    *link = is_running ? sync : sync->next_running;
    while (sync->visitors)
        pthread_cond_wait(&visitor_left, &running_mutex);
    pthread_mutex_unlock(&running_mutex);
}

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

static void set_position(struct sync *sync, uint64_t position, bool clean)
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
    set_position(sync, sync->feed->through, true);
    TRY(sync_try_feed(sync, hand->scratch, err));

    if (!script && !sync->targets.count)
        TRY(catalog_ensure_database(job->clickhouse, job->arena, job->statement.target.database,
                                    job->statement.shape.cluster, err));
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

struct thread {
    struct sync *sync;
    enum status (*work)(struct sync *sync, struct error *err);
    pthread_t id;
    bool started;
};

static void *run_thread(void *argument)
{
    struct thread *thread = argument;
    struct error err = {0};
    sync_abort(thread->sync, thread->work(thread->sync, &err), &err);
    return NULL;
}

static enum status take_batch(struct sync *sync, struct batch **batch, struct error *err)
{
    enum status st = ST_OK;
    pthread_mutex_lock(&sync->mutex);
    while (!sync->waiting && !stop_requested(&sync->halt) && !stop_requested(sync->job->stop)) {
        struct timespec until = clock_timespec(clock_steady() + NAP_SECONDS);
        pthread_cond_clockwait(&sync->changed, &sync->mutex, CLOCK_MONOTONIC, &until);
    }
    if (stop_requested(sync->job->stop)) {
        st = error_stopped(err);
    } else if (stop_requested(&sync->halt)) {
        st = sync->failure == ST_OK ? ST_RETRY : sync->failure;
        *err = sync->error;
    } else {
        *batch = sync->waiting;
        sync->waiting = NULL;
        pthread_cond_broadcast(&sync->changed);
    }
    pthread_mutex_unlock(&sync->mutex);
    return st;
}

/* Applying a change twice does no harm, so the position need not be saved after each batch. */
static enum status apply_batches(struct sync *sync, struct hand **hands, uint64_t *position,
                                 bool *clean, struct error *err)
{
    uint64_t saved = *position;
    for (double saved_at = 0;;) {
        struct batch *batch = NULL;
        TRY(take_batch(sync, &batch, err));
        enum status st = sync_apply(sync, hands, batch, err);
        uint64_t through = batch->through;
        double moment = batch->moment;
        bool had_events = batch->events.count;
        arena_free(batch->arena);
        *clean = st == ST_OK && through >= sync->replay_until;
        TRY(st);
        set_position(sync, *position = through, false);

        bool whole = sync_is_whole(sync);
        bool is_due =
            (whole && job_is_awaited(sync->job)) || clock_steady() - saved_at >= SAVE_SECONDS;
        if ((through != saved || had_events || !saved_at) && is_due) {
            TRY(sync_save(sync, err));
            saved = through;
            saved_at = clock_steady();
        }
        if (whole && moment > -1e17) {
            if (had_events || !sync->reported)
                job_report(sync->job, sync->job->counts, 1);
            sync->reported = true;
            if (job_is_awaited(sync->job)) /* The keeper may not have said so yet. */
                job_phase(sync->job, "streaming");
            job_caught_up(sync->job, moment);
        }
    }
}

static enum status begin(struct sync *sync, struct hand *hand, struct error *err)
{
    struct job *job = sync->job;
    TRY(sync_connect(sync, &sync->halt, err));
    if (sync->server.deployment == DEPLOYMENT_REPLICA_SET &&
        SECOND_OF_TIME(sync->feed->through) > SECOND_OF_TIME(sync->server.latest) + 60)
        return error_set(err, CH_INCORRECT_DATA,
                         "MongoDB is behind what was synced, as after a restore. ALTER JOB %s "
                         "RESYNC copies it anew",
                         job->id);
    /* An insert of an earlier attempt must not land after this one has looked. */
    size_t hands = (size_t)json_integer_at(job->checkpoint, "hands");
    for (size_t i = 0; i < hands; i++)
        TRY(clickhouse_end(hand->clickhouse, arena_printf(hand->scratch, "%s_%zu", job->id, i),
                           err));
    json_object_set_new(
        job->checkpoint, "hands",
        json_integer((json_int_t)(APPLYING_HANDS + copy_parallelism(job->source.options))));

    struct strings names = {0};
    if (sync_is_open(sync))
        TRY(collection_list(hand->mongo, hand->scratch, false, &names, err));
    EACH (name, names)
        sync_discover(sync, *name);
    if (!json_is_true(json_object_get(job->checkpoint, "clean")))
        sync->replay_until = sync->server.latest;
    set_position(sync, sync->feed->through, false);
    return sync_save(sync, err);
}

static enum status follow(struct sync *sync, struct error *err)
{
    struct hand *hands[APPLYING_HANDS];
    for (size_t i = 0; i < APPLYING_HANDS; i++)
        hands[i] = sync_new_hand(sync, sync->arena, sync->job->stop, i);
    TRY(begin(sync, hands[0], err));

    struct thread threads[] = {{sync, sync_read, 0, false}, {sync, sync_keep, 0, false}};
    uint64_t position = sync->feed->through;
    bool clean = !sync->replay_until;
    enum status st = ST_OK;
    set_running(sync, true);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        if (!(threads[i].started =
                  pthread_create(&threads[i].id, NULL, run_thread, &threads[i]) == 0))
            st = error_transient(err, CH_SYSTEM_ERROR, "Cannot start a thread");
    if (st == ST_OK)
        st = apply_batches(sync, hands, &position, &clean, err);
    sync_abort(sync, st, err);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        if (threads[i].started)
            pthread_join(threads[i].id, NULL);
    set_running(sync, false);
    if (sync->waiting)
        arena_free(sync->waiting->arena);

    struct error unsaved;
    set_position(sync, position, clean);
    if (sync_save(sync, &unsaved) != ST_OK)
        log_warning("job", "%s: could not save its position: %s", sync->job->id, unsaved.message);
    if (st == ST_FAILED && sync->feed->lost)
        error_append(err, ". ALTER JOB %s RESYNC copies the data anew", sync->job->id);
    return st;
}

static enum status run(struct job *job, struct error *err)
{
    struct arena *arena = arena_new();
    int failures = job->failures;
    double began = clock_steady();
    enum status st = follow(sync_load(job, arena), err);
    arena_free(arena);
    if (clock_steady() - began < STEADY_SECONDS)
        job->failures = failures;
    /* The next attempt reads the stored source again, which may have the new password by then. */
    return st == ST_FAILED && job->source.stored_name && mongo_refused_login(err) ? ST_RETRY : st;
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
                                         .run = run,
                                         .clean = clean,
                                         .alter = sync_alter,
                                         .show_tables = sync_show_tables};
