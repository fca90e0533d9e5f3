#include "proxy/proxy.h"

#include "base/error.h"

#include <stdatomic.h>

#define UNCOUNTED_SIZE (64 * KIB)

bool proxy_count_pending(struct proxy *proxy, size_t *counted, size_t size)
{
    size_t before = *counted;
    *counted = size > UNCOUNTED_SIZE ? size : 0;
    if (*counted == before)
        return true;
    size_t total = atomic_fetch_add(&proxy->pending_bytes, *counted - before) + *counted - before;
    if (*counted < before || total <= (size_t)proxy->settings->max_pending_megabytes * MIB)
        return true;
    atomic_fetch_sub(&proxy->pending_bytes, *counted);
    *counted = 0;
    return false;
}

void proxy_refuse_pending(const struct proxy *proxy, struct error *err)
{
    error_fill(err, CH_TOO_MANY_SIMULTANEOUS_QUERIES,
               "chgate holds max_pending_megabytes = %lld of unfinished requests already",
               (long long)proxy->settings->max_pending_megabytes);
}

enum status proxy_admit_passwordless(const struct proxy *proxy, bool is_remote, struct error *err)
{
    if (!is_remote || proxy->settings->allow_remote_passwordless)
        return ST_OK;
    return error_set(
        err, CH_AUTHENTICATION_FAILED,
        "A login from another host needs a password, because ClickHouse sees only chgate's "
        "address. The operator can lift this with allow_remote_passwordless");
}
