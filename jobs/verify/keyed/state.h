/* jobs/verify/keyed/state.h: what the steps of one comparison share. */
#ifndef JOBS_VERIFY_KEYED_STATE_H
#define JOBS_VERIFY_KEYED_STATE_H
#include "jobs/runtime/job.h"
#include "jobs/sync/rows/writer.h"

enum difference { DIFFERENCE_MISSING, DIFFERENCE_EXTRA, DIFFERENCE_DIFFERENT, DIFFERENCE_KINDS };

struct finding {
    const char *key_hex; /* Of comparison.key_sql. */
    enum difference kind;
    int64_t rows;
    bool was_read; /* The source had it. */
};

struct finding_page {
    struct finding *items;
    size_t count;
    const char *member;
};

struct comparison {
    struct job *job;
    struct arena *arena;
    struct worker *workers[MAX_WORKERS];
    size_t worker_count;

    struct job origin; /* The import or sync that filled the table, as last saved. */
    bool is_live;      /* It is a sync, and runs. */
    struct table_clauses clauses;
    struct strings members;
    struct bookkeeping columns;
    const json_t *saved_writer;
    struct table table;
    struct table local; /* The same, or behind a Distributed table this server's. */
    const char *ttl;
    struct row_writer *writer;
    struct row_writer *repairing; /* For an import's table, which it may widen. */
    struct strings compared;      /* The columns that the source fills. */
    /* A row's key as text; for several columns, an array of texts. Without a key it is NULL, and a
     * row that differs counts as missing and as extra. */
    const char *key_sql;

    struct finding_page page;
    int64_t listed;
    int64_t checked;
    int64_t differences[DIFFERENCE_KINDS];
    int64_t repaired;
};
#endif
