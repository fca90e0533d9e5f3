/* jobs/mongo/verify.h: one comparison of a table with its collections. Private to jobs/mongo.
 *
 * The documents go through the job's own sink into a Null table like the real one, where a view
 * keeps a digest of each row. The server compares those with digests of the stored rows, so the
 * values are judged as it holds them, and chgate keeps nothing in memory.
 *
 * Under live writes, a key that the sync wrote meanwhile is passed over: it may have changed since
 * it was read. Any other key's document stood still, so a difference there is real. */
#ifndef JOBS_MONGO_VERIFY_H
#define JOBS_MONGO_VERIFY_H
#include "jobs/mongo/sync.h"

enum difference { DIFFERENCE_MISSING, DIFFERENCE_EXTRA, DIFFERENCE_DIFFERENT, DIFFERENCE_KINDS };

struct finding {
    const char *collection;
    const char *key;
    enum difference kind;
    int64_t rows;
    bool was_read; /* The source had it. */
};

struct finding_page {
    struct finding *items;
    size_t count;
    const char *last; /* What the next page follows. */
};

struct comparison {
    struct job *job;
    struct arena *arena;
    struct hand *hands[MAX_HANDS];
    size_t hand_count;

    /* The import or sync that filled the table, as last saved. */
    struct job filler;
    bool is_live; /* It is a sync, and runs. */
    struct table_clauses clauses;
    struct strings collections;
    struct bookkeeping columns;
    const json_t *saved_sink;
    struct table table;
    const char *ttl;
    struct sink *sink;
    struct strings compared; /* The columns that documents fill. */
    bool has_key;            /* Without one, a row that differs counts as missing and as extra. */

    struct finding_page page;
    int64_t listed;
    int64_t checked;
    int64_t differences[DIFFERENCE_KINDS];
    int64_t repaired;
};

/* Sets filler and is_live, if the job's owner may have that table verified. */
MUST_CHECK enum status comparison_open_filler(struct comparison *comparison, struct error *err);
/* Needs job and arena, and fills in the rest. */
MUST_CHECK enum status comparison_run(struct comparison *comparison, struct error *err);

/* verify_compare.c. The steps, in their order. */
MUST_CHECK enum status comparison_digest_source(struct comparison *comparison, struct error *err);
MUST_CHECK enum status comparison_find(struct comparison *comparison, bool *any, struct error *err);
/* Keeps the findings whose keys have no version above `after`, up to `through`. */
MUST_CHECK enum status comparison_confirm(struct comparison *comparison, uint64_t after,
                                          uint64_t through, struct error *err);
/* The findings of one collection that follow `last`, which may be NULL. They live in arena. */
MUST_CHECK enum status comparison_page(struct comparison *comparison, struct arena *arena,
                                       const char *collection, const char *last,
                                       struct finding_page *page, struct error *err);
MUST_CHECK enum status comparison_drop_tables(const struct job *job, struct error *err);

/* verify_repair.c */
/* For a table without versions: leaves out the extra rows that are of documents inserted since. */
MUST_CHECK enum status comparison_excuse_new_rows(struct comparison *comparison,
                                                  struct finding_page *page, struct error *err);
MUST_CHECK enum status comparison_repair(struct comparison *comparison, struct finding_page page,
                                         struct error *err);
#endif
