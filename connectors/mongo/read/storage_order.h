/* connectors/mongo/read/storage_order.h: reading a collection in ranges of the server's record
 * numbers.
 *
 * That costs the server a third of a walk along the _id index, and far less if ids are random or
 * the data is on disk. But the numbers hold on one server only, and only recent servers can start
 * a scan at one, so ranges of _id remain the way that always works. */
#ifndef CONNECTORS_MONGO_READ_STORAGE_ORDER_H
#define CONNECTORS_MONGO_READ_STORAGE_ORDER_H
#include "connectors/mongo/read/collection.h"

struct storage_order {
    /* The same for as long as the numbers mean the same. NULL if they cannot be used. */
    const char *identity;
    const char *host;
    struct element uuid;    /* The collection's. */
    struct element sync_id; /* Of the server's copy of the data; absent on a standalone one. */
    int64_t first;
    int64_t last; /* Documents inserted later are left out, so that no _id can come twice. */
};

MUST_CHECK enum status storage_order_of(struct mongo *mongo, struct arena *arena,
                                        const struct collection *collection,
                                        struct read_point point, struct storage_order *order,
                                        struct error *err);

/* Each bound is a document {$recordId: n}. from is not included, and to is. */
struct ranges storage_order_split(struct arena *arena, const struct storage_order *order,
                                  size_t count);

/* Borrows order. It fails with ST_RETRY once the numbers no longer hold. */
NEVER_NULL struct scan *scan_records(struct mongo *mongo, struct arena *arena,
                                     const char *collection, const struct storage_order *order,
                                     struct range range, struct read_point point);

/* The rest is for scan.c and storage_order.c. */
NEVER_NULL struct scan *scan_new(struct mongo *mongo, struct arena *arena, const char *collection,
                                 struct read_point point, bool ordered);
MUST_CHECK enum status scan_read_records(struct scan *scan, size_t count,
                                         struct documents *documents, struct error *err);
struct span record_bound(struct arena *arena, int64_t record);
#endif
