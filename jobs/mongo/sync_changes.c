/* One member's changes into its table: collapsed by key, looked up together, written as one
 * version. */
#include "base/error.h"
#include "base/text.h"
#include "connectors/mongo/key.h"
#include "jobs/mongo/sync.h"
#include "parser/quote.h"
#include "rewriter/tables/versioned.h"

#include <inttypes.h>

#define KEY_BYTES_PER_LOOK_UP (4 * MIB)
#define FIRST_WIRE_VERSION_WITH_SNAPSHOTS 13 /* MongoDB 5.0 */

/* All that the batch says of one key. */
struct change {
    size_t key_offset;
    size_t key_size;
    struct span document; /* Of its last event. */
    bool is_deleted;
    bool needs_look_up;
    bool was_stored; /* The table may have a row of it. */
    bool was_deleted;
    bool found;
};

struct changes {
    struct arena *arena;
    struct change *items;
    size_t count;
    struct buffer *keys;
    uint32_t *slots; /* An index into items, plus one. */
    size_t mask;
};

struct writer {
    struct synced_member *member;
    struct hand *hand;
    struct changes changes;
    uint64_t version;
    struct arena *pending_arena; /* Holds the looked-up documents among the pending rows. */
    struct documents pending;
    size_t pending_bytes;
};

static struct change *find_change(struct changes *changes, struct span document, bool add)
{
    struct buffer *keys = changes->keys;
    struct element id = member_of(document, "_id");
    size_t offset = keys->size;
    if (id.type == BSON_TYPE_OID) {
        buffer_append(keys, "", 1); /* No other key has a NUL. */
        buffer_append(keys, id.value.data, id.value.size);
    } else if (!key_write(keys, KEY_TEXT_OF_ANY, &id)) {
        keys->size = offset;
        return NULL;
    }
    struct span key = span_after(buffer_span(keys), offset);
    size_t at = span_hash(key) & changes->mask;
    for (; changes->slots[at]; at = (at + 1) & changes->mask) {
        struct change *change = &changes->items[changes->slots[at] - 1];
        if (spans_equal((struct span){key.data - offset + change->key_offset, change->key_size},
                        key)) {
            keys->size = offset;
            return change;
        }
    }
    keys->size = add ? keys->size : offset;
    if (!add)
        return NULL;
    changes->items[changes->count] = (struct change){.key_offset = offset, .key_size = key.size};
    changes->slots[at] = (uint32_t)++changes->count;
    return &changes->items[changes->count - 1];
}

static enum status collapse(struct writer *writer, struct events events, bool look_up_all,
                            struct error *err)
{
    struct arena *arena = writer->hand->scratch;
    size_t size = 4;
    while (size < 2 * events.count)
        size *= 2;
    writer->changes = (struct changes){arena,
                                       ARENA_ARRAY(arena, struct change, events.count),
                                       0,
                                       buffer_in_arena(arena),
                                       ARENA_ARRAY(arena, uint32_t, size),
                                       size - 1};
    EACH (event, events) {
        struct change *change = find_change(&writer->changes, event->document, true);
        if (!change)
            return error_set(err, CH_INCORRECT_DATA, "A change to %s has no readable _id",
                             writer->member->collection);
        change->document = event->document;
        change->is_deleted = event->kind == EVENT_DELETE;
        change->needs_look_up = event->needs_look_up || look_up_all;
        change->was_stored |= event->kind != EVENT_INSERT || change->needs_look_up;
        change->was_deleted |= event->kind != EVENT_UPDATE;
    }
    return ST_OK;
}

static struct span key_document(struct arena *arena, const struct change *change)
{
    struct element id = member_of(change->document, "_id");
    bool is_bare = change->document.size == EMPTY_DOCUMENT_SIZE + sizeof "_id" + 1 + id.value.size;
    return is_bare ? change->document : document_of(arena, "_id", &id);
}

