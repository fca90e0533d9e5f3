/* proxy/proxy.h: what all loops share. */
#ifndef PROXY_PROXY_H
#define PROXY_PROXY_H
#include "base/settings.h"

struct proxy {
    const struct settings *settings;
    struct gateway *gateway;
    bool embedded;
    struct network *_Atomic network; /* SIGHUP puts a new one here; the old ones stay valid. */
    struct loop *loops;
    size_t loop_count;
    _Atomic int64_t connections;
};

/* The server would take such a client for the gateway's own host, which it may trust. */
MUST_CHECK enum status proxy_admit_passwordless(const struct proxy *proxy, bool is_remote,
                                                struct error *err);
#endif
