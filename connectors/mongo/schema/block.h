/* connectors/mongo/schema/block.h: BSON documents straight into a block of ClickHouse's Native
 * format. Copy, sync and verify all convert here. A block is for one thread, and only reads its
 * schema. */
#ifndef CONNECTORS_MONGO_SCHEMA_BLOCK_H
#define CONNECTORS_MONGO_SCHEMA_BLOCK_H
#include "base/buffer.h"
#include "connectors/mongo/schema/schema.h"

/* What converting came across. */
struct findings {
    struct documents unlearnt; /* These ask for a wider schema. If it grows, convert again. */
    bool needs_rest;           /* The same, for has_rest. */
    int64_t kept_in_rest;
    int64_t out_of_range;
};

struct block;

NEVER_NULL struct block *block_new(struct arena *arena);

/* How many rows keep a block of this schema small even if all their fields are absent. */
size_t block_capacity(const struct schema *schema);

/* Appends the schema's columns to native, unless findings ask for a wider schema. Tombstones are
 * documents with only an _id. Once a schema is settled, what it cannot hold goes to _rest. findings
 * are valid until the block's next use. */
MUST_CHECK enum status block_convert(struct block *block, const struct schema *schema, bool settled,
                                     struct documents rows, struct documents tombstones,
                                     struct buffer *native, struct findings *findings,
                                     struct error *err);
#endif
