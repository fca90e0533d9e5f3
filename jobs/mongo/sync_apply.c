/* A batch of events to the members that it concerns, several tables at a time. */
#include "base/error.h"
#include "base/text.h"
#include "connectors/mongo/extended_json.h"
#include "jobs/mongo/sync.h"
#include "parser/quote.h"

#define KEYS_PER_LOOK_UP 1000

struct delivery {
    struct synced_member *member;
    struct events events;
};

struct round {
    struct sync *sync;
    struct hand **hands;
    struct {
        struct delivery *items;
        size_t count;
    } deliveries;
    atomic_size_t taken;
};

enum status sync_now(struct sync *sync, struct hand *hand, uint64_t *now, struct error *err)
{
    struct server_state state;
    TRY(mongo_server_state(hand->mongo, &state, err));
    uint64_t newest = sync->newest;
    *now = BSON_MAX(state.latest, newest);
    return ST_OK;
}

static enum status refuse_change(const struct synced_member *member, struct arena *arena,
                                 const struct event *event, struct error *err)
{
    struct element id = member_of(event->document, "_id");
    const char *what = event->kind == EVENT_RESET
                           ? "it was dropped or renamed"
                           : arena_printf(arena, "document %s was %s", element_describe(arena, &id),
                                          event->kind == EVENT_UPDATE ? "updated" : "deleted");
    return error_set(err, CH_INCORRECT_DATA,
                     "%s is a MergeTree, which follows only inserts, but in %s %s. Sync it into a "
                     "ReplacingMergeTree, the default, or copy it anew with ALTER JOB %s RESYNC",
                     plain_table(arena, member->target->name), member->collection, what,
                     member->target->sync->job->id);
}

static enum status append_looked_up(struct synced_member *member, struct hand *hand,
                                    struct documents keys, struct error *err)
{
    struct sync *sync = member->target->sync;
    struct arena *arena = arena_child(hand->scratch);
    for (size_t first = 0; first < keys.count; first += KEYS_PER_LOOK_UP) {
        struct documents some = {keys.items + first,
                                 BSON_MIN(KEYS_PER_LOOK_UP, keys.count - first)},
                         chunk;
        struct scan *scan = scan_keys(hand->mongo, hand->scratch, member->collection, some,
                                      sync_read_point(sync, sync->newest), false);
        for (; !scan->done; arena_reset(arena)) {
            TRY(scan_next(scan, arena, hand->store, SIZE_MAX, CHUNK_BYTES, &chunk, err));
            TRY(member_append(member, hand, chunk, true, err));
        }
    }
    return ST_OK;
}

static enum status append_inserts(struct synced_member *member, struct hand *hand,
                                  struct events events, struct error *err)
{
    struct documents whole = {0}, keys = {0};
    const struct event *event = events.items, *end = events.items + events.count;
    for (; event < end && event->kind == EVENT_INSERT; event++) {
        if (event->needs_look_up)
            PUSH(hand->scratch, keys, event->document);
        else
            PUSH(hand->scratch, whole, event->document);
    }
    /* Even after a clean stop, a large transaction may have been applied in part. */
    bool may_repeat =
        member->state == MEMBER_COPYING ||
        events.items[0].time <= BSON_MAX(member->ahead_until, member->target->sync->server.latest);
    member->overlapped = true;
    TRY(member_append(member, hand, whole, may_repeat, err));
    TRY(append_looked_up(member, hand, keys, err));
    return event < end ? refuse_change(member, hand->scratch, event, err) : ST_OK;
}