static enum status flush(struct writer *writer, struct documents tombstones, struct error *err)
{
    struct write write = {writer->pending, tombstones, writer->member->collection, writer->version,
                          0};
    TRY(sink_write(writer->member->target->sink, writer->hand, write, err));
    arena_reset(writer->pending_arena);
    writer->pending = (struct documents){0};
    writer->pending_bytes = 0;
    return ST_OK;
}

static enum status look_up(struct writer *writer, struct documents keys, struct read_point point,
                           struct error *err)
{
    struct hand *hand = writer->hand;
    struct scan *scan = scan_keys(hand->mongo, hand->scratch, writer->member->collection, keys,
                                  point, writer->member->target->twins);
    while (!scan->done) {
        struct documents chunk;
        if (writer->pending_bytes >= CHUNK_BYTES)
            TRY(flush(writer, (struct documents){0}, err));
        struct buffer *store =
            writer->pending_bytes ? buffer_in_arena(writer->pending_arena) : hand->store;
        TRY(scan_next(scan, writer->pending_arena, store, SIZE_MAX, CHUNK_BYTES, &chunk, err));
        EACH (document, chunk) {
            /* Under a collation, the server may answer with a document that was not asked for. */
            struct change *change = find_change(&writer->changes, *document, false);
            if (!change || !change->needs_look_up)
                continue;
            change->found = true;
            writer->pending_bytes += document->size;
            PUSH(writer->pending_arena, writer->pending, *document);
        }
    }
    return ST_OK;
}

static enum status write_version(struct writer *writer, struct read_point point, struct error *err)
{
    struct arena *arena = writer->hand->scratch;
    struct target *target = writer->member->target;
    struct documents keys = {0}, tombstones = {0};
    size_t key_bytes = 0;
    TRY(sync_next_version(target->sync, 0, &writer->version, err));
    writer->pending = (struct documents){0};
    EACH (change, writer->changes) {
        change->found = !change->needs_look_up && !change->is_deleted;
        if (change->found)
            PUSH(writer->pending_arena, writer->pending, change->document);
    }
    for (size_t i = 0; i < writer->changes.count; i++) {
        const struct change *change = &writer->changes.items[i];
        if (change->needs_look_up) {
            PUSH(arena, keys, change->document);
            key_bytes += change->key_size + 16;
        }
        if (keys.count && (key_bytes > KEY_BYTES_PER_LOOK_UP || i + 1 == writer->changes.count)) {
            TRY(look_up(writer, keys, point, err));
            keys = (struct documents){0};
            key_bytes = 0;
        }
    }
    /* Only the server knows which rows pass WHERE. Those that do beat their tombstones. */
    EACH (change, writer->changes)
        if (!change->found || (change->was_stored && target->clauses.where))
            PUSH(arena, tombstones, key_document(arena, change));
    return flush(writer, tombstones, err);
}

static enum status find_moved_row(struct writer *writer, const char *among, const char **moved,
                                  struct error *err)
{
    struct arena *arena = writer->hand->scratch;
    struct sink *sink = writer->member->target->sink;
    struct documents updated = {0};
    struct rows rows;
    EACH (change, writer->changes)
        if (!change->was_deleted)
            PUSH(arena, updated, change->document);
    if (!updated.count)
        return ST_OK;
    struct target *target = writer->member->target;
    struct table_name name = target_receiver(target, arena);
    const char *rest = arena_printf(arena,
                                    "WHERE _deleted = 0 AND %s AND %s GROUP BY %s "
                                    "HAVING count() > 1 AND max(_version) = %" PRIu64 " LIMIT 1",
                                    member_condition(writer->member, arena), among,
                                    sql_names(arena, target_key(target, arena)), writer->version);
    TRY(sink_query_keys(
        sink, writer->hand,
        arena_printf(arena, "SELECT _id FROM %s", synced_standing_sql(arena, name, rest)), updated,
        &rows, err));
    *moved = rows.count ? rows.items[0].items[0] : NULL;
    return ST_OK;
}

