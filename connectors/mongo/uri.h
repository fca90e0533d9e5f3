/* connectors/mongo/uri.h: locations, which are MongoDB URIs with a collection in the path. */
#ifndef CONNECTORS_MONGO_URI_H
#define CONNECTORS_MONGO_URI_H
#include "connectors/connector.h"

struct mongo_place {
    const char *uri; /* As drivers take it. It holds the password. */
    const char *database;
    const char *collection; /* NULL for a whole database. */
};

/* source must be resolved. */
struct mongo_place mongo_place_of(struct arena *arena, const struct source *source);

/* The functions of the connector's table. */
MUST_CHECK enum status mongo_check_stored(struct arena *arena, struct options options,
                                          struct error *err);
MUST_CHECK enum status mongo_resolve(struct arena *arena, struct source *source, struct error *err);
const char *mongo_member_location(struct arena *arena, const char *location, const char *name);
#endif
