/* connectors/mongo/block.h: BSON documents straight into a block of ClickHouse's Native format.
 * Copy, sync and verify all convert here. A block is for one thread, and only reads its schema. */
#ifndef CONNECTORS_MONGO_BLOCK_H
#define CONNECTORS_MONGO_BLOCK_H
#include "base/buffer.h"
#include "connectors/mongo/schema.h"

/* The columns that follow the schema's. */
struct bookkeeping {
    const char *collection; /* _collection, where several share a table. */
    bool twins;             /* _twin: numbers neighbours with one _id, from different shards. */
    bool versioned;         /* _version and _deleted. */
    uint64_t version;       /* A tombstone gets one less, and so loses to a row of its block. */
};

/* What converting came across. */
struct findings {
    struct documents lessons; /* These ask for a wider schema. If it grows, convert again. */
    bool needs_rest;          /* The same, for has_rest. */
    bool needs_text_key;      /* With a failure: an _id does not fit KEY_INT64. */
    int64_t kept_in_rest;
    int64_t out_of_range;
};

struct block;

NEVER_NULL struct block *block_new(struct arena *arena);

struct fields block_fields(struct arena *arena, const struct schema *schema,
                           struct bookkeeping bookkeeping);
/* How many rows keep a block of this schema small even if all their fields are absent. */
size_t block_capacity(const struct schema *schema);

/* Tombstones are documents with only an _id. Once a schema is settled, what it cannot hold goes to
 * _rest and is no lesson. native and the lessons are valid until the block's next use. */
MUST_CHECK enum status block_convert(struct block *block, const struct schema *schema, bool settled,
                                     struct bookkeeping bookkeeping, struct documents rows,
                                     struct documents tombstones, struct span *native,
                                     struct findings *findings, struct error *err);

/* A block of one String column, with the keys of the documents that the form has keys for. */
struct span block_of_keys(struct block *block, unsigned form, const char *column,
                          struct documents documents);
#endif
