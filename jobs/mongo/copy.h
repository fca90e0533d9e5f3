/* jobs/mongo/copy.h: reading a whole collection, on several threads, in rounds.
 *
 * Between rounds no write is under way, and copy_save() says exactly which documents have been
 * handed over. A view has no order to resume in, and so is read in one round. */
#ifndef JOBS_MONGO_COPY_H
#define JOBS_MONGO_COPY_H
#include "jobs/mongo/sink.h"

#define WHOLE_COPY_SECONDS 1e18 /* For copy_round. */

/* Called on several threads at once. */
typedef enum status copy_write_fn(void *context, struct hand *hand, struct documents documents,
                                  struct error *err);

struct copy {
    struct sink *sink;
    struct collection collection;
    struct read_point point;
    copy_write_fn *write;
    void (*report)(void *context, int64_t documents, int64_t bytes); /* After each write. */
    void *context;
    int64_t chunk_documents; /* 0: as many as suit the sink. */
    size_t document_size;    /* A usual one, or 0 if unknown. Few large ones are worth splitting. */
    /* Allows the faster storage order, which cannot be resumed on another server. */
    bool can_start_over;

    size_t hand_count;
    struct hand **hands;
    bool done;
    bool started_over; /* By copy_begin: what was saved no longer holds. */
    struct copy_state *state;
};

/* How many hands the options ask for. */
size_t copy_parallelism(struct options options);

/* Call it once the fields up to hands are set. saved is NULL for a fresh start. It holds cursors
 * until arena is freed, which must be before the hands are. */
MUST_CHECK enum status copy_begin(struct copy *copy, struct arena *arena, const json_t *saved,
                                  struct error *err);
/* Reads for about that long, and at least one chunk. */
MUST_CHECK enum status copy_round(struct copy *copy, double seconds, struct error *err);
/* The length of the next round: short at first, and then so that pauses cost next to nothing. */
double copy_round_seconds(const struct copy *copy);
json_t *copy_save(const struct copy *copy); /* A new reference. */
#endif
