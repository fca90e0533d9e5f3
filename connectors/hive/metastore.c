/* Field numbers are those of hive_metastore.thrift. */
#include "connectors/hive/metastore.h"

#include "base/error.h"
#include "connectors/hdfs/tcp.h"
#include "connectors/hive/thrift.h"
#include "parser/options.h"

#define SCHEME "thrift://"
#define DEFAULT_PORT 9083
#define PARTITIONS_PER_CALL 300 /* As Hive's own client asks for them. */
#define UNKNOWN_METHOD 1
#define SASL_START_UNKNOWN "\x01\0\0\0\x04NONE"
#define SASL_BAD 3
/* The Metastore describes an insert-only ACID table only to a client that claims this capability.
 * chgate needs the description to refuse the table clearly. */
#define KNOWS_INSERT_ONLY_TABLES 2

struct metastore {
    struct arena *arena;
    struct arena *scratch; /* Holds the latest answer. */
    struct tcp *tcp;
    const char *address;
    const struct stop *stop;
    bool has_answered;
    bool lacks_method; /* Why the latest call failed. */
};

enum status metastore_addresses(struct arena *arena, struct options options,
                                struct strings *addresses, struct error *err)
{
    struct strings uris = string_split(arena, options_text(options, "metastore", ""), ',');
    *addresses = (struct strings){0};
    EACH (uri, uris) {
        struct span trimmed = span_trim(span_of(*uri));
        const char *text = arena_copy(arena, trimmed.data, trimmed.size);
        if (!string_starts_with(text, SCHEME) || !tcp_is_address(text += strlen(SCHEME)))
            break;
        PUSH(arena, *addresses,
             tcp_has_port(text) ? text : arena_printf(arena, "%s:%d", text, DEFAULT_PORT));
    }
    if (uris.count && addresses->count == uris.count)
        return ST_OK;
    return error_set(err, CH_BAD_ARGUMENTS, "A hive source needs metastore = 'thrift://host:9083'");
}

enum status metastore_open(struct arena *arena, struct options options, const struct stop *stop,
                           struct metastore **metastore, struct error *err)
{
    struct strings addresses;
    TRY(metastore_addresses(arena, options, &addresses, err));
    struct metastore *opened = *metastore = ARENA_NEW(arena, struct metastore);
    *opened = (struct metastore){.arena = arena, .scratch = arena_child(arena), .stop = stop};
    EACH (address, addresses) {
        opened->address = *address;
        if (tcp_open(arena, "The Metastore", *address, stop, &opened->tcp, err) == ST_OK)
            return ST_OK;
    }
    return ST_RETRY;
}

static enum status receive(void *tcp, void *data, size_t size, struct error *err)
{
    return tcp_receive(tcp, data, size, err);
}

static struct text begin(struct metastore *metastore, const char *method)
{
    arena_reset(metastore->scratch);
    return thrift_begin_call(metastore->scratch, method);
}

static void put_name(struct text *call, struct table_name name)
{
    thrift_put_string_field(call, 1, name.database);
    if (name.table)
        thrift_put_string_field(call, 2, name.table);
}

/* A server that demands SASL may silently close a plain call, but it answers an offer of a
 * mechanism. */
static bool demands_sasl(const struct metastore *metastore)
{
    struct tcp *tcp;
    struct error ignored;
    char status;
    if (tcp_open(metastore->scratch, "", metastore->address, metastore->stop, &tcp, &ignored) !=
            ST_OK ||
        tcp_send(tcp, (struct span){SASL_START_UNKNOWN, sizeof SASL_START_UNKNOWN - 1}, &ignored) !=
            ST_OK)
        return false;
    tcp_finish_sending(tcp);
    return tcp_receive(tcp, &status, 1, &ignored) == ST_OK && status == SASL_BAD;
}

static enum status explain_failure(const struct metastore *metastore, enum status st,
                                   struct error *err)
{
    if (st == ST_FAILED)
        error_prefix(err, "The Metastore at %s: ", metastore->address);
    if (st == ST_STOPPED || metastore->has_answered)
        return st;
    if (demands_sasl(metastore))
        return error_set(
            err, CH_NOT_IMPLEMENTED,
            "The Metastore at %s demands Kerberos (SASL), which chgate does not speak. "
            "Import the table's folder with IMPORT FROM hdfs",
            metastore->address);
    error_append(err, ". It must serve the binary protocol, without frames or TLS");
    return st;
}

/* not_found is the field in which this method throws NoSuchObjectException, or 0. */
static enum status finish(struct metastore *metastore, struct text call, int not_found,
                          const struct thrift_value **result, struct error *err)
{
    struct thrift_reply reply;
    metastore->lacks_method = false;
    thrift_put_stop(&call);
    TRY(tcp_send(metastore->tcp, (struct span){call.data, call.size}, err));
    enum status st = thrift_read_reply(metastore->scratch, receive, metastore->tcp, &reply, err);
    if (st != ST_OK)
        return explain_failure(metastore, st, err);
    metastore->has_answered = true;
    *result = reply.is_exception ? NULL : thrift_find(&reply.body, 0);
    if (*result)
        return ST_OK;
    const struct thrift_value *thrown =
        reply.is_exception || !reply.body.count ? &reply.body : reply.body.items;
    metastore->lacks_method =
        reply.is_exception && thrift_field(thrown, 2)->number == UNKNOWN_METHOD;
    return error_set(err,
                     not_found && thrown->field == not_found ? CH_UNKNOWN_TABLE : CH_SYSTEM_ERROR,
                     "The Metastore at %s: %s", metastore->address, thrift_field(thrown, 1)->text);
}

