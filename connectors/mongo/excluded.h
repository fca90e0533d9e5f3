/* connectors/mongo/excluded.h: MongoDB passes over a path of exclude_fields that matches nothing,
 * and sends the field that was meant. So the documents that it sent are searched for that field. */
#ifndef CONNECTORS_MONGO_EXCLUDED_H
#define CONNECTORS_MONGO_EXCLUDED_H
#include "connectors/mongo/read/collection.h"
#include "connectors/mongo/schema/schema.h"

/* The fields that known has were checked before. It may be NULL. */
MUST_CHECK enum status excluded_check(struct mongo *mongo, struct arena *arena,
                                      const char *collection, struct documents documents,
                                      const struct node *known, struct error *err);
#endif
