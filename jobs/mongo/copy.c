#include "jobs/mongo/copy.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "connectors/mongo/storage_order.h"
#include "parser/options.h"

#define DEFAULT_PARALLELISM 3
#define RANGES_PER_HAND 3
#define DOCUMENTS_PER_RANGE 4000 /* At least, unless fewer fill a chunk. */
#define FIRST_ROUND_SECONDS 1.0
#define LATER_ROUND_SECONDS 15.0

struct stretch {
    struct range range;
    struct buffer *position; /* Holds range.from once it has moved. */
    bool taken;
    bool done;
};

/* What a hand is in the middle of. */
struct reading {
    struct arena *arena;
    struct stretch *stretch;
    struct scan *scan;
};

struct copy_state {
    pthread_mutex_t mutex;
    struct {
        struct stretch *items;
        size_t count;
    } stretches;
    struct storage_order order;
    struct reading *readings;
    double deadline; /* Of the last round; 0 before the first. */
    atomic_bool failed;
};

/* Of all copies. Their chunks share one amount of memory. */
static atomic_size_t busy_hands;

size_t copy_parallelism(struct options options)
{
    return (size_t)BSON_MIN(options_count(options, "parallelism", DEFAULT_PARALLELISM), MAX_HANDS);
}

static struct span bound_from_hex(struct arena *arena, const json_t *text)
{
    size_t size = json_string_length(text) / 2;
    const char *digits = json_string_value(text);
    char *bytes = arena_alloc(arena, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(hex_digit_value(digits[2 * i]) * 16 + hex_digit_value(digits[2 * i + 1]));
    return (struct span){bytes, size};
}

json_t *copy_save(const struct copy *copy)
{
    struct arena *arena = arena_new();
    json_t *saved = json_array();
    EACH (stretch, copy->state->stretches) {
        struct range range = stretch->range;
        if (!stretch->done)
            json_array_append_new(
                saved, json_pack("[sss?]", string_hex(arena, range.from.data, range.from.size),
                                 string_hex(arena, range.to.data, range.to.size),
                                 copy->state->order.identity));
    }
    arena_free(arena);
    return saved;
}

static enum status find_ranges(struct copy *copy, struct arena *arena, const json_t *saved,
                               struct ranges *ranges, struct error *err)
{
    struct mongo *mongo = copy->hands[0]->mongo;
    struct storage_order *order = &copy->state->order;
    const char *identity = json_string_value(json_array_get(json_array_get(saved, 0), 2));
    if (saved ? identity != NULL : copy->can_start_over)
        TRY(storage_order_of(mongo, arena, &copy->collection, copy->point, order, err));
    copy->started_over = identity && !string_equal(identity, order->identity);
    if (saved && !copy->started_over) {
        size_t index;
        json_t *bounds;
        json_array_foreach (saved, index, bounds)
            PUSH(arena, *ranges,
                 (struct range){bound_from_hex(arena, json_array_get(bounds, 0)),
                                bound_from_hex(arena, json_array_get(bounds, 1))});
        return ST_OK;
    }
    /* Where servers take turns, the second try must be one that can go on anywhere. */
    if (copy->started_over)
        order->identity = NULL;
    size_t documents = (size_t)copy->collection.count;
    size_t most = 1 + BSON_MAX(documents / DOCUMENTS_PER_RANGE,
                               documents * copy->document_size / CHUNK_BYTES);
    size_t count = copy->hand_count > 1 ? BSON_MIN(most, copy->hand_count * RANGES_PER_HAND) : 1;
    if (!order->identity)
        return collection_split(mongo, arena, &copy->collection, count, ranges, err);
    *ranges = storage_order_split(arena, order, count);
    return ST_OK;
}

enum status copy_begin(struct copy *copy, struct arena *arena, const json_t *saved,
                       struct error *err)
{
    struct copy_state *state = copy->state = ARENA_NEW(arena, struct copy_state);
    struct ranges ranges = {0};
    *state = (struct copy_state){.mutex = PTHREAD_MUTEX_INITIALIZER};
    TRY(find_ranges(copy, arena, saved, &ranges, err));
    EACH (range, ranges)
        PUSH(arena, state->stretches,
             (struct stretch){*range, buffer_in_arena(arena), false, false});
    state->readings = ARENA_ARRAY(arena, struct reading, copy->hand_count);
    for (size_t i = 0; i < copy->hand_count; i++)
        state->readings[i].arena = arena_child(arena);
    copy->done = !ranges.count;
    return ST_OK;
}

static bool take_stretch(struct copy *copy, struct hand *hand, struct reading *reading)
{
    struct copy_state *state = copy->state;
    pthread_mutex_lock(&state->mutex);
    EACH (stretch, state->stretches) {
        if (!reading->stretch && !stretch->taken) {
            stretch->taken = true;
            reading->stretch = stretch;
        }
    }
    pthread_mutex_unlock(&state->mutex);
    if (!reading->stretch)
        return false;
    struct range range = reading->stretch->range;
    reading->scan =
        state->order.identity
            ? scan_records(hand->mongo, reading->arena, copy->collection.name, &state->order, range,
                           copy->point)
            : scan_range(hand->mongo, reading->arena, &copy->collection, range, copy->point);
    reading->scan->batch_size = options_count(copy->sink->options, "batch_size", 0);
    return true;
}

static enum status copy_chunk(struct copy *copy, struct hand *hand, struct reading *reading,
                              struct error *err)
{
    struct stretch *stretch = reading->stretch;
    struct documents chunk;
    size_t sharing = busy_hands;
    sharing = BSON_MAX(sharing, DEFAULT_PARALLELISM);
    size_t room = CHUNK_BYTES * DEFAULT_PARALLELISM / sharing;
    size_t most = copy->chunk_documents
                      ? (size_t)copy->chunk_documents
                      : 1 + (sink_capacity(copy->sink) - 1) * DEFAULT_PARALLELISM / sharing;
    TRY(scan_next(reading->scan, hand->scratch, hand->store, most, room, &chunk, err));
    if (chunk.count)
        TRY(copy->write(copy->context, hand, chunk, err));

