#include "connectors/mongo/read/storage_order.h"

#include "base/error.h"
#include "base/text.h"

#define RECORD_FIELD "$recordId"
#define RECORD_FIELD_SIZE (1 + sizeof RECORD_FIELD + 8)
#define FEWEST_DOCUMENTS 10000 /* Below this, asking takes longer than it saves. */

struct span record_bound(struct arena *arena, int64_t record)
{
    struct element number = {.type = BSON_TYPE_INT64, .value = {(char *)&record, sizeof record}};
    return document_of(arena, RECORD_FIELD, &number);
}

static void append_uuid(bson_t *document, const char *name, const struct element *uuid)
{
    if (element_is_uuid(uuid))
        BSON_APPEND_BINARY(document, name, BSON_SUBTYPE_UUID,
                           (const uint8_t *)element_bytes(uuid).data, UUID_SIZE);
}

static bson_t *find_records(const struct mongo *mongo, const char *collection,
                            const struct storage_order *order, int64_t after, int64_t count,
                            struct read_point point)
{
    bson_t *command = find_command(mongo, collection, point), start;
    BCON_APPEND(command, "hint", "{", "$natural", BCON_INT32(1), "}", "$_requestResumeToken",
                BCON_BOOL(true), "batchSize", BCON_INT64(count));
    append_uuid(command, "collectionUUID", &order->uuid);
    if (after > 0) {
        BSON_APPEND_DOCUMENT_BEGIN(command, "$_startAt", &start);
        BSON_APPEND_INT64(&start, RECORD_FIELD, after);
        append_uuid(&start, "$initialSyncId", &order->sync_id);
        bson_append_document_end(command, &start);
    }
    return command;
}

/* The first document that the command gives, and the token after it. */
static enum status read_first(struct mongo_cursor cursor, struct arena *arena, bson_t *command,
                              struct span *document, struct span *token, struct error *err)
{
    struct documents documents = {0};
    enum status st = cursor_open(&cursor, arena, command, &documents, err);
    *document = documents.count ? documents.items[0] : (struct span){0};
    *token = member_document(cursor.reply, "postBatchResumeToken");
    cursor_close(&cursor);
    return st;
}

static enum status probe(struct mongo *mongo, struct arena *arena, const char *name,
                         struct read_point point, struct storage_order *order, struct error *err)
{
    struct mongo_cursor cursor = {mongo, mongo->place.database, name, 0, 0, {0}};
    struct span document, token;
    TRY(read_first(
        cursor, arena,
        BCON_NEW("listCollections", BCON_INT32(1), "filter", "{", "name", BCON_UTF8(name), "}"),
        &document, &token, err));
    order->uuid = member_of(member_document(document, "info"), "uuid");
    order->host = arena_strdup(arena, mongo->host);
    TRY(read_first(cursor, arena, find_records(mongo, name, order, 0, 1, point), &document, &token,
                   err));
    order->sync_id = member_of(token, "$initialSyncId");
    order->first = member_number(token, RECORD_FIELD);
    if (order->first <= 0 || !element_is_uuid(&order->uuid))
        return ST_OK;

    TRY(read_first(cursor, arena, find_records(mongo, name, order, order->first, 1, point),
                   &document, &token, err));
    bool starts_after = member_number(token, RECORD_FIELD) > order->first;
    bson_t *command = BCON_NEW("find", BCON_UTF8(name), "sort", "{", "$natural", BCON_INT32(-1),
                               "}", "limit", BCON_INT32(1), "projection", "{", "_id", BCON_INT32(1),
                               "}", "showRecordId", BCON_BOOL(true));
    read_point_append(command, point);
    TRY(read_first(cursor, arena, command, &document, &token, err));
    order->last = member_number(document, RECORD_FIELD);
    if (starts_after && order->last > order->first && string_equal(order->host, mongo->host))
        order->identity =
            arena_printf(arena, "%s %s %s", order->host,
                         string_hex(arena, order->uuid.value.data, order->uuid.value.size),
                         string_hex(arena, order->sync_id.value.data, order->sync_id.value.size));
    return ST_OK;
}

