#include "proxy/tls.h"

#include "base/error.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>

static void free_context(void *context)
{
    SSL_CTX_free(context);
}

static SSL_CTX *new_context(struct arena *arena, const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    arena_defer(arena, free_context, context);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* Both protocols frame their own messages, so a cut shows without close_notify. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

static enum status tls_error(const char *file, const char *role, struct error *err)
{
    unsigned long code = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return error_set(err, CH_BAD_ARGUMENTS, "Cannot use %s as %s: %s", file, role,
                     reason ? reason : "OpenSSL gives no reason");
}

enum status tls_for_listeners(struct arena *arena, const struct settings *settings,
                              SSL_CTX **context, struct error *err)
{
    const char *chain = settings->tls_certificate;
    const char *key = settings->tls_key ? settings->tls_key : chain;
    if (!chain)
        return key ? error_set(err, CH_BAD_ARGUMENTS, "tls_key needs a tls_certificate") : ST_OK;
    *context = new_context(arena, TLS_server_method());
    if (SSL_CTX_use_certificate_chain_file(*context, chain) != 1)
        return tls_error(chain, "a PEM certificate chain", err);
    if (SSL_CTX_use_PrivateKey_file(*context, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(*context) != 1)
        return tls_error(key, "the PEM key of tls_certificate", err);
    return ST_OK;
}

enum status tls_for_upstream(struct arena *arena, const struct upstream_trust *trust,
                             SSL_CTX **context, struct error *err)
{
    *context = new_context(arena, TLS_client_method());
    SSL_CTX_set_verify(*context, trust->verifies ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    int loaded = trust->ca_file ? SSL_CTX_load_verify_file(*context, trust->ca_file)
                                : SSL_CTX_set_default_verify_paths(*context);
    return loaded == 1 ? ST_OK
                       : tls_error(trust->ca_file ? trust->ca_file : "the system's list",
                                   "certificate authorities", err);
}

SSL *tls_new_client(SSL_CTX *context, const char *host)
{
    SSL *tls = SSL_new(context);
    SSL_set_connect_state(tls);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host) != 1) {
        SSL_set1_host(tls, host);
        SSL_set_tlsext_host_name(tls, host);
    }
    return tls;
}
