#include "base/error.h"
#include "connectors/mongo/collection.h"

static enum status list_tables(struct arena *arena, const struct source *source,
                               const struct stop *stop, struct strings *names, struct error *err)
{
    struct mongo *mongo = mongo_new(arena, source, stop);
    if (mongo->place.collection)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "The location names a collection. For INTO DATABASE, end it at %s",
                         mongo->place.database);
    return collection_list(mongo, arena, true, names, err);
}

const struct connector mongo_connector = {.kind = "mongo",
                                          .alias = "mongodb",
                                          .grant = "MONGO",
                                          .check_stored = mongo_check_stored,
                                          .resolve = mongo_resolve,
                                          .list_tables = list_tables,
                                          .member_location = mongo_member_location};
