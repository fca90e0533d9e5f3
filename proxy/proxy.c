#include "proxy/proxy.h"

#include "base/error.h"

enum status proxy_admit_passwordless(const struct proxy *proxy, bool is_remote, struct error *err)
{
    if (!is_remote || proxy->settings->allow_remote_passwordless)
        return ST_OK;
    return error_set(
        err, CH_AUTHENTICATION_FAILED,
        "A login from another host needs a password, because ClickHouse sees only chgate's "
        "address. The operator can lift this with allow_remote_passwordless");
}
