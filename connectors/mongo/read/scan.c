/* A cursor's documents in chunks of a bounded size. */
#include "connectors/mongo/bson/extended_json.h"
#include "connectors/mongo/bson/key.h"
#include "connectors/mongo/read/collection.h"
#include "connectors/mongo/read/storage_order.h"

#define FIRST_BATCH 64
#define REPLY_BYTES MIB /* Small enough to stay in the processors' caches on both sides. */

static void release(void *resource)
{
    struct scan *scan = resource;
    cursor_close(&scan->cursor);
    bson_destroy(scan->opening);
    buffer_free(&scan->held);
}

struct scan *scan_new(struct mongo *mongo, struct arena *arena, const char *collection,
                      struct read_point point, bool ordered)
{
    struct scan *scan = ARENA_NEW(arena, struct scan);
    *scan = (struct scan){.cursor = {mongo, mongo->place.database, collection, 0, 0, {0}},
                          .point = point,
                          .ordered = ordered,
                          .reply_arena = arena_child(arena),
                          .opening = find_command(mongo, collection, point)};
    BSON_APPEND_INT32(scan->opening, "batchSize", FIRST_BATCH);
    if (ordered)
        BCON_APPEND(scan->opening, "sort", "{", "_id", BCON_INT32(1), "}");
    arena_defer(arena, release, scan);
    return scan;
}

struct scan *scan_range(struct mongo *mongo, struct arena *arena,
                        const struct collection *collection, struct range range,
                        struct read_point point)
{
    struct scan *scan = scan_new(mongo, arena, collection->name, point, !collection->is_view);
    if (collection->is_view)
        return scan;
    BCON_APPEND(scan->opening, "hint", "{", "_id", BCON_INT32(1), "}");
    if (range.from.size)
        document_append(scan->opening, "min", range.from);
    /* With or without a max, a scan that has a min stops short of the _id MaxKey. */
    if (range.to.size)
        document_append(scan->opening, "max", range.to);
    else
        BCON_APPEND(scan->opening, "max", "{", "_id", BCON_MAXKEY, "}");
    scan->ends_with_max_key = !range.to.size;
    return scan;
}

struct scan *scan_keys(struct mongo *mongo, struct arena *arena, const char *collection,
                       struct documents keys, struct read_point point, bool ordered)
{
    struct scan *scan = scan_new(mongo, arena, collection, point, ordered);
    struct buffer *list = buffer_in_arena(arena);
    buffer_append(list, "\0\0\0", 4);
    EACH (key, keys) {
        struct element id = member_of(*key, "_id");
        buffer_append(list, &(char){(char)id.type}, 1);
        integer_write(list, key - keys.items);
        buffer_append(list, "", 1);
        buffer_append(list, id.value.data, id.value.size);
    }
    buffer_append(list, "", 1);
    memcpy(list->data, &(int32_t){(int32_t)list->size}, 4);
    bson_t ids;
    bson_init_static(&ids, (const uint8_t *)list->data, list->size);
    BCON_APPEND(scan->opening, "filter", "{", "_id", "{", "$in", BCON_ARRAY(&ids), "}", "}");
    return scan;
}

static enum status read_reply(struct scan *scan, struct arena *arena, size_t wanted,
                              struct documents *chunk, struct error *err)
{
    struct mongo_cursor *cursor = &scan->cursor;
    size_t count = scan->average_size ? 1 + REPLY_BYTES / scan->average_size : FIRST_BATCH;
    count = BSON_MIN(scan->batch_size ? (size_t)scan->batch_size : count, wanted);
    if (scan->order)
        return scan_read_records(scan, count, chunk, err);
    if (cursor->id)
        return cursor_more(cursor, arena, (int64_t)count, 0, chunk, err);
    bson_t *command = scan->opening;
    scan->opening = NULL;
    if (command)
        return cursor_open(cursor, arena, command, chunk, err);
    scan->ends_with_max_key = false;
    command = find_command(cursor->mongo, cursor->collection, scan->point);
    BCON_APPEND(command, "filter", "{", "_id", "{", "$eq", BCON_MAXKEY, "}", "}");
    return cursor_collect(*cursor, arena, command, chunk, err);
}

/* The documents with the last _id wait for the next chunk, where more of them may follow. */
static size_t whole_part(const struct scan *scan, struct documents chunk)
{
    size_t count = chunk.count;
    if (!scan->ordered || scan->done)
        return count;
    while (count && key_is_shared(chunk.items[count - 1], chunk.items[chunk.count - 1]))
        count--;
    return count;
}

/* Copies the chunk's documents from `first` on out of their reply. */
static void keep_documents(struct buffer *store, struct documents chunk, size_t first)
{
    size_t size = 0;
    for (size_t i = first; i < chunk.count; i++)
        size += chunk.items[i].size;
    bool moves = store->capacity - store->size < size;
    buffer_reserve(store, size);
    for (size_t i = 0, at = 0; moves && i < first; at += chunk.items[i++].size)
        chunk.items[i].data = store->data + at;
    for (size_t i = first; i < chunk.count; i++) {
        const char *place = store->data + store->size;
        buffer_append(store, chunk.items[i].data, chunk.items[i].size);
        chunk.items[i].data = place;
    }
}

enum status scan_next(struct scan *scan, struct arena *arena, struct buffer *store,
                      size_t max_documents, size_t max_bytes, struct documents *chunk,
                      struct error *err)
{
    struct span held = buffer_span(&scan->held);
    *chunk = (struct documents){0};
    store->size = 0;
    for (size_t at = 0; at < held.size; at += (size_t)read_int32(held.data + at))
        PUSH(arena, *chunk, (struct span){held.data + at, (size_t)read_int32(held.data + at)});
    keep_documents(store, *chunk, 0);

    while (!scan->done) {
        struct documents reply = {0};
        size_t first = chunk->count;
        bool has_room = store->size < max_bytes && first < max_documents;
        if (!has_room && whole_part(scan, *chunk))
            break;
        TRY(read_reply(scan, scan->reply_arena, has_room ? max_documents - first : 1, &reply, err));
        EACH (document, reply)
            PUSH(arena, *chunk, *document);
        keep_documents(store, *chunk, first);
        arena_reset(scan->reply_arena);
        if (chunk->count)
            scan->average_size = store->size / chunk->count;
        if (!scan->order)
            scan->done = !scan->cursor.id && !scan->ends_with_max_key;
    }
    size_t whole = whole_part(scan, *chunk);
    scan->held.size = 0;
    for (size_t i = whole; i < chunk->count; i++)
        buffer_append(&scan->held, chunk->items[i].data, chunk->items[i].size);
    chunk->count = whole;
    return ST_OK;
}

struct span scan_position(const struct scan *scan, struct arena *arena)
{
    if (scan->order)
        return record_bound(arena, scan->record);
    if (!scan->held.size)
        return (struct span){0};
    struct span first = {scan->held.data, (size_t)read_int32(scan->held.data)};
    struct element id = member_of(first, "_id");
    return document_of(arena, "_id", &id);
}
