/* jobs/sync/rows/copy.h: reading a whole source table, on several threads, in rounds.
 *
 * Between rounds no write is under way, and copy_save() says exactly which rows are left. A copy
 * that cannot resume is read in one round. */
#ifndef JOBS_SYNC_ROWS_COPY_H
#define JOBS_SYNC_ROWS_COPY_H
#include "jobs/sync/rows/writer.h"

#define WHOLE_COPY_SECONDS 1e18 /* For copy_round. */

struct copy {
    struct row_writer *writer;
    struct copy_plan plan; /* The caller sets table, since, can_start_over and ranges. */
    rows_fn *write;        /* Called on several threads at once. */
    void (*report)(void *context, int64_t rows, int64_t bytes); /* After each write. Optional. */
    void *context;
    int64_t chunk_rows; /* 0: as many as suit the writer. */
    size_t row_size;    /* A usual one, or 0 if unknown. Few large rows are worth splitting. */
    size_t worker_count;
    struct worker **workers;

    bool done;
    struct copy_state *state;
};

/* How many workers the options ask for. */
size_t copy_parallelism(struct options options);

/* Call it once the fields up to workers are set. It holds scans until arena is freed, which must be
 * before the workers are. */
MUST_CHECK enum status copy_begin(struct copy *copy, struct arena *arena, struct error *err);
/* Reads for about that long, and at least one chunk. */
MUST_CHECK enum status copy_round(struct copy *copy, double seconds, struct error *err);
/* The length of the next round: short at first, and then so that pauses cost next to nothing. */
double copy_round_seconds(const struct copy *copy);
json_t *copy_save(const struct copy *copy); /* The ranges that are left. A new reference. */
double copy_progress(const struct copy *copy, int64_t rows);
#endif
