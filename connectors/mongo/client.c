#include "connectors/mongo/client.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/mongo/library.h"
#include "connectors/mongo/socket.h"
#include "parser/options.h"

#define CONNECT_MILLISECONDS 5000
#define UNAUTHORIZED 13

/* The server's codes for elections, shutdowns, network trouble, lost cursors and stale routing. */
static const uint32_t transient_codes[] = {
    6,   7,   24,  43,  50,  63,  89,   91,    133,   134,   136,   150,   175,   189,
    202, 234, 237, 262, 358, 388, 9001, 10107, 11600, 11601, 11602, 13388, 13435, 13436};

static void release(void *resource)
{
    struct mongo *mongo = resource;
    static const struct stop at_once = {.requested = true};
    socket_watch_stop(&at_once);
    mongoc_client_session_destroy(mongo->session);
    mongoc_client_destroy(mongo->client);
}

struct mongo *mongo_new(struct arena *arena, const struct source *source, const struct stop *stop)
{
    struct mongo *mongo = ARENA_NEW(arena, struct mongo);
    *mongo = (struct mongo){.place = mongo_place_of(arena, source),
                            .excluded = options_list(source->options, "exclude_fields"),
                            .stop = stop};
    arena_defer(arena, release, mongo);
    return mongo;
}

static bool is_transient(const bson_error_t *failure)
{
    if (failure->domain != MONGOC_ERROR_SERVER)
        return failure->domain == MONGOC_ERROR_STREAM ||
               failure->domain == MONGOC_ERROR_SERVER_SELECTION ||
               failure->domain == MONGOC_ERROR_PROTOCOL || strstr(failure->message, "socket error");
    for (size_t i = 0; i < COUNT_OF(transient_codes); i++)
        if (failure->code == transient_codes[i])
            return true;
    return strstr(failure->message, "must not be greater than the current clusterTime");
}

static enum status report(struct mongo *mongo, const bson_error_t *failure, struct error *err)
{
    mongo->last_code = failure->domain == MONGOC_ERROR_SERVER ? failure->code : 0;
    if (stop_requested(mongo->stop))
        return error_stopped(err);
    if (is_transient(failure))
        return error_transient(err, CH_NETWORK_ERROR, "MongoDB: %s", failure->message);
    /* The rest of the message is the whole command. */
    const char *end = strstr(failure->message, " to execute command ");
    if (mongo->last_code == UNAUTHORIZED)
        return error_set(err, CH_ACCESS_DENIED, "MongoDB: %.*s",
                         end ? (int)(end - failure->message) : (int)sizeof failure->message,
                         failure->message);
    bool refused =
        failure->domain == MONGOC_ERROR_CLIENT && failure->code == MONGOC_ERROR_CLIENT_AUTHENTICATE;
    /* Not AUTHENTICATION_FAILED, which would make clients ask for the ClickHouse password again. */
    error_fill(err, refused ? CH_ACCESS_DENIED : CH_BAD_ARGUMENTS, "MongoDB%s: %s",
               refused ? " refused the login" : "", failure->message);
    return error_classify(err, ST_FAILED, ORIGIN_SOURCE, refused ? CAUSE_LOGIN : CAUSE_OTHER);
}

const char *time_text(struct arena *arena, uint64_t time)
{
    char text[32];
    struct tm day;
    strftime(text, sizeof text, "%F %T", gmtime_r(&(time_t){SECOND_OF_TIME(time)}, &day));
    return arena_strdup(arena, text);
}

static enum status make_client(struct mongo *mongo, struct error *err)
{
    bson_error_t failure;
    mongo_start_library();
    mongoc_uri_t *uri = mongoc_uri_new_with_error(mongo->place.uri, NULL);
    if (!uri)
        return error_set(err, CH_BAD_ARGUMENTS, "The MongoDB URI is not valid");
    if (!mongoc_uri_has_option(uri, MONGOC_URI_CONNECTTIMEOUTMS))
        mongoc_uri_set_option_as_int32(uri, MONGOC_URI_CONNECTTIMEOUTMS, CONNECT_MILLISECONDS);
    if (!mongoc_uri_get_appname(uri))
        mongoc_uri_set_appname(uri, "chgate");
    mongo->client = mongoc_client_new_from_uri_with_error(uri, &failure);
    mongoc_uri_destroy(uri);
    if (!mongo->client)
        return report(mongo, &failure, err);
    socket_adopt_client(mongo->client);
    mongoc_client_set_error_api(mongo->client, MONGOC_ERROR_API_VERSION_2);
    return ST_OK;
}

bool mongo_reads_primary(const struct mongo *mongo)
{
    return mongo->client && mongoc_read_prefs_get_mode(
                                mongoc_client_get_read_prefs(mongo->client)) == MONGOC_READ_PRIMARY;
}

