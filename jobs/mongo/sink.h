/* jobs/mongo/sink.h: the way from documents into one table, for import, sync and verify alike.
 *
 * It holds the schema and the INSERT that follows from it. When a document needs more, the schema
 * grows and is saved, the table is altered to match, and only then is the row written; so a crash
 * at any point is mended by the next sink_open. Only sink_write is safe from several threads. */
#ifndef JOBS_MONGO_SINK_H
#define JOBS_MONGO_SINK_H
#include "jobs/mongo/hand.h"
#include "jobs/mongo/selection.h"
#include "rewriter/tables/projection.h"

#include <pthread.h>

/* A table whose comment starts like this is chgate's to alter. */
#define OWN_COMMENT "chgate keeps the columns of this table in step with MongoDB's "

struct sink;

struct sink_hooks {
    /* Makes sink_save() durable. Optional. */
    enum status (*save)(void *owner, struct sink *sink, struct error *err);
    /* Runs ALTER TABLE with these clauses on sink->table, and on whatever must match it. */
    enum status (*alter)(void *owner, struct hand *hand, const char *clauses, struct error *err);
    /* After sink->table was read again. Optional. */
    enum status (*opened)(void *owner, struct hand *hand, struct error *err);
    void *owner;
};

/* How rows go into the table, as the schema stood. */
struct sink_plan {
    struct fields inputs;
    struct fields outputs;
    struct projection projection;
    bool direct; /* A block goes in as it is. */
    const char *skipped;
    const char *unseen; /* A note on what COLUMNS leaves out though no document has had it. */
};

struct sink {
    struct arena *arena;
    struct table_clauses clauses;
    struct options options;
    struct sink_hooks hooks;
    /* Called with the hooks' owner before the schema grows. Optional. */
    enum status (*before_growth)(void *owner, struct hand *hand, struct error *err);
    struct bookkeeping columns; /* Which bookkeeping columns there are; not their values. */
    bool needs_key;             /* COLUMNS must keep _id, which is stored by that name. */
    bool frozen;                /* The schema must not outgrow the table. */
    struct selection selection;
    struct schema *schema;

    pthread_rwlock_t lock;
    struct arena *plan_arena;
    struct table table;
    struct sink_plan plan;
    uint64_t plans;
    atomic_bool needs_text_key; /* Why a write failed. */
    atomic_bool expects_changes;
    bool computes_otherwise; /* A number that COLUMNS computes with has changed its type. */
};

struct write {
    struct documents rows;
    struct documents tombstones; /* Documents {_id: x}. */
    const char *collection;
    uint64_t version;
    int64_t max_rows; /* 0: all. */
};

/* It is freed with parent. */
NEVER_NULL struct sink *sink_new(struct arena *parent, struct table_clauses clauses,
                                 struct options options, struct sink_hooks hooks);

bool table_is_own(const struct table *table);
const char *sink_comment(struct arena *arena, const char *database, const char *collection);

/* Starts the schema from a sample. With an existing table, the schema is made to suit it. Fields
 * that the statement names and the sample lacks are looked for in the collection. */
MUST_CHECK enum status sink_learn(struct sink *sink, struct hand *hand,
                                  const struct collection *collection, struct documents sample,
                                  unsigned key, const struct table *existing, struct error *err);
/* For sink_learn and sink_load: takes the columns that still wait for their first value out of a
 * table's description, so that their stand-in types are not imposed on the fields. */
MUST_CHECK enum status sink_forget_blanks(struct hand *hand, struct documents sample,
                                          struct table *table, struct error *err);
json_t *sink_save(const struct sink *sink); /* A new reference. */
void sink_load(struct sink *sink, const json_t *saved, const struct table *existing);

/* The columns that come out of the statement, bookkeeping included. They live in scratch. */
MUST_CHECK enum status sink_outputs(struct sink *sink, struct hand *hand, struct fields *outputs,
                                    struct error *err);

/* Points the sink at a table, which is widened if it is chgate's own. */
MUST_CHECK enum status sink_open(struct sink *sink, struct hand *hand, struct table_name name,
                                 struct error *err);
/* For EXPLAIN: the statements that would widen and fill a table, which need not exist. */
MUST_CHECK enum status sink_explain(struct sink *sink, struct hand *hand, const struct table *table,
                                    struct arena *arena, struct strings *statements,
                                    struct error *err);

MUST_CHECK enum status sink_write(struct sink *sink, struct hand *hand, struct write write,
                                  struct error *err);
size_t sink_capacity(struct sink *sink); /* Rows for one insert. */

/* A query for some ids: `key` in the type of the table's _id, and `text` as key_write spells them.
 * It leaves out those that the table cannot hold. */
const char *sink_keys_sql(struct sink *sink, struct arena *arena);
/* Runs sql, in which that query gives the ids of these documents. rows may be NULL. */
MUST_CHECK enum status sink_query_keys(const struct sink *sink, struct hand *hand, const char *sql,
                                       struct documents documents, struct rows *rows,
                                       struct error *err);

/* For sink.c and sink_write.c. */
MUST_CHECK enum status sink_refit(struct sink *sink, struct hand *hand, struct error *err);
const char *sink_insert_sql(const struct sink *sink, struct arena *arena, enum guard guard,
                            int64_t max_rows);
#endif
