/* connectors/clickhouse/watch.h: asks the server about a running query, on other connections.
 * Progress headers cannot serve: proxies hold them back, and refuse more than a few kilobytes. */
#ifndef CONNECTORS_CLICKHOUSE_WATCH_H
#define CONNECTORS_CLICKHOUSE_WATCH_H
#include "connectors/clickhouse/client.h"

struct watch {
    struct arena *arena;
    const struct clickhouse *ch;
    const struct clickhouse_query *query;
    const char *id;
    double began;

    struct clickhouse *side; /* Made at first need. */
    double last_report;
    bool lacks_grant;
};

/* Whether some replica runs the query. Needs no grant. */
bool watch_is_running(struct watch *watch);
/* Calls the query's on_progress from time to time, if the user may read system.processes. */
void watch_report_progress(struct watch *watch);
#endif
