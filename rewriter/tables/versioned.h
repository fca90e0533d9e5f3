/* rewriter/tables/versioned.h: the SQL of a table that is kept in step with a source by inserts
 * alone.
 *
 * Each change is a new row with a higher _version, and a delete is a row with _deleted = 1. They
 * go to t_versions, a ReplacingMergeTree, and t is a view of the newest ones. Rows have even
 * versions, so that a tombstone can lose to one version and beat all before it. */
#ifndef REWRITER_TABLES_VERSIONED_H
#define REWRITER_TABLES_VERSIONED_H
#include "rewriter/tables/table.h"

#define VERSIONS_SUFFIX "_versions"

enum synced_engine {
    SYNCED_UNFIT,
    SYNCED_VERSIONS, /* ReplacingMergeTree */
    SYNCED_APPENDS,  /* MergeTree, for a source that only grows. */
};

/* text is an ENGINE clause's value, or NULL for the default. */
enum synced_engine synced_engine_of(const char *text);

/* The statement's clauses, completed so that versions of one key replace each other. */
struct table_clauses synced_clauses(struct arena *arena, struct table_clauses clauses,
                                    struct strings key);

/* Fails if COLUMNS or WHERE makes several rows of one, which would replace each other. */
MUST_CHECK enum status synced_require_single_rows(struct arena *arena,
                                                  const struct table_clauses *clauses,
                                                  struct error *err);

/* Why an existing table cannot hold versions by that key, or NULL if it can. */
const char *synced_objection(struct arena *arena, const struct table *table, struct strings key);

/* The columns, other than the key's, that decide where a row is stored. A tombstone must have
 * their values, and a new version with other values does not replace the old one. */
struct strings synced_placement(struct arena *arena, struct columns columns, const char *order_by,
                                const char *partition_by, struct strings key);

/* The table's TTL clause, or NULL. */
const char *table_ttl(struct arena *arena, const struct table *table);
/* The second since 1970 at which a TTL clause deletes a row. NULL if it deletes none. */
const char *ttl_expiry_sql(struct arena *arena, const char *ttl);

const char *synced_view_sql(struct arena *arena, struct table_name view, struct table_name versions,
                            const struct table_clauses *clauses, struct strings columns,
                            const char *comment);

/* An INSERT of a tombstone for each standing row that meets the condition, in that row's place. */
const char *synced_tombstones_sql(struct arena *arena, const struct table *table,
                                  const char *condition, uint64_t version);

/* True for the rows that are deleted, or expired at the second that `now` gives. */
const char *synced_dead_sql(struct arena *arena, const char *ttl, const char *now);
#endif
