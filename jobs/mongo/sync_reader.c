/* The reader thread: gathers events into batches, one ahead of the thread that applies them.
 * A batch ends with the reply that takes it past its limit, and a reply has up to 16 MiB. */
#include "base/clock.h"
#include "base/error.h"
#include "jobs/mongo/sync.h"
#include "parser/options.h"

#define DEFAULT_INTERVAL_SECONDS 0.2
#define SHORTEST_CYCLE_SECONDS 0.01
#define NAP_SECONDS 0.05
#define DEFAULT_FETCH_EVENTS 2000 /* About a megabyte, which stays in the caches. */
#define BATCH_EVENTS 40000
#define BATCH_BYTES (12 * MIB) /* Less than a full reply, so that one of those is enough. */
#define WHOLE_TRANSACTION_BYTES (48 * MIB) /* A larger transaction shows in parts. */
#define LARGE_REPLY_BYTES (4 * MIB)

/* At that moment, the source's newest change had that time. */
struct mark {
    double moment;
    uint64_t time;
};

struct reader {
    struct sync *sync;
    struct feed *feed;
    int64_t fetch_events;
    struct batch *batch;
    size_t bytes;
    bool behind;         /* The last reply was full. */
    struct mark awaited; /* The oldest that the feed has not reached. */
    double moment;
};

static struct batch *batch_new(void)
{
    struct arena *arena = arena_new();
    struct batch *batch = ARENA_NEW(arena, struct batch);
    batch->arena = arena;
    return batch;
}

static void reach_mark(struct reader *reader, struct mark mark, const struct server_state *server)
{
    uint64_t through = reader->feed->through;
    /* mongos knows of no newest change. But changes are stamped with the second on the clock. */
    double latest_second = (double)SECOND_OF_TIME(server->latest);
    double now = latest_second > server->wall_clock ? latest_second + 1 : server->wall_clock;
    double moment = mark.moment - BSON_MAX(now - (double)SECOND_OF_TIME(through), 0);
    if (server->deployment != DEPLOYMENT_SHARDED) {
        if (through >= reader->awaited.time) {
            moment = BSON_MAX(moment, reader->awaited.moment);
            reader->awaited = mark;
        }
        moment = through >= mark.time ? mark.moment : moment;
    }
    reader->moment = BSON_MAX(reader->moment, moment);
}

/* How many events come before those of a transaction that may not be whole yet. */
static size_t whole_events(const struct reader *reader)
{
    struct events events = reader->batch->events;
    while (reader->behind && events.count &&
           events.items[events.count - 1].time > reader->feed->through)
        events.count--;
    return events.count;
}

static enum status gather(struct reader *reader, struct error *err)
{
    struct batch *batch = reader->batch;
    struct server_state server;
    struct mark mark = {clock_steady(), 0};
    TRY(feed_clock(reader->feed, &server, err));
    mark.time = server.latest;
    for (bool more = true; more;) {
        size_t events = batch->events.count, bytes = reader->bytes;
        TRY(feed_read(reader->feed, batch->arena, reader->fetch_events, &batch->events,
                      &reader->bytes, err));
        events = batch->events.count - events;
        reader->behind =
            (int64_t)events >= reader->fetch_events || reader->bytes - bytes >= LARGE_REPLY_BYTES;
        if (batch->events.count >= BATCH_EVENTS || reader->bytes >= BATCH_BYTES)
            more = batch->events.count && !whole_events(reader) &&
                   reader->bytes < WHOLE_TRANSACTION_BYTES;
        else
            more = reader->behind || (events && reader->feed->through < mark.time);
    }
    reach_mark(reader, mark, &server);
    return ST_OK;
}

/* Starts the next batch with the events that must wait for it, and returns the finished one. */
static struct batch *finish(struct reader *reader)
{
    size_t whole = whole_events(reader);
    struct batch *batch = reader->batch, *next = reader->batch = batch_new();
    whole = whole ? whole : batch->events.count;
    reader->bytes = 0;
    for (size_t i = whole; i < batch->events.count; i++) {
        struct event event = batch->events.items[i];
        event.collection = document_copy(next->arena, event.collection);
        event.document = document_copy(next->arena, event.document);
        reader->bytes += event.document.size;
        PUSH(next->arena, next->events, event);
    }
    batch->events.count = whole;
    batch->through = reader->feed->through;
    batch->moment = reader->moment;
    return batch;
}

static void hand_over(struct sync *sync, struct batch *batch)
{
    pthread_mutex_lock(&sync->mutex);
    sync->waiting = batch;
    pthread_cond_broadcast(&sync->changed);
    while (sync->waiting && !stop_requested(&sync->halt))
        pthread_cond_wait(&sync->changed, &sync->mutex);
    pthread_mutex_unlock(&sync->mutex);
}

/* Writing once an interval is what keeps small inserts from making too many parts. */
static enum status rest(struct sync *sync, double began, double interval, struct error *err)
{
    TRY(stop_sleep(&sync->halt, began + SHORTEST_CYCLE_SECONDS - clock_steady(), err));
    for (double left;
         (left = began + interval - clock_steady()) > 0 && !stop_requested(&sync->halt);) {
        if (!job_is_awaited(sync->job))
            TRY(job_idle(sync->job, BSON_MIN(left, NAP_SECONDS), err));
        else if (sync_is_whole(sync))
            break;
        else
            clock_sleep(SHORTEST_CYCLE_SECONDS);
    }
    return ST_OK;
}

enum status sync_read(struct sync *sync, struct error *err)
{
    struct options options = sync->job->source.options;
    struct reader reader = {.sync = sync,
                            .feed = sync->feed,
                            .fetch_events =
                                options_count(options, "batch_size", DEFAULT_FETCH_EVENTS),
                            .batch = batch_new(),
                            .awaited.moment = NO_MOMENT,
                            .moment = NO_MOMENT};
    double interval = options_seconds(options, "interval", DEFAULT_INTERVAL_SECONDS);
    enum status st = ST_OK;
    while (st == ST_OK) {
        double began = clock_steady();
        if ((st = gather(&reader, err)) != ST_OK)
            break;
        hand_over(sync, finish(&reader));
        st = rest(sync, began, reader.behind ? 0 : interval, err);
    }
    arena_free(reader.batch->arena);
    return st;
}