/* Where more than the key places a row, its tombstone is made from the row itself. */
static enum status bury_displaced(struct writer *writer, bool guards_immutable, struct error *err)
{
    struct arena *arena = writer->hand->scratch;
    struct target *target = writer->member->target;
    struct documents keys = {0};
    const char *moved = NULL;
    EACH (change, writer->changes)
        if (change->was_stored)
            PUSH(arena, keys, change->document);
    if (!keys.count)
        return ST_OK;
    const char *among =
        arena_printf(arena, "_id IN (SELECT key FROM %s)", sink_keys_sql(target->sink, arena));
    if (guards_immutable)
        TRY(find_moved_row(writer, among, &moved, err));
    TRY(member_bury(writer->member, writer->hand,
                    arena_printf(arena, "%s AND _version < %" PRIu64, among, writer->version - 1),
                    keys, writer->version - 1, err));
    if (!moved)
        return ST_OK;
    return error_set(
        err, CH_INCORRECT_DATA,
        "In document %s of %s, a field changed that is declared immutable. Its row was moved. "
        "Take the field out of the table's keys%s",
        moved, writer->member->collection,
        target->sync->job->statement.target.table ? ", or go on with RESUME JOB" : "");
}

struct read_point sync_read_point(const struct sync *sync, uint64_t time)
{
    return (struct read_point){sync->server.deployment == DEPLOYMENT_STANDALONE ? 0 : time, false};
}

enum status member_write_changes(struct synced_member *member, struct hand *hand,
                                 struct events events, bool repairs, struct error *err)
{
    struct target *target = member->target;
    struct sync *sync = target->sync;
    struct writer writer = {member, hand, .pending_arena = arena_child(hand->scratch)};
    /* An event's own document, or a snapshot of its time, would take such a table back in time. */
    bool ahead = repairs || member->state == MEMBER_COPYING ||
                 events.items[0].time <= BSON_MAX(member->ahead_until, sync->replay_until);
    TRY(collapse(&writer, events, ahead || target->twins, err));

    /* Read as of the batch's end, the table shows no half of a later transaction. The server keeps
     * snapshots for minutes only, and not across all changes to a collection. */
    struct read_point point = sync_read_point(sync, repairs ? events.items[0].time : sync->newest);
    point.exact = !ahead && sync->server.wire_version >= FIRST_WIRE_VERSION_WITH_SNAPSHOTS;
    enum status st = write_version(&writer, point, err);
    if (st == ST_FAILED && point.exact && hand->mongo->last_code) {
        point.exact = false;
        st = write_version(&writer, point, err);
    }
    TRY(st);
    if (target->has_placement || target->twins)
        TRY(bury_displaced(&writer, target->has_placement && !repairs, err));
    target->written = true;
    return ST_OK;
}

enum status member_append(struct synced_member *member, struct hand *hand,
                          struct documents documents, bool may_repeat, struct error *err)
{
    struct arena *arena = hand->scratch;
    struct target *target = member->target;
    struct write write = {.rows = documents, .collection = member->collection};
    target->written = true;
    if (may_repeat && documents.count) {
        struct rows stored;
        const char *keys = sink_keys_sql(target->sink, arena);
        struct table_name name = target_receiver(target, arena);
        TRY(sink_query_keys(
            target->sink, hand,
            arena_printf(arena,
                         "SELECT text FROM %s WHERE key IN (SELECT _id FROM %s WHERE %s AND _id IN "
                         "(SELECT key FROM %s))",
                         keys, sql_table(arena, name), member_condition(member, arena), keys),
            documents, &stored, err));
        json_t *known = json_owned(arena, json_object());
        struct buffer *text = buffer_in_arena(arena);
        EACH (row, stored)
            json_object_set_new_nocheck(known, row->items[0], json_true());
        write.rows = (struct documents){0};
        EACH (document, documents) {
            struct element id = member_of(*document, "_id");
            text->size = 0;
            if (!key_write(text, target->sink->schema->key, &id) ||
                !json_object_getn(known, buffer_span(text).data, text->size))
                PUSH(arena, write.rows, *document);
        }
    }
    return sink_write(target->sink, hand, write, err);
}
