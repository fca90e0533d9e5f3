/* proxy/affinity.h: which server has each HTTP session. Safe from any thread. Its size is fixed:
 * in a crowd, the session closest to its end is forgotten. */
#ifndef PROXY_AFFINITY_H
#define PROXY_AFFINITY_H
#include "base/arena.h"

NEVER_NULL struct affinity *affinity_new(struct arena *arena);
/* The server's URL, or NULL for a session that is new or has expired. */
const char *affinity_find(struct affinity *affinity, struct span session_id);
/* Borrows url for good. A timeout of 0 is the server's default. */
void affinity_keep(struct affinity *affinity, struct span session_id, const char *url,
                   double timeout_seconds);
#endif
