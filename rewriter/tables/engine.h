/* rewriter/tables/engine.h: what a table engine is. The only place that knows engines' names. */
#ifndef REWRITER_TABLES_ENGINE_H
#define REWRITER_TABLES_ENGINE_H
#include "base/arena.h"

enum engine_kind {
    ENGINE_OTHER,      /* Its rows are elsewhere, or cannot be counted: S3, Kafka, Buffer. */
    ENGINE_MERGE_TREE, /* The whole family. */
    ENGINE_SIMPLE,     /* Memory and the Log family: rows of its own, and no partitions. */
    ENGINE_DISTRIBUTED,
    ENGINE_NULL,
    ENGINE_VIEW,    /* An ordinary view. */
    ENGINE_DERIVED, /* Any other view, or a dictionary. */
};

enum replication { REPLICATION_NONE, REPLICATION_KEEPER, REPLICATION_SHARED };

struct engine {
    enum engine_kind kind;
    enum replication replication; /* Replicated* or Shared*. */
    struct span name;             /* As written, without arguments. */
    struct span family;           /* The same without Replicated or Shared. */
    bool merges_rows;             /* Merges combine the rows that have one sort key. */
    bool replaces_rows;           /* Such a merge keeps one of the rows. */
    bool cancels_rows;            /* Such a merge may leave no row. */
    bool holds_rows;              /* A SELECT gives what was inserted. */
};

/* text is a name, with or without what follows it, or starts with "ENGINE = ". It is borrowed.
 * NULL is ENGINE_OTHER. */
struct engine engine_of(const char *text);

/* text with its MergeTree engine made a Replicated one, unless it replicates already. */
const char *engine_replicated(struct arena *arena, const char *text);

/* Whether a database of that engine creates each table on all its replicas. */
bool database_engine_replicates(const char *name);
#endif
