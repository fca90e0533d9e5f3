#include "proxy/http/metrics.h"

#include "base/version.h"
#include "proxy/loop.h"
#include "proxy/network.h"

#include <inttypes.h>

static uint64_t total(const struct proxy *proxy, size_t which)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < proxy->loop_count; i++)
        sum += atomic_load(&proxy->loops[i].counters.counts[which]);
    return sum;
}

static void declare(struct text *out, const char *name, const char *type)
{
    text_printf(out, "# TYPE chgate_%s %s\n", name, type);
}

static void write_single(struct text *out, const char *name, const char *type, uint64_t value)
{
    declare(out, name, type);
    text_printf(out, "chgate_%s %" PRIu64 "\n", name, value);
}

static void write_requests(const struct proxy *proxy, struct text *out)
{
    static const char *const labels[] = {
        [COUNTER_HTTP_FORWARDED] = "protocol=\"http\",route=\"forwarded\"",
        [COUNTER_HTTP_STATEMENTS] = "protocol=\"http\",route=\"chgate\"",
        [COUNTER_NATIVE_FORWARDED] = "protocol=\"native\",route=\"forwarded\"",
        [COUNTER_NATIVE_STATEMENTS] = "protocol=\"native\",route=\"chgate\""};
    declare(out, "requests_total", "counter");
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        text_printf(out, "chgate_requests_total{%s} %" PRIu64 "\n", labels[i], total(proxy, i));
}

static void write_latency(const struct proxy *proxy, struct text *out)
{
    uint64_t below = 0;
    declare(out, "forwarded_seconds", "histogram");
    for (size_t i = 0; i <= COUNT_OF(latency_bounds); i++) {
        bool is_last = i == COUNT_OF(latency_bounds);
        const char *bound = is_last ? "+Inf" : arena_printf(out->arena, "%g", latency_bounds[i]);
        below += total(proxy, COUNTER_FIRST_BUCKET + i);
        text_printf(out, "chgate_forwarded_seconds_bucket{le=\"%s\"} %" PRIu64 "\n", bound, below);
    }
    double seconds = (double)total(proxy, COUNTER_LATENCY_MICROSECONDS) / 1e6;
    text_printf(out, "chgate_forwarded_seconds_sum %.6f\n", seconds);
    text_printf(out, "chgate_forwarded_seconds_count %" PRIu64 "\n", below);
}

void metrics_write_traffic(struct proxy *proxy, struct text *out)
{
    declare(out, "build_info", "gauge");
    text_add(out, "chgate_build_info{version=\"" CHGATE_VERSION "\"} 1\n");
    write_requests(proxy, out);
    write_latency(proxy, out);
    write_single(out, "http_errors_total", "counter", total(proxy, COUNTER_HTTP_ERRORS));
    write_single(out, "upstream_errors_total", "counter", total(proxy, COUNTER_UPSTREAM_ERRORS));
    write_single(out, "connections", "gauge", (uint64_t)atomic_load(&proxy->connections));
    struct network *network = atomic_load(&proxy->network);
    declare(out, "upstream_up", "gauge");
    EACH (upstream, network->upstreams)
        text_printf(out, "chgate_upstream_up{upstream=\"%s\"} %d\n", upstream->http.name,
                    atomic_load(&upstream->healthy));
}
