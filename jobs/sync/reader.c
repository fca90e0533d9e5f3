#include "jobs/sync/reader.h"

#include "base/clock.h"
#include "base/text.h"
#include "parser/options.h"

#include <math.h>

#define DEFAULT_INTERVAL_SECONDS 0.2
#define SHORTEST_CYCLE_SECONDS 0.01
#define NAP_SECONDS 0.25
/* After so long without a change or a WAIT JOB, each read waits at the source for one. */
#define QUIET_SECONDS 3.0
/* A wait grows with the quiet, from 1 s to this. A WAIT JOB that comes meanwhile waits with it. */
#define LONGEST_POLL_SECONDS 2.0
#define ACKNOWLEDGE_SECONDS 1.0
#define RETAINED_SECONDS 10.0
#define DEFAULT_READ_CHANGES 2000 /* About a megabyte, which stays in the caches. */
/* A batch ends with the read that takes it past one of these. */
#define BATCH_CHANGES 40000
#define BATCH_BYTES (12 * MIB)
#define WHOLE_TRANSACTION_BYTES (48 * MIB) /* A larger transaction shows in parts. */

/* At that moment, the head of the log was at that position. */
struct mark {
    double moment;
    struct position position;
};

struct reader {
    struct sync *sync;
    struct source_connection *source;
    struct subscription subscription;
    struct batch_of_changes *batch;
    struct mark awaited; /* The oldest that has not been reached. Its position is kept. */
    double moment;
    double acknowledged_at;
    double measured_at; /* What the source retains. */
    double busy_at;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct batch_of_changes *waiting;
};

static struct batch_of_changes *batch_new(void)
{
    struct arena *arena = arena_new();
    struct batch_of_changes *batch = ARENA_NEW(arena, struct batch_of_changes);
    batch->arena = arena;
    return batch;
}

static void release(void *resource)
{
    struct reader *reader = resource;
    arena_free(reader->batch->arena);
    arena_free(reader->waiting ? reader->waiting->arena : NULL);
    position_keep(&reader->awaited.position, (struct position){0});
}

