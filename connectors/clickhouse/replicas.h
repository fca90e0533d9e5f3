/* connectors/clickhouse/replicas.h: reading what was written, where a table has replicas.
 *
 * A load balancer may send each request to another replica. A pinned client reaches one of them
 * only, so it reads its own writes, and can end its own queries. */
#ifndef CONNECTORS_CLICKHOUSE_REPLICAS_H
#define CONNECTORS_CLICKHOUSE_REPLICAS_H
#include "connectors/clickhouse/client.h"
#include "rewriter/tables/table.h"

/* Pins ch, and the clones made of it afterwards, to the replica that answers now. Its ALTERs then
 * wait for that replica at least, and its DDL for none that is down. Does nothing if ch is pinned.
 */
MUST_CHECK enum status replicas_pin(struct clickhouse *ch, struct error *err);
/* Whether work on that table, which may be missing, needs replicas_pin. */
bool table_has_replicas(const struct table *table);

/* Waits until this replica has all the rows that any replica has acknowledged, or is ST_RETRY.
 * *in_step is false if the user lacks the grant SYSTEM SYNC REPLICA. A table that does not
 * replicate is in step, and costs no query. */
MUST_CHECK enum status replicas_catch_up(struct clickhouse *ch, const struct table *table,
                                         bool *in_step, struct error *err);
#endif
