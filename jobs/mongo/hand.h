/* jobs/mongo/hand.h: what one thread needs to move documents, and running several at once. */
#ifndef JOBS_MONGO_HAND_H
#define JOBS_MONGO_HAND_H
#include "connectors/mongo/block.h"
#include "connectors/mongo/collection.h"
#include "jobs/job.h"

#define MAX_HANDS 16
#define CHUNK_BYTES (12 * MIB) /* Of BSON, for one insert. */
#define DATA_TABLE "_chgate_data"

struct hand {
    struct arena *arena;   /* Its owner frees it. */
    struct arena *scratch; /* Reset by whoever drives the hand, between pieces of work. */
    struct mongo *mongo;
    struct clickhouse *clickhouse;
    struct block *block;
    struct buffer *store; /* For scan_next. */
    const char *query_id; /* For its inserts, so that a later attempt can end them. May be NULL. */
    json_t *tallies;      /* For the job's notes, not yet handed in. */
};

/* It is freed with parent. */
NEVER_NULL struct hand *hand_new(struct arena *parent, const struct source *source,
                                 const struct clickhouse *clickhouse, const struct stop *stop);

void hand_tally(struct hand *hand, const char *what, int64_t count);
void hand_in_tallies(struct hand *hand, json_t *total); /* Such as a job's notes. */

/* Runs sql, in which DATA_TABLE stands for a Native block with those columns. Unlike input(), that
 * works in any query. rows may be NULL, and live in the scratch arena. */
MUST_CHECK enum status hand_query_data(struct hand *hand, const char *sql, struct fields columns,
                                       struct span native, struct rows *rows, struct error *err);

/* Runs each statement, and never sends one twice. */
MUST_CHECK enum status hand_run_script(struct hand *hand, struct strings script, struct error *err);

/* Calls work for each index below count, at once. The first permanent failure wins. */
typedef enum status share_fn(void *context, size_t index, struct error *err);
MUST_CHECK enum status run_shares(size_t count, share_fn *work, void *context, struct error *err);
#endif
