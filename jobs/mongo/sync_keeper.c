/* The keeper thread: builds tables and copies collections into them, one at a time. */
#include "base/error.h"
#include "base/text.h"
#include "jobs/mongo/copy.h"
#include "jobs/mongo/sync.h"
#include "parser/quote.h"

#include <inttypes.h>

#define IDLE_SECONDS 0.02
#define PURGE_TICKS 10

struct keeper {
    struct sync *sync;
    struct hand *hands[MAX_HANDS];
    size_t hand_count;
    struct synced_member *member;
    struct copy copy;
    bool resumed;
    atomic_bool met_documents; /* In a collection that was taken to be empty. */
};

static bool is_called_off(const struct keeper *keeper)
{
    return keeper->member->state != MEMBER_COPYING || keeper->met_documents;
}

static enum status write_chunk(void *context, struct hand *hand, struct documents documents,
                               struct error *err)
{
    struct keeper *keeper = context;
    struct synced_member *member = keeper->member;
    struct target *target = member->target;
    enum status st;
    if (target->blank)
        keeper->met_documents = true;
    if (is_called_off(keeper))
        return error_stopped(err);
    if (target->versioned) {
        struct write write = {
            .rows = documents, .collection = member->collection, .version = member->copy_version};
        st = sink_write(target->sink, hand, write, err);
    } else {
        pthread_mutex_lock(&target->turn);
        st = member_append(member, hand, documents, keeper->resumed || member->overlapped, err);
        pthread_mutex_unlock(&target->turn);
    }
    TRY(st);
    member->rows += (int64_t)documents.count;
    target_account(target, hand, (int64_t)documents.count, (int64_t)documents_size(documents));
    pthread_mutex_lock(&keeper->sync->mutex);
    int64_t total = keeper->copy.collection.count;
    job_report(keeper->sync->job, keeper->sync->job->counts,
               total ? (double)member->rows / (double)total : 0);
    pthread_mutex_unlock(&keeper->sync->mutex);
    return ST_OK;
}

/* Removes the rows that the copy did not bring again, and those of its own that a change overtook
 * before they were there to be replaced. */
static enum status tidy_copy(struct synced_member *member, struct hand *hand, struct error *err)
{
    struct arena *arena = hand->scratch;
    struct target *target = member->target;
    uint64_t version = member->copy_version;
    if (version)
        TRY(member_bury(member, hand, arena_printf(arena, "_version < %" PRIu64, version),
                        (struct documents){0}, version - 1, err));
    if (!target->versioned || target->blank || !(target->has_placement || target->twins))
        return ST_OK;
    const char *overtaken = arena_printf(arena,
                                         "_version = %" PRIu64 " AND _id GLOBAL IN "
                                         "(SELECT _id FROM %s WHERE %s AND _version > %" PRIu64 ")",
                                         version, sql_table(arena, target->sink->table.name),
                                         member_condition(member, arena), version);
    return member_bury(member, hand, overtaken, (struct documents){0}, version + 1, err);
}

/* With the target's turn. */
static enum status record_round(struct keeper *keeper, struct error *err)
{
    struct synced_member *member = keeper->member;
    struct hand *hand = keeper->hands[0];
    if (is_called_off(keeper))
        return error_stopped(err);
    if (keeper->copy.done) {
        TRY(tidy_copy(member, hand, err));
        TRY(target_check_rows(member->target, hand, err));
        TRY(sync_now(keeper->sync, hand, &member->ahead_until, err));
        member->state = MEMBER_LIVE;
    }
    json_t *old = member->ranges;
    member->ranges = keeper->copy.done ? NULL : copy_save(&keeper->copy);
    target_record(member->target);
    json_decref(old);
    return sync_save(keeper->sync, err);
}

static enum status copy_rounds(struct keeper *keeper, struct arena *arena, const json_t *ranges,
                               struct error *err)
{
    struct synced_member *member = keeper->member;
    struct copy *copy = &keeper->copy;
    TRY(collection_describe(keeper->hands[0]->mongo, arena, member->collection, &copy->collection,
                            err));
    TRY(copy_begin(copy, arena, ranges, err));
    do {
        TRY(copy_round(copy, copy_round_seconds(copy), err));
        pthread_mutex_lock(&member->target->turn);
        enum status st = record_round(keeper, err);
        pthread_mutex_unlock(&member->target->turn);
        TRY(st);
    } while (!copy->done);
    return ST_OK;
}

