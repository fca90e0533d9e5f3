/* proxy/health.h: a thread that pings each upstream, and resolves its name again. */
#ifndef PROXY_HEALTH_H
#define PROXY_HEALTH_H
#include "base/stop.h"
#include "proxy/proxy.h"

#include <pthread.h>

struct health {
    struct proxy *proxy; /* NULL until it is started. */
    struct arena *addresses;
    struct stop stop;
    pthread_t thread;
};

MUST_CHECK enum status health_start(struct health *health, struct proxy *proxy, struct error *err);
/* After the loops have ended: it frees the addresses that they use. */
void health_stop(struct health *health);
#endif