enum status storage_order_of(struct mongo *mongo, struct arena *arena,
                             const struct collection *collection, struct read_point point,
                             struct storage_order *order, struct error *err)
{
    struct server_state server;
    *order = (struct storage_order){0};
    if (collection->count < FEWEST_DOCUMENTS || !mongo_reads_primary(mongo))
        return ST_OK;
    TRY(mongo_server_state(mongo, &server, err));
    if (server.deployment == DEPLOYMENT_SHARDED)
        return ST_OK;
    enum status st = probe(mongo, arena, collection->name, point, order, err);
    return st == ST_FAILED ? ST_OK : st; /* The server is too old, or the user may not ask. */
}

struct ranges storage_order_split(struct arena *arena, const struct storage_order *order,
                                  size_t count)
{
    struct ranges ranges = {0};
    int64_t step = (order->last - order->first) / (int64_t)count + 1;
    /* The first range has no lower bound, since a transaction may yet commit an earlier number. */
    for (int64_t from = 0, to = order->first; from < order->last; from = to) {
        to = BSON_MIN(to + step, order->last);
        PUSH(arena, ranges, (struct range){record_bound(arena, from), record_bound(arena, to)});
    }
    return ranges;
}

struct scan *scan_records(struct mongo *mongo, struct arena *arena, const char *collection,
                          const struct storage_order *order, struct range range,
                          struct read_point point)
{
    struct scan *scan = scan_new(mongo, arena, collection, point, false);
    scan->order = order;
    scan->record = member_number(range.from, RECORD_FIELD);
    scan->last_record = member_number(range.to, RECORD_FIELD);
    return scan;
}

/* Takes each document's number off its end, and drops those past the range. */
static void cut_at_range_end(struct scan *scan, struct documents *documents)
{
    for (size_t i = 0; i < documents->count; i++) {
        struct span *document = &documents->items[i];
        bool numbered = document->size >= EMPTY_DOCUMENT_SIZE + RECORD_FIELD_SIZE;
        if (!numbered || read_int64(document->data + document->size - 9) > scan->last_record) {
            documents->count = i;
            return;
        }
        char *bytes = (char *)document->data; /* The reply is ours. */
        document->size -= RECORD_FIELD_SIZE;
        memcpy(bytes, &(int32_t){(int32_t)document->size}, 4);
        bytes[document->size - 1] = '\0';
    }
}

static enum status open_records(struct scan *scan, int64_t count, struct documents *documents,
                                struct error *err)
{
    struct mongo_cursor *cursor = &scan->cursor;
    bson_t *command = find_records(cursor->mongo, cursor->collection, scan->order, scan->record,
                                   count, scan->point);
    if (scan->shows_records)
        BSON_APPEND_BOOL(command, "showRecordId", true);
    enum status st = cursor_open(cursor, scan->reply_arena, command, documents, err);
    if (st == ST_OK && !string_equal(cursor->mongo->host, scan->order->host))
        return error_transient(err, CH_NETWORK_ERROR,
                               "MongoDB: another server answers than the copy began on");
    return st == ST_FAILED && cursor->mongo->last_code ? ST_RETRY : st;
}

enum status scan_read_records(struct scan *scan, size_t count, struct documents *documents,
                              struct error *err)
{
    struct mongo_cursor *cursor = &scan->cursor;
    int64_t wanted = BSON_MIN((int64_t)count, scan->last_record - scan->record);
    TRY(cursor->id ? cursor_more(cursor, scan->reply_arena, wanted, 0, documents, err)
                   : open_records(scan, wanted, documents, err));
    int64_t reached =
        member_number(member_document(cursor->reply, "postBatchResumeToken"), RECORD_FIELD);
    bool may_be_past = !cursor->id || reached > scan->last_record || reached <= scan->record;
    if (may_be_past && !scan->shows_records) {
        /* Gaps in the numbers let the reply run over. Read it again with them shown (slow). */
        documents->count = 0;
        scan->shows_records = true;
        cursor_close(cursor);
        return ST_OK;
    }
    if (scan->shows_records)
        cut_at_range_end(scan, documents);
    scan->record = BSON_MAX(scan->record, reached);
    scan->done = !cursor->id || reached >= scan->last_record;
    return ST_OK;
}
