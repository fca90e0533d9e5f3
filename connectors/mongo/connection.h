/* connectors/mongo/connection.h: the functions of changes.c's table that rows.c and tables.c hold.
 * connectors/changes.h describes them. */
#ifndef CONNECTORS_MONGO_CONNECTION_H
#define CONNECTORS_MONGO_CONNECTION_H
#include "connectors/mongo/schema/block.h"
#include "connectors/mongo/stream/feed.h"

struct source_connection {
    struct mongo *mongo;
    struct options options;
    struct server_state server; /* As last seen. Its wire_version is 0 before that. */
    struct feed *feed;
    struct block *block;
    struct findings findings; /* Of the last block. */
    struct arena *scratch;    /* Likewise. */
};

struct row_schema {
    struct schema *tree;
};

static inline struct documents documents_of(struct source_rows rows)
{
    return (struct documents){rows.items, rows.count};
}

#define DECLARE(name) __typeof__(*((struct change_source_ops *)0)->name) mongo_##name
DECLARE(list);
DECLARE(list_unsyncable);
DECLARE(describe);
DECLARE(sample);
DECLARE(split);
DECLARE(scan);
DECLARE(fetch);
DECLARE(next);
DECLARE(range_left);

DECLARE(infer);
DECLARE(search_field);
DECLARE(save_schema);
DECLARE(load_schema);
DECLARE(layout);
DECLARE(block_rows);
DECLARE(encode);
DECLARE(widen);
DECLARE(key_bytes);
DECLARE(key_text);
DECLARE(key_parse);
DECLARE(key_describe);
#undef DECLARE
#endif
