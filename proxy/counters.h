/* proxy/counters.h: what one loop has counted. Only that loop writes, so counting takes no lock. */
#ifndef PROXY_COUNTERS_H
#define PROXY_COUNTERS_H
#include "base/base.h"

#include <stdatomic.h>

static const double latency_bounds[] = {0.001, 0.004, 0.016, 0.064, 0.25, 1, 4, 16, 64};

enum counter {
    COUNTER_HTTP_FORWARDED,
    COUNTER_HTTP_STATEMENTS,
    COUNTER_NATIVE_FORWARDED,
    COUNTER_NATIVE_STATEMENTS,
    COUNTER_HTTP_ERRORS,
    COUNTER_UPSTREAM_ERRORS,
    COUNTER_LATENCY_MICROSECONDS,
    COUNTER_FIRST_BUCKET, /* One for each of latency_bounds, and one past them. */
    COUNTER_KINDS = COUNTER_FIRST_BUCKET + COUNT_OF(latency_bounds) + 1,
};

struct counters {
    _Atomic uint64_t counts[COUNTER_KINDS];
};

static inline void counter_add(struct counters *counters, size_t which, uint64_t amount)
{
    _Atomic uint64_t *count = &counters->counts[which];
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

static inline void counter(struct counters *counters, enum counter which)
{
    counter_add(counters, which, 1);
}

static inline void count_request(struct counters *counters, bool is_ours, bool failed,
                                 double seconds)
{
    size_t bucket = 0;
    while (bucket < COUNT_OF(latency_bounds) && seconds > latency_bounds[bucket])
        bucket++;
    counter(counters, is_ours ? COUNTER_HTTP_STATEMENTS : COUNTER_HTTP_FORWARDED);
    counter_add(counters, COUNTER_HTTP_ERRORS, failed);
    counter_add(counters, COUNTER_FIRST_BUCKET + bucket, !is_ours);
    counter_add(counters, COUNTER_LATENCY_MICROSECONDS, is_ours ? 0 : (uint64_t)(seconds * 1e6));
}
#endif
