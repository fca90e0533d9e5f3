/* connectors/mongo/changes.h: MongoDB behind connectors/changes.h. A row is a BSON document, and a
 * position is a BSON timestamp as a number. */
#ifndef CONNECTORS_MONGO_CHANGES_H
#define CONNECTORS_MONGO_CHANGES_H
#include "connectors/changes.h"

extern const struct change_source_ops mongo_changes;
#endif
