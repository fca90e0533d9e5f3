/* proxy/tallies.h: what one loop has counted. Only that loop writes, so counting takes no lock. */
#ifndef PROXY_TALLIES_H
#define PROXY_TALLIES_H
#include "base/base.h"

#include <stdatomic.h>

static const double latency_bounds[] = {0.001, 0.004, 0.016, 0.064, 0.25, 1, 4, 16, 64};

enum tally {
    TALLY_HTTP_FORWARDED,
    TALLY_HTTP_STATEMENTS,
    TALLY_NATIVE_FORWARDED,
    TALLY_NATIVE_STATEMENTS,
    TALLY_HTTP_ERRORS,
    TALLY_UPSTREAM_ERRORS,
    TALLY_LATENCY_MICROSECONDS,
    TALLY_FIRST_BUCKET, /* One for each of latency_bounds, and one past them. */
    TALLY_KINDS = TALLY_FIRST_BUCKET + COUNT_OF(latency_bounds) + 1,
};

struct tallies {
    _Atomic uint64_t counts[TALLY_KINDS];
};

static inline void tally_add(struct tallies *tallies, size_t which, uint64_t amount)
{
    _Atomic uint64_t *count = &tallies->counts[which];
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

static inline void tally(struct tallies *tallies, enum tally which)
{
    tally_add(tallies, which, 1);
}

static inline void tally_request(struct tallies *tallies, bool is_ours, bool failed, double seconds)
{
    size_t bucket = 0;
    while (bucket < COUNT_OF(latency_bounds) && seconds > latency_bounds[bucket])
        bucket++;
    tally(tallies, is_ours ? TALLY_HTTP_STATEMENTS : TALLY_HTTP_FORWARDED);
    tally_add(tallies, TALLY_HTTP_ERRORS, failed);
    tally_add(tallies, TALLY_FIRST_BUCKET + bucket, !is_ours);
    tally_add(tallies, TALLY_LATENCY_MICROSECONDS, is_ours ? 0 : (uint64_t)(seconds * 1e6));
}
#endif