/* Called with the target's turn, which it lets go meanwhile. */
static enum status copy_member(struct keeper *keeper, struct synced_member *member,
                               struct error *err)
{
    struct target *target = member->target;
    struct arena *arena = arena_new();
    json_t *ranges = json_owned(arena, json_deep_copy(member->ranges));
    keeper->member = member;
    keeper->met_documents = false;
    keeper->resumed = !member->began_here;
    keeper->copy = (struct copy){.sink = target->sink,
                                 .point = sync_read_point(keeper->sync, member->since),
                                 .write = write_chunk,
                                 .context = keeper,
                                 .can_start_over = true,
                                 .hand_count = keeper->hand_count,
                                 .hands = keeper->hands};
    pthread_mutex_unlock(&target->turn);
    enum status st = copy_rounds(keeper, arena, ranges, err);
    arena_free(arena);
    pthread_mutex_lock(&target->turn);
    if (keeper->met_documents)
        target_rebuild(target, true);
    return is_called_off(keeper) && member->state != MEMBER_LIVE ? ST_OK : st;
}

static struct synced_member *member_in(const struct target *target, enum member_state state)
{
    EACH (member, target->members)
        if ((*member)->state == state)
            return *member;
    return NULL;
}

/* Does the next thing that the target needs, with its turn. */
static enum status advance(struct keeper *keeper, struct target *target, bool *idle,
                           struct error *err)
{
    struct hand *hand = keeper->hands[0];
    struct synced_member *waiting = member_in(target, MEMBER_WAITING),
                         *copying = member_in(target, MEMBER_COPYING);
    *idle = member_in(target, MEMBER_FAILED) ||
            !(target->needs_build || waiting || copying || target->shadowed);
    if (*idle)
        return ST_OK;
    job_phase(keeper->sync->job, "copying");
    if (target->needs_build)
        return target_build(target, hand, NULL, err);
    TRY(target_open(target, hand, err));
    if (waiting) {
        TRY(member_begin_copy(waiting, hand, true, err));
        target_record(target);
        return sync_save(keeper->sync, err);
    }
    if (copying)
        return copy_member(keeper, copying, err);
    return target->shadowed ? target_swap(target, hand, err) : ST_OK;
}

static enum status do_chores(struct keeper *keeper, struct error *err)
{
    struct sync *sync = keeper->sync;
    struct targets targets = sync_targets(sync);
    EACH (each, targets) {
        struct target *target = *each;
        for (bool idle = false; !idle; arena_reset(keeper->hands[0]->scratch)) {
            if (stop_requested(&sync->halt))
                return error_stopped(err);
            pthread_mutex_lock(&target->turn);
            enum status st = target_settle(target, advance(keeper, target, &idle, err), err);
            pthread_mutex_unlock(&target->turn);
            TRY(st);
        }
    }
    return ST_OK;
}

static enum status keep_with_hands(struct keeper *keeper, struct error *err)
{
    struct sync *sync = keeper->sync;
    struct arena *arena = arena_new();
    for (size_t i = 0; i == 0 || i < keeper->hand_count; i++)
        keeper->hands[i] = sync_new_hand(sync, arena, &sync->halt, APPLYING_HANDS + i);
    enum status st = ST_OK;
    while (st == ST_OK && atomic_exchange(&sync->has_chores, false))
        st = do_chores(keeper, err);
    arena_free(arena); /* A copy's buffers are large, and seldom needed. */
    if (st == ST_OK)
        job_phase(sync->job, "streaming");
    return st;
}

static enum status purge_all(struct sync *sync, struct hand *hand, struct error *err)
{
    struct targets targets = sync_targets(sync);
    EACH (target, targets) {
        if (!sync->has_chores)
            TRY(target_purge(*target, hand, err));
        arena_reset(hand->scratch);
    }
    return ST_OK;
}

enum status sync_keep(struct sync *sync, struct error *err)
{
    struct keeper keeper = {sync, .hand_count = copy_parallelism(sync->job->source.options)};
    struct arena *arena = arena_new();
    struct hand *purger = sync_new_hand(sync, arena, &sync->halt, APPLYING_HANDS);
    enum status st = ST_OK;
    for (unsigned tick = 1; st == ST_OK; tick++) {
        if (sync->has_chores)
            st = keep_with_hands(&keeper, err);
        else
            st = tick % PURGE_TICKS ? stop_sleep(&sync->halt, IDLE_SECONDS, err)
                                    : purge_all(sync, purger, err);
    }
    arena_free(arena);
    return st;
}
