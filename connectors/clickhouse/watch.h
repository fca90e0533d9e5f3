/* connectors/clickhouse/watch.h: sends a query, and asks the server about it on other
 * connections: whether it still runs, which needs no grant, and how far it is, if the user may read
 * system.processes. Progress headers cannot serve: proxies hold them back, and refuse more than a
 * few kilobytes. */
#ifndef CONNECTORS_CLICKHOUSE_WATCH_H
#define CONNECTORS_CLICKHOUSE_WATCH_H
#include "connectors/clickhouse/connection.h"

/* Fills in the sending's id and callbacks. */
MUST_CHECK enum status watch_send(struct clickhouse *ch, struct clickhouse_query *query,
                                  struct sending sending, struct error *err);
#endif
