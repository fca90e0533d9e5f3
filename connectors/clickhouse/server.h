/* connectors/clickhouse/server.h: what the server at an address has and can do. It is learnt once
 * for the whole process, and again when the version there changes. Thread-safe. */
#ifndef CONNECTORS_CLICKHOUSE_SERVER_H
#define CONNECTORS_CLICKHOUSE_SERVER_H
#include "connectors/clickhouse/connection.h"
#include "rewriter/sql/features.h"

/* Records a version that another query has returned, which saves asking for it. Fails if chgate
 * does not support a version so old. */
MUST_CHECK enum status server_seen(const char *url, const char *version, struct error *err);

/* Sets ch->known, with no query while the version was seen a moment ago. clickhouse_run calls it.
 * ST_RETRY if the version has changed under this client, whose plans then no longer hold. */
MUST_CHECK enum status server_learn(struct clickhouse *ch, struct error *err);

/* These need a client that has learnt its server. */
struct features server_features(const struct clickhouse *ch);
bool server_has(const struct clickhouse *ch, enum feature feature);
/* The settings without those that may be left out, if the server lacks or forbids them. */
struct options server_fit(struct arena *arena, const struct clickhouse *ch,
                          struct options settings);

/* After the server has refused a query's settings: looks at the user's constraints. True if the
 * query is worth sending again, since server_fit now leaves out more. */
bool server_learn_constraints(struct clickhouse *ch, struct options refused);
#endif