/* A cursor can be continued only in the session that opened it. */
static void add_session(struct mongo *mongo, bson_t *options)
{
    if (!mongo->session) {
        mongoc_session_opt_t *plain = mongoc_session_opts_new();
        mongoc_session_opts_set_causal_consistency(plain, false);
        mongo->session = mongoc_client_start_session(mongo->client, plain, NULL);
        mongoc_session_opts_destroy(plain);
    }
    if (mongo->session)
        mongoc_client_session_append(mongo->session, options, NULL);
}

/* If server is 0, it becomes the one that the read preference picks. */
static enum status exchange(struct mongo *mongo, struct arena *arena, const char *database,
                            const bson_t *command, bool on_primary, uint32_t *server,
                            struct span *reply, struct error *err)
{
    bson_error_t failure;
    socket_watch_stop(mongo->stop);
    if (!mongo->client)
        TRY(make_client(mongo, err));
    const mongoc_read_prefs_t *preference =
        on_primary ? NULL : mongoc_client_get_read_prefs(mongo->client);
    if (!*server) {
        mongoc_server_description_t *chosen =
            mongoc_client_select_server(mongo->client, false, preference, &failure);
        if (!chosen)
            return report(mongo, &failure, err);
        *server = mongoc_server_description_id(chosen);
        snprintf(mongo->host, sizeof mongo->host, "%s",
                 mongoc_server_description_host(chosen)->host_and_port);
        mongo->host_is_primary = string_equal(mongoc_server_description_type(chosen), "RSPrimary");
        mongoc_server_description_destroy(chosen);
    }
    bson_t options = BSON_INITIALIZER, answer;
    BSON_APPEND_INT32(&options, "serverId", (int32_t)*server);
    add_session(mongo, &options);
    bool answered = mongoc_client_command_with_opts(mongo->client, database, command, preference,
                                                    &options, &answer, &failure);
    bson_destroy(&options);
    uint32_t size;
    uint8_t *bytes = bson_destroy_with_steal(&answer, true, &size);
    arena_defer(arena, bson_free, bytes);
    *reply = (struct span){(const char *)bytes, size};
    return answered ? ST_OK : report(mongo, &failure, err);
}

static enum status send_command(struct mongo *mongo, struct arena *arena, const char *database,
                                bson_t *command, bool on_primary, uint32_t *server,
                                struct span *reply, struct error *err)
{
    mongo->last_code = 0;
    if (stop_requested(mongo->stop)) {
        bson_destroy(command);
        return error_stopped(err);
    }
    enum status st = exchange(mongo, arena, database, command, on_primary, server, reply, err);
    if (st != ST_OK && mongo->last_code == UNAUTHORIZED) {
        struct element verb;
        struct walk walk = walk_of(document_span(command));
        if (walk_next(&walk, &verb))
            error_append(err, " to run %s%s%s", verb.name.data,
                         verb.type == BSON_TYPE_UTF8 ? " on " : "",
                         verb.type == BSON_TYPE_UTF8 ? element_string(&verb).data : "");
    }
    bson_destroy(command);
    return st;
}

enum status mongo_command(struct mongo *mongo, struct arena *arena, const char *database,
                          bson_t *command, struct span *reply, struct error *err)
{
    return send_command(mongo, arena, database, command, false, &(uint32_t){0}, reply, err);
}

static enum status fetch(struct mongo_cursor *cursor, struct arena *arena, bson_t *command,
                         const char *batch, struct documents *documents, struct error *err)
{
    struct span reply = {0};
    bool is_sent = !stop_requested(cursor->mongo->stop);
    enum status st = send_command(cursor->mongo, arena, cursor->database, command, false,
                                  &cursor->server, &reply, err);
    if (st != ST_OK) {
        cursor->id = is_sent ? 0 : cursor->id;
        return st;
    }
    cursor->reply = member_document(reply, "cursor");
    cursor->id = member_number(cursor->reply, "id");
    struct walk walk = walk_of(member_document(cursor->reply, batch));
    bool damaged = false;
    for (struct element document; walk_next(&walk, &document);) {
        damaged |= document.type != BSON_TYPE_DOCUMENT;
        PUSH(arena, *documents, document.value);
    }
    return damaged || walk.broken
               ? error_set(err, CH_INCORRECT_DATA, "MongoDB sent a damaged reply")
               : ST_OK;
}

enum status cursor_open(struct mongo_cursor *cursor, struct arena *arena, bson_t *command,
                        struct documents *documents, struct error *err)
{
    cursor_close(cursor);
    cursor->server = 0;
    return fetch(cursor, arena, command, "firstBatch", documents, err);
}

