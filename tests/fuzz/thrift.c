/* Any bytes as a Metastore's answer, and its strings as Hive types. */
#include "connectors/hive/thrift.h"
#include "base/error.h"
#include "connectors/hive/type.h"
#include "tests/fuzz/fuzz.h"

static enum status take(void *context, void *data, size_t size, struct error *err)
{
    struct span *rest = context;
    if (size > rest->size)
        return error_transient(err, CH_NETWORK_ERROR, "The answer ends");
    memcpy(data, rest->data, size);
    *rest = span_after(*rest, size);
    return ST_OK;
}

static void visit(struct arena *arena, const struct thrift_value *value)
{
    const struct type *type = hive_type_parse(arena, value->text);
    if (type)
        type_print(arena, type);
    EACH (item, *value)
        visit(arena, item);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena *arena = arena_new();
    struct span rest = {(const char *)data, size};
    struct thrift_reply reply;
    struct error err;
    if (thrift_read_reply(arena, take, &rest, &reply, &err) == ST_OK)
        visit(arena, &reply.body);
    arena_free(arena);
    return 0;
}
