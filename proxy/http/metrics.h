/* proxy/http/metrics.h: the loops' counters and the upstreams' state, for Prometheus. Any thread.
 */
#ifndef PROXY_HTTP_METRICS_H
#define PROXY_HTTP_METRICS_H
#include "base/text.h"
#include "proxy/proxy.h"

void metrics_write_traffic(struct proxy *proxy, struct text *out);
#endif