enum status cursor_more(struct mongo_cursor *cursor, struct arena *arena, int64_t count,
                        int32_t wait_milliseconds, struct documents *documents, struct error *err)
{
    bson_t *command =
        BCON_NEW("getMore", BCON_INT64(cursor->id), "collection", BCON_UTF8(cursor->collection));
    if (count)
        BSON_APPEND_INT64(command, "batchSize", count);
    /* The answer must come before the socket gives up. */
    int32_t patience =
        mongoc_uri_get_option_as_int32(mongoc_client_get_uri(cursor->mongo->client),
                                       MONGOC_URI_SOCKETTIMEOUTMS, MONGOC_DEFAULT_SOCKETTIMEOUTMS);
    if (wait_milliseconds)
        BSON_APPEND_INT32(command, "maxTimeMS",
                          patience > 1 ? BSON_MIN(wait_milliseconds, patience / 2)
                                       : wait_milliseconds);
    return fetch(cursor, arena, command, "nextBatch", documents, err);
}

void cursor_close(struct mongo_cursor *cursor)
{
    if (!cursor->id)
        return;
    struct arena *arena = arena_new();
    struct error ignored; /* The server drops an idle cursor by itself in the end. */
    struct span reply;
    uint32_t last_code = cursor->mongo->last_code;
    bson_t *command = BCON_NEW("killCursors", BCON_UTF8(cursor->collection), "cursors", "[",
                               BCON_INT64(cursor->id), "]");
    exchange(cursor->mongo, arena, cursor->database, command, false, &cursor->server, &reply,
             &ignored);
    bson_destroy(command);
    arena_free(arena);
    cursor->mongo->last_code = last_code;
    cursor->id = 0;
}

enum status cursor_collect(struct mongo_cursor cursor, struct arena *arena, bson_t *command,
                           struct documents *documents, struct error *err)
{
    enum status st = cursor_open(&cursor, arena, command, documents, err);
    while (st == ST_OK && cursor.id)
        st = cursor_more(&cursor, arena, 0, 0, documents, err);
    cursor_close(&cursor);
    return st;
}

enum status mongo_server_state(struct mongo *mongo, struct server_state *state, struct error *err)
{
    struct arena *arena = arena_new();
    struct span reply = {0};
    enum status st = send_command(mongo, arena, "admin", BCON_NEW("isMaster", BCON_INT32(1)), true,
                                  &(uint32_t){0}, &reply, err);
    struct span last_write = member_document(reply, "lastWrite");
    *state = (struct server_state){
        member_string(reply, "setName").size ? DEPLOYMENT_REPLICA_SET : DEPLOYMENT_STANDALONE,
        member_number(reply, "maxWireVersion"),
        member_timestamp(member_document(last_write, "opTime"), "ts"),
        member_timestamp(member_document(last_write, "majorityOpTime"), "ts"),
        (double)member_number(reply, "localTime") / 1000};
    if (span_is(member_string(reply, "msg"), "isdbgrid")) {
        state->deployment = DEPLOYMENT_SHARDED;
        state->latest = member_timestamp(reply, "operationTime");
    }
    /* A primary that has stepped down still answers, but may lack the newest writes. */
    if (st == ST_OK && mongo->host_is_primary && !member_flag(reply, "ismaster"))
        st = error_transient(err, CH_NETWORK_ERROR, "MongoDB: %s is no longer the primary",
                             mongo->host);
    arena_free(arena);
    return st;
}

/* Unlike replSetGetConfig, $replData needs no privilege. */
enum status mongo_replica_set_id(struct mongo *mongo, struct arena *arena, const char **id,
                                 struct error *err)
{
    struct span reply = {0};
    TRY(mongo_command(mongo, arena, "admin",
                      BCON_NEW("ping", BCON_INT32(1), "$replData", BCON_INT32(1)), &reply, err));
    struct span value = member_of(member_document(reply, "$replData"), "replicaSetId").value;
    *id = value.size ? string_hex(arena, value.data, value.size) : NULL;
    return ST_OK;
}

enum status mongo_cluster_id(struct mongo *mongo, struct arena *arena, const char **id,
                             struct error *err)
{
    struct documents found = {0};
    enum status st = cursor_collect((struct mongo_cursor){mongo, "config", "version", 0, 0, {0}},
                                    arena, BCON_NEW("find", "version"), &found, err);
    struct span value = found.count ? member_of(*found.items, "clusterId").value : (struct span){0};
    *id = value.size ? string_hex(arena, value.data, value.size) : NULL;
    return st == ST_FAILED && mongo->last_code == UNAUTHORIZED ? ST_OK : st;
}