static const char *text_at(struct arena *arena, const struct thrift_value *parent, int field)
{
    return arena_strdup(arena, thrift_field(parent, field)->text);
}

static struct strings strings_of(struct arena *arena, const struct thrift_value *list)
{
    struct strings strings = {0};
    EACH (item, *list)
        PUSH(arena, strings, arena_strdup(arena, item->text));
    return strings;
}

static struct options parameters_of(struct arena *arena, const struct thrift_value *map)
{
    struct options parameters = {0};
    for (size_t i = 0; i + 1 < map->count; i += 2) {
        /* A delimiter may be a NUL, which Hive also takes as the number 0. */
        const struct thrift_value *value = &map->items[i + 1];
        PUSH(arena, parameters,
             option_of(arena_strdup(arena, map->items[i].text),
                       value->number && !*value->text ? "0" : arena_strdup(arena, value->text)));
    }
    return parameters;
}

static struct hive_columns columns_of(struct arena *arena, const struct thrift_value *list)
{
    struct hive_columns columns = {0};
    EACH (item, *list)
        PUSH(arena, columns,
             (struct hive_column){text_at(arena, item, 1), text_at(arena, item, 2),
                                  text_at(arena, item, 3)});
    return columns;
}

static struct hive_storage storage_of(struct arena *arena, const struct thrift_value *descriptor)
{
    const struct thrift_value *serde = thrift_field(descriptor, 7);
    return (struct hive_storage){
        text_at(arena, descriptor, 2), text_at(arena, descriptor, 3), text_at(arena, serde, 2),
        parameters_of(arena, thrift_field(serde, 3)), thrift_field(descriptor, 1)->count};
}

enum status metastore_tables(struct metastore *metastore, const char *database,
                             struct strings *names, struct error *err)
{
    const struct thrift_value *result;
    struct strings views = {0};
    struct text call = begin(metastore, "get_tables_by_type");
    put_name(&call, (struct table_name){database, ".*"});
    thrift_put_string_field(&call, 3, "VIRTUAL_VIEW");
    enum status st = finish(metastore, call, 0, &result, err);
    if (st == ST_OK)
        views = strings_of(metastore->arena, result);
    else if (!metastore->lacks_method)
        return st;

    call = begin(metastore, "get_all_tables");
    put_name(&call, (struct table_name){database, NULL});
    TRY(finish(metastore, call, 0, &result, err));
    EACH (name, *result)
        if (!strings_contain(views, name->text))
            PUSH(metastore->arena, *names, arena_strdup(metastore->arena, name->text));
    return ST_OK;
}

/* get_table_req came with Hive 2.3, and get_table went with 4.0.1. */
static enum status fetch_table(struct metastore *metastore, struct table_name name,
                               const struct thrift_value **table, struct error *err)
{
    struct text call = begin(metastore, "get_table_req");
    thrift_put_field(&call, THRIFT_STRUCT, 1);
    put_name(&call, name);
    thrift_put_field(&call, THRIFT_STRUCT, 3);
    thrift_put_list(&call, 1, THRIFT_I32, 1);
    thrift_put_integer(&call, KNOWS_INSERT_ONLY_TABLES, 4);
    thrift_put_stop(&call);
    thrift_put_stop(&call);
    enum status st = finish(metastore, call, 2, table, err);
    if (st == ST_OK)
        *table = thrift_field(*table, 1);
    if (st == ST_OK || !metastore->lacks_method)
        return st;
    call = begin(metastore, "get_table");
    put_name(&call, name);
    return finish(metastore, call, 2, table, err);
}

enum status metastore_table(struct metastore *metastore, struct table_name name,
                            struct hive_table *table, struct error *err)
{
    struct arena *arena = metastore->arena;
    const struct thrift_value *found;
    TRY(fetch_table(metastore, name, &found, err));
    const struct thrift_value *descriptor = thrift_field(found, 7);
    *table = (struct hive_table){name,
                                 text_at(arena, found, 12),
                                 columns_of(arena, thrift_field(descriptor, 1)),
                                 columns_of(arena, thrift_field(found, 8)),
                                 parameters_of(arena, thrift_field(found, 9)),
                                 storage_of(arena, descriptor)};
    return ST_OK;
}

enum status metastore_partition_names(struct metastore *metastore, struct table_name table,
                                      struct strings *names, struct error *err)
{
    const struct thrift_value *result;
    struct text call = begin(metastore, "get_partition_names");
    put_name(&call, table);
    thrift_put_field(&call, THRIFT_I16, 3);
    thrift_put_integer(&call, -1, 2); /* All of them. */
    TRY(finish(metastore, call, 1, &result, err));
    *names = strings_of(metastore->arena, result);
    return ST_OK;
}

enum status metastore_partitions(struct metastore *metastore, struct table_name table,
                                 struct strings names, struct hive_partitions *partitions,
                                 struct error *err)
{
    struct arena *arena = metastore->arena;
    for (size_t first = 0; first < names.count; first += PARTITIONS_PER_CALL) {
        size_t left = names.count - first;
        size_t count = left < PARTITIONS_PER_CALL ? left : PARTITIONS_PER_CALL;
        const struct thrift_value *result;
        struct text call = begin(metastore, "get_partitions_by_names");
        put_name(&call, table);
        thrift_put_list(&call, 3, THRIFT_STRING, count);
        for (size_t i = 0; i < count; i++)
            thrift_put_string(&call, names.items[first + i]);
        TRY(finish(metastore, call, 2, &result, err));
        EACH (item, *result)
            PUSH(arena, *partitions,
                 (struct hive_partition){strings_of(arena, thrift_field(item, 1)),
                                         storage_of(arena, thrift_field(item, 6))});
    }
    return ST_OK;
}
