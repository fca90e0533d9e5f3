/* proxy/tls.h: OpenSSL contexts, which an arena owns. */
#ifndef PROXY_TLS_H
#define PROXY_TLS_H
#include "base/settings.h"
#include "connectors/http.h"

#include <openssl/ssl.h>

/* Leaves *context alone if there is no tls_certificate. */
MUST_CHECK enum status tls_for_listeners(struct arena *arena, const struct settings *settings,
                                         SSL_CTX **context, struct error *err);
MUST_CHECK enum status tls_for_upstream(struct arena *arena, const struct upstream_trust *trust,
                                        SSL_CTX **context, struct error *err);

/* One connection, whose peer must be host: a name or an address. */
SSL *tls_new_client(SSL_CTX *context, const char *host);
#endif