    int64_t bytes = (int64_t)documents_size(chunk);
    pthread_mutex_lock(&copy->state->mutex);
    if (copy->report)
        copy->report(copy->context, (int64_t)chunk.count, bytes);
    pthread_mutex_unlock(&copy->state->mutex);

    struct span position = scan_position(reading->scan, hand->scratch);
    stretch->position->size = 0;
    buffer_append(stretch->position, position.data, position.size);
    stretch->range.from = buffer_span(stretch->position);
    stretch->done = reading->scan->done;
    if (stretch->done) {
        arena_reset(reading->arena);
        *reading = (struct reading){.arena = reading->arena};
    }
    return ST_OK;
}

static enum status copy_share(void *context, size_t index, struct error *err)
{
    struct copy *copy = context;
    struct copy_state *state = copy->state;
    struct hand *hand = copy->hands[index];
    struct reading *reading = &state->readings[index];
    enum status st = ST_OK;
    while (st == ST_OK && !state->failed && (reading->scan || take_stretch(copy, hand, reading))) {
        st = copy_chunk(copy, hand, reading, err);
        arena_reset(hand->scratch);
        if (clock_steady() >= state->deadline)
            break;
    }
    if (st != ST_OK)
        state->failed = true;
    return st;
}

/* Each publication also sets off merges, which slow the rest of the copy down. */
double copy_round_seconds(const struct copy *copy)
{
    if (copy->collection.is_view)
        return WHOLE_COPY_SECONDS;
    return copy->state->deadline > 0 ? LATER_ROUND_SECONDS : FIRST_ROUND_SECONDS;
}

enum status copy_round(struct copy *copy, double seconds, struct error *err)
{
    struct copy_state *state = copy->state;
    state->deadline = clock_steady() + seconds;
    size_t count = BSON_MIN(copy->hand_count, state->stretches.count);
    busy_hands += count;
    enum status st = run_shares(count, copy_share, copy, err);
    busy_hands -= count;
    TRY(st);
    copy->done = true;
    EACH (stretch, state->stretches)
        copy->done &= stretch->done;
    return ST_OK;
}
