/* jobs/target/ledger/ledger.h: the record of each batch, kept on the server beside the table.
 *
 * Rows are only added. A batch is its entries, then a seal, then an outcome. A writer seals with
 * the epoch after the last one that it has read, and reads again: the first seal of an epoch wins.
 * Where the ledger replicates, Keeper also refuses a second seal of an epoch, so a replica that
 * lags cannot take one twice. Epochs go by the table's name, and history by its identity. */
#ifndef JOBS_TARGET_LEDGER_LEDGER_H
#define JOBS_TARGET_LEDGER_LEDGER_H
#include "base/json.h"
#include "connectors/clickhouse/client.h"
#include "jobs/store/store.h"
#include "rewriter/tables/table.h"

/* If a batch has several outcomes, the latest in this list holds. */
enum batch_outcome { BATCH_OPEN, BATCH_ABANDONED, BATCH_TORN, BATCH_PUBLISHED };

struct ledger_batch {
    const char *id;
    const char *table;
    const char *identity; /* Of the table once it has the rows. */
    const char *job;
    int64_t epoch;
    json_t *detail;
    int64_t age_seconds;
    enum batch_outcome outcome;
};

struct ledger {
    struct arena *arena;
    struct clickhouse *ch;
    const char *node;       /* The URL of the shard that has it, or NULL for the upstream. */
    struct table home;      /* The target, or for a Distributed one its first shard. */
    struct table_name name; /* Of the ledger's own table. */
    const char *table;      /* The target's name. */
    const char *identity;   /* The key of the target's history. Empty if the target is missing. */
    bool replicates;

    /* Set by ledger_read. */
    bool exists;
    int64_t last_epoch;
    struct {
        struct ledger_batch *items;
        size_t count;
    } batches; /* Those that won their epoch, in order. */
};

/* Finds where the target's ledger is, or will be. */
MUST_CHECK enum status ledger_locate(struct clickhouse *ch, struct arena *arena,
                                     const struct table *target, struct ledger *ledger,
                                     struct error *err);
/* The key of the target's history when its home table has that identity. */
const char *ledger_identity(const struct ledger *ledger, const char *home_identity);
/* Gives this server its replica of the ledger, if that is a replicated one. */
MUST_CHECK enum status ledger_join(struct ledger *ledger, struct error *err);

/* The batches from that epoch on, and also those of the job after job_epoch. */
MUST_CHECK enum status ledger_read(struct ledger *ledger, int64_t from, const char *job,
                                   int64_t job_epoch, struct error *err);
struct ledger_batch *ledger_find(const struct ledger *ledger, const char *id);
/* Adds the entries of those batches to the store, as the job's. */
MUST_CHECK enum status ledger_fetch(const struct ledger *ledger, struct store *store,
                                    const char *job, const struct ledger_batch *const *batches,
                                    size_t count, struct error *err);

/* Writes the job's entries and the seal. Read again to learn whether it has won. */
MUST_CHECK enum status ledger_seal(struct ledger *ledger, struct store *store,
                                   const struct ledger_batch *batch, struct error *err);
MUST_CHECK enum status ledger_conclude(const struct ledger *ledger, struct ledger_batch *batch,
                                       enum batch_outcome outcome, struct error *err);
/* The error for a ledger that lacks rows which are known to have been written. */
MUST_CHECK enum status ledger_is_incomplete(const struct ledger *ledger, struct error *err);

/* SHA-256, in hex. */
const char *ledger_digest(struct arena *arena, const char *text);
#endif
