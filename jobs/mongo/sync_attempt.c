/* One attempt of a sync: its threads, the loop that applies batches, and its visitors. */
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "jobs/mongo/copy.h"
#include "jobs/mongo/sync.h"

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
        sync_set_position(sync, *position = through, false);

        if (moment > NO_MOMENT && (!sync->reported || job_is_awaited(sync->job)) &&
            sync_is_whole(sync))
            TRY(sync_check(sync, hands[0], err));
        bool whole = sync_is_whole(sync);
        bool is_due =
            (whole && job_is_awaited(sync->job)) || clock_steady() - saved_at >= SAVE_SECONDS;
        if ((through != saved || had_events || !saved_at) && is_due) {
            TRY(sync_save(sync, err));
            saved = through;
            saved_at = clock_steady();
        }
        if (whole && moment > NO_MOMENT) {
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
    sync_set_position(sync, sync->feed->through, false);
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
    sync_set_position(sync, position, clean);
    if (sync_save(sync, &unsaved) != ST_OK)
        log_warning("job", "%s: could not save its position: %s", sync->job->id, unsaved.message);
    if (st == ST_FAILED && sync->feed->lost)
        error_append(err, ". ALTER JOB %s RESYNC copies the data anew", sync->job->id);
    return st;
}

enum status sync_run(struct job *job, struct error *err)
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
