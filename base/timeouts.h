/* base/timeouts.h: the operator's limits on waiting for other systems. Any thread. */
#ifndef BASE_TIMEOUTS_H
#define BASE_TIMEOUTS_H
#include <stdatomic.h>

struct timeouts {
    atomic_long silence_seconds;   /* A request fails after this long with no sign of life. */
    atomic_long keepalive_seconds; /* How often ClickHouse sends a header during a long query. */
};

extern struct timeouts timeouts;
#endif