static enum status deliver(struct synced_member *member, struct hand *hand, struct events events,
                           struct error *err)
{
    struct target *target = member->target;
    while (events.count && events.items[0].time <= member->since)
        events = (struct events){events.items + 1, events.count - 1};
    if (!events.count || (member->state != MEMBER_COPYING && member->state != MEMBER_LIVE))
        return ST_OK;
    bool is_reset = false;
    int64_t bytes = 0;
    EACH (event, events) {
        is_reset |= event->kind == EVENT_RESET;
        bytes += (int64_t)event->document.size;
    }
    if (target->blank || (is_reset && target->versioned)) {
        member_recopy(member);
        return ST_OK;
    }
    TRY(target_open(target, hand, err));
    TRY(target_check(target, hand, err));
    TRY(target->versioned ? member_write_changes(member, hand, events, false, err)
                          : append_inserts(member, hand, events, err));
    member->rows += (int64_t)events.count;
    target_record(target);
    target_account(target, hand, (int64_t)events.count, bytes);
    return ST_OK;
}

void target_account(struct target *target, struct hand *hand, int64_t rows, int64_t bytes)
{
    struct sync *sync = target->sync;
    pthread_rwlock_rdlock(&target->sink->lock);
    const char *skipped = target->sink->plan.skipped;
    if (skipped)
        sync_note(sync, target->name.table,
                  arena_printf(hand->scratch, "skipped fields that %s lacks: %s",
                               target->name.table, skipped));
    const char *unseen = target->sink->plan.unseen;
    sync_note(sync, arena_printf(hand->scratch, "unseen in %s", target->name.table),
              unseen ? arena_printf(hand->scratch, "%s: %s", target->name.table, unseen) : NULL);
    pthread_rwlock_unlock(&target->sink->lock);
    pthread_mutex_lock(&sync->mutex);
    sync->job->counts.rows += rows;
    sync->job->counts.bytes += bytes;
    hand_in_tallies(hand, sync->job->notes);
    pthread_mutex_unlock(&sync->mutex);
}

static enum status deliver_share(void *context, size_t index, struct error *err)
{
    struct round *round = context;
    struct hand *hand = round->hands[index];
    for (size_t next; (next = round->taken++) < round->deliveries.count;) {
        struct delivery *delivery = &round->deliveries.items[next];
        struct target *target = delivery->member->target;
        pthread_mutex_lock(&target->turn);
        enum status st =
            target_settle(target, deliver(delivery->member, hand, delivery->events, err), err);
        pthread_mutex_unlock(&target->turn);
        arena_reset(hand->scratch);
        TRY(st);
    }
    return ST_OK;
}

/* A collection that only appears in order to vanish gets no table. */
static enum status find_member(struct round *round, struct arena *arena, const struct event *event,
                               struct synced_member **member, struct error *err)
{
    const char *name = arena_copy(arena, event->collection.data, event->collection.size);
    struct collection collection = {.exists = true};
    if (sync_admits(round->sync, name)) {
        if (event->kind == EVENT_RESET)
            TRY(collection_describe(round->hands[0]->mongo, arena, name, &collection, err));
        if (collection.exists)
            sync_discover(round->sync, name);
    }
    *member = sync_member(round->sync, name);
    return ST_OK;
}

enum status sync_apply(struct sync *sync, struct hand **hands, const struct batch *batch,
                       struct error *err)
{
    struct arena *arena = batch->arena;
    struct round round = {sync, hands, {0}, 0};
    struct {
        size_t *items; /* By member: its place among the deliveries, plus one. */
        size_t count;
    } places = {0};
    struct synced_member *member = NULL;
    if (!batch->events.count)
        return ST_OK;
    sync->newest = batch->events.items[batch->events.count - 1].time;
    EACH (event, batch->events) {
        if (!member || !spans_equal(event->collection, event[-1].collection))
            TRY(find_member(&round, arena, event, &member, err));
        if (!member)
            continue;
        while (places.count <= member->number)
            PUSH(arena, places, 0);
        if (!places.items[member->number]) {
            PUSH(arena, round.deliveries, (struct delivery){member, {0}});
            places.items[member->number] = round.deliveries.count;
        }
        struct delivery *delivery = &round.deliveries.items[places.items[member->number] - 1];
        PUSH(arena, delivery->events, *event);
    }
    return run_shares(BSON_MIN(round.deliveries.count, APPLYING_HANDS), deliver_share, &round, err);
}
