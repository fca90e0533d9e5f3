/* jobs/target/shards.h: the servers that hold the rows of a Distributed table. */
#ifndef JOBS_TARGET_SHARDS_H
#define JOBS_TARGET_SHARDS_H
#include "connectors/clickhouse/client.h"
#include "rewriter/tables/table.h"

/* A server that an insert into the Distributed table may write to. */
struct shard {
    struct clickhouse *ch;
    struct table table;
    bool is_copy;   /* It gets the same rows as the one before it. */
    bool is_shared; /* Its shard's rows are spread over servers that do not replicate them. */
};

struct shards {
    struct shard *items;
    size_t count;
    struct strings urls; /* Of every replica that answers. */
};

/* In the cluster's order. Where the table replicates itself, one replica stands for its shard, and
 * the others may be down. */
MUST_CHECK enum status shards_of(struct clickhouse *ch, struct arena *arena,
                                 const struct table *distributed, struct shards *shards,
                                 struct error *err);

/* A client of the server at that URL. With NULL, it is ch. */
struct clickhouse *client_of_node(struct arena *arena, struct clickhouse *ch, const char *url);
#endif
