/* connectors/clickhouse/routing.h: gets a query to the replica that its client is pinned to, if
 * any. Settings go as they are; client.h fits them to the server first. */
#ifndef CONNECTORS_CLICKHOUSE_ROUTING_H
#define CONNECTORS_CLICKHOUSE_ROUTING_H
#include "connectors/clickhouse/connection.h"

MUST_CHECK enum status routing_send(struct clickhouse *ch, struct clickhouse_query *query,
                                    struct options settings, struct error *err);
MUST_CHECK enum status routing_select(struct clickhouse *ch, struct arena *arena, const char *sql,
                                      size_t columns, struct rows *rows, struct error *err);
#endif
