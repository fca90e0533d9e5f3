/* proxy/metrics.h: the loops' tallies and the upstreams' state, for Prometheus. Any thread. */
#ifndef PROXY_METRICS_H
#define PROXY_METRICS_H
#include "base/text.h"
#include "proxy/proxy.h"

void metrics_write_traffic(struct proxy *proxy, struct text *out);
#endif
