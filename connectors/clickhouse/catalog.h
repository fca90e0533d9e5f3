/* connectors/clickhouse/catalog.h: what the server knows of tables, queries and grants. Reads only
 * the system tables that need no grant. */
#ifndef CONNECTORS_CLICKHOUSE_CATALOG_H
#define CONNECTORS_CLICKHOUSE_CATALOG_H
#include "connectors/clickhouse/client.h"
#include "rewriter/tables/table.h"

/* A table that is missing, or that the user may not see, has exists == false. */
MUST_CHECK enum status catalog_table(struct clickhouse *ch, struct arena *arena,
                                     struct table_name name, struct table *table,
                                     struct error *err);

/* Several tables in one query, without columns and database_replicates. tables has room for one for
 * each name. */
MUST_CHECK enum status catalog_tables(struct clickhouse *ch, struct arena *arena,
                                      struct table_names names, struct table *tables,
                                      struct error *err);
MUST_CHECK enum status catalog_database_replicates(struct clickhouse *ch, struct arena *arena,
                                                   const char *database, bool *replicates,
                                                   struct error *err);

/* The columns of a table expression or of a "(SELECT ...)". */
MUST_CHECK enum status catalog_describe(struct clickhouse *ch, struct arena *arena,
                                        const char *relation, struct options settings,
                                        struct fields *columns, struct error *err);

/* Whether a table has that identity, under any name. */
MUST_CHECK enum status catalog_has_identity(struct clickhouse *ch, struct arena *arena,
                                            const char *identity, bool *exists, struct error *err);

/* Sets rows for a Log table that does not know them. */
MUST_CHECK enum status catalog_count(struct clickhouse *ch, struct arena *arena,
                                     struct table *table, struct error *err);
MUST_CHECK enum status catalog_has_rows(struct clickhouse *ch, struct arena *arena,
                                        struct table_name name, bool *has_rows, struct error *err);

/* The parts that were detached by hand. -1 without the grant SELECT ON system.detached_parts. */
MUST_CHECK enum status catalog_detached_parts(struct clickhouse *ch, struct arena *arena,
                                              struct table_name name, int64_t *count,
                                              struct error *err);

/* Creates the database unless it exists, so that only a missing one needs the grant. */
MUST_CHECK enum status catalog_ensure_database(struct clickhouse *ch, struct arena *arena,
                                               const char *database, const char *cluster,
                                               struct error *err);

/* grant is what follows CHECK GRANT, such as "S3 ON *.*". */
MUST_CHECK enum status catalog_has_grant(struct clickhouse *ch, struct arena *arena,
                                         const char *grant, bool *granted, struct error *err);

/* Some table engines can be left out when the server is built. */
MUST_CHECK enum status catalog_has_engine(struct clickhouse *ch, struct arena *arena,
                                          const char *engine, bool *exists, struct error *err);
#endif