struct reader *reader_new(struct sync *sync)
{
    struct source_connection *source =
        sync->ops->connect(sync->arena, &sync->job->source, &sync->halt);
    struct reader *reader = ARENA_NEW(sync->arena, struct reader);
    *reader = (struct reader){sync,
                              source,
                              sync_subscription(sync, sync->arena),
                              batch_new(),
                              .awaited.moment = NO_MOMENT,
                              .moment = NO_MOMENT,
                              .acknowledged_at = NO_MOMENT,
                              .measured_at = NO_MOMENT,
                              .busy_at = clock_steady(),
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    arena_defer(sync->arena, release, reader);
    return reader;
}

/* It is saved from here, since it matters most while ClickHouse holds the job's thread up. */
static enum status note_retained(struct reader *reader, struct arena *arena, struct error *err)
{
    struct sync *sync = reader->sync;
    int64_t bytes;
    if (!sync->ops->retained || clock_steady() - reader->measured_at < RETAINED_SECONDS)
        return ST_OK;
    reader->measured_at = clock_steady();
    TRY(sync->ops->retained(reader->source, arena, &reader->subscription, &bytes, err));
    pthread_mutex_lock(&sync->mutex);
    bool is_news = bytes != json_integer_at(sync->job->notes, RETAINED_COUNTER);
    json_object_set_new(sync->job->notes, RETAINED_COUNTER, json_integer(bytes));
    pthread_mutex_unlock(&sync->mutex);
    return is_news ? sync_save(sync, err) : ST_OK;
}

static enum status acknowledge(struct reader *reader, struct error *err)
{
    struct sync *sync = reader->sync;
    if (!sync->ops->acknowledge || clock_steady() - reader->acknowledged_at < ACKNOWLEDGE_SECONDS)
        return ST_OK;
    struct arena *arena = arena_new();
    enum status st =
        sync->ops->acknowledge(reader->source, sync_read_position(sync, arena, &sync->saved), err);
    if (st == ST_OK)
        st = note_retained(reader, arena, err);
    arena_free(arena);
    reader->acknowledged_at = clock_steady();
    return st;
}

static void reach_mark(struct reader *reader, struct mark mark, bool is_vague)
{
    const struct change_batch *read = &reader->batch->read;
    double moment = mark.moment - read->lag_seconds;
    if (!is_vague && sync_covers(reader->sync, read->through, reader->awaited.position)) {
        moment = fmax(moment, reader->awaited.moment);
        reader->awaited.moment = mark.moment;
        position_keep(&reader->awaited.position, mark.position);
    }
    if (!is_vague && sync_covers(reader->sync, read->through, mark.position))
        moment = mark.moment;
    reader->moment = fmax(reader->moment, moment);
}

/* How many changes come before those of a transaction that may not be whole yet. */
static size_t whole_changes(const struct reader *reader)
{
    const struct change_batch *read = &reader->batch->read;
    size_t count = read->changes.count;
    if (!read->has_more || !count ||
        sync_covers(reader->sync, read->through, read->changes.items[count - 1].at))
        return count;
    const char *last = read->changes.items[count - 1].at.json;
    while (count && string_equal(read->changes.items[count - 1].at.json, last))
        count--;
    return count;
}

static enum status gather(struct reader *reader, struct error *err)
{
    struct sync *sync = reader->sync;
    struct arena *arena = reader->batch->arena;
    struct change_batch *read = &reader->batch->read;
    int64_t count = options_count(sync->job->source.options, "batch_size", DEFAULT_READ_CHANGES);
    if (job_is_awaited(sync->job))
        reader->busy_at = clock_steady();
    double quiet_seconds = clock_steady() - reader->busy_at;
    bool is_quiet = quiet_seconds >= QUIET_SECONDS;
    if (is_quiet) {
        read->wait_seconds = fmin(quiet_seconds / QUIET_SECONDS, LONGEST_POLL_SECONDS);
        TRY(acknowledge(reader, err));
        TRY(sync->ops->read(reader->source, arena, count, read, err));
        read->wait_seconds = 0;
    }
    double moment = clock_steady();
    struct log_head head;
    read->is_awaited = job_is_awaited(sync->job);
    TRY(sync->ops->now(reader->source, arena, &head, err));
    bool is_at_head = is_quiet && !read->is_awaited && !read->changes.count && !head.is_vague &&
                      sync_covers(sync, read->through, head.position);
    for (bool more = !is_at_head; more;) {
        size_t before = read->changes.count;
        TRY(acknowledge(reader, err));
        TRY(sync->ops->read(reader->source, arena, count, read, err));
        if (read->changes.count >= BATCH_CHANGES || read->bytes >= BATCH_BYTES)
            more = read->changes.count && read->bytes < WHOLE_TRANSACTION_BYTES &&
                   !whole_changes(reader);
        else
            more = read->has_more || (read->changes.count > before &&
                                      !sync_covers(sync, read->through, head.position));
    }
    if (read->changes.count)
        reader->busy_at = clock_steady();
    reach_mark(reader, (struct mark){moment, head.position}, head.is_vague);
    return ST_OK;
}

static struct span span_copy(struct arena *arena, struct span span)
{
    return (struct span){arena_copy(arena, span.data, span.size), span.size};
}

/* Starts the next batch with the changes that must wait for it, and returns the finished one. */
static struct batch_of_changes *finish(struct reader *reader)
{
    size_t whole = whole_changes(reader);
    struct batch_of_changes *batch = reader->batch, *next = reader->batch = batch_new();
    struct changes *changes = &batch->read.changes;
    whole = whole ? whole : changes->count;
    for (size_t i = whole; i < changes->count; i++) {
        struct change change = changes->items[i];
        change.at.json = arena_strdup(next->arena, change.at.json);
        change.table = span_copy(next->arena, change.table);
        change.row = span_copy(next->arena, change.row);
        next->read.bytes += change.row.size;
        PUSH(next->arena, next->read.changes, change);
    }
    changes->count = whole;
    batch->moment = reader->moment;
    return batch;
}

static void nap(struct reader *reader)
{
    struct timespec until = clock_timespec(clock_steady() + NAP_SECONDS);
    pthread_cond_clockwait(&reader->changed, &reader->mutex, CLOCK_MONOTONIC, &until);
}

struct batch_of_changes *reader_take(struct reader *reader)
{
    pthread_mutex_lock(&reader->mutex);
    while (!reader->waiting && !stop_requested(&reader->sync->halt))
        pthread_cond_wait(&reader->changed, &reader->mutex);
    struct batch_of_changes *batch = reader->waiting;
    reader->waiting = NULL;
    pthread_cond_broadcast(&reader->changed);
    pthread_mutex_unlock(&reader->mutex);
    return batch;
}

void reader_wake(struct reader *reader)
{
    pthread_mutex_lock(&reader->mutex);
    pthread_cond_broadcast(&reader->changed);
    pthread_mutex_unlock(&reader->mutex);
}

static enum status deliver(struct reader *reader, struct batch_of_changes *batch, struct error *err)
{
    enum status st = ST_OK;
    pthread_mutex_lock(&reader->mutex);
    reader->waiting = batch;
    pthread_cond_broadcast(&reader->changed);
    while (st == ST_OK && reader->waiting && !stop_requested(&reader->sync->halt)) {
        nap(reader);
        pthread_mutex_unlock(&reader->mutex);
        st = acknowledge(reader, err);
        pthread_mutex_lock(&reader->mutex);
    }
    pthread_mutex_unlock(&reader->mutex);
    return st;
}

/* Writing once an interval is what keeps small inserts from making too many parts. */
static double interval_of(const struct sync *sync)
{
    return options_seconds(sync->job->source.options, "interval",
                           fmax(DEFAULT_INTERVAL_SECONDS, sync->pause_seconds));
}

static enum status rest(struct reader *reader, double began, bool has_more, struct error *err)
{
    struct sync *sync = reader->sync;
    TRY(stop_sleep(&sync->halt, began + SHORTEST_CYCLE_SECONDS - clock_steady(), err));
    for (double left; !has_more && (left = began + interval_of(sync) - clock_steady()) > 0 &&
                      !stop_requested(&sync->halt);) {
        TRY(acknowledge(reader, err));
        if (!job_is_awaited(sync->job))
            TRY(job_idle(sync->job, fmin(left, NAP_SECONDS), err));
        else if (sync_is_whole(sync))
            break;
        else
            clock_sleep(SHORTEST_CYCLE_SECONDS);
    }
    return ST_OK;
}

enum status reader_run(struct reader *reader, struct error *err)
{
    struct position from =
        sync_read_position(reader->sync, reader->batch->arena, &reader->sync->position);
    TRY(reader->sync->ops->subscribe(reader->source, &reader->subscription, from, err));
    for (;;) {
        double began = clock_steady();
        TRY(gather(reader, err));
        bool has_more = reader->batch->read.has_more;
        TRY(deliver(reader, finish(reader), err));
        TRY(rest(reader, began, has_more, err));
    }
}
