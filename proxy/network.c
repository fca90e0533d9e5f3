#include "proxy/network.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/url.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <pthread.h>

#define SESSION_SLOTS 65536
#define SESSION_PROBES 8
#define DEFAULT_SESSION_SECONDS 60

struct session_table {
    pthread_mutex_t mutex;
    struct session_slot {
        uint64_t hash;
        double expires;
        const char *url;
    } slots[SESSION_SLOTS];
};

static void free_context(void *context)
{
    SSL_CTX_free(context);
}

static SSL_CTX *new_context(struct arena *arena, const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    arena_defer(arena, free_context, context);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* HTTP and the native protocol frame their own messages, so a cut shows without close_notify.
     */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

static enum status tls_error(const char *file, struct error *err)
{
    char reason[256];
    ERR_error_string_n(ERR_get_error(), reason, sizeof reason);
    ERR_clear_error();
    return error_set(err, CH_BAD_ARGUMENTS, "Cannot use %s: %s", file, reason);
}

static enum status open_listener_tls(struct arena *arena, const struct settings *settings,
                                     SSL_CTX **context, struct error *err)
{
    const char *chain = settings->tls_certificate,
               *key = settings->tls_key ? settings->tls_key : chain;
    if (!chain)
        return key ? error_set(err, CH_BAD_ARGUMENTS, "tls_key needs a tls_certificate") : ST_OK;
    *context = new_context(arena, TLS_server_method());
    if (SSL_CTX_use_certificate_chain_file(*context, chain) != 1)
        return tls_error(chain, err);
    if (SSL_CTX_use_PrivateKey_file(*context, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(*context) != 1)
        return tls_error(key, err);
    return ST_OK;
}

static enum status open_upstream_tls(struct arena *arena, const struct upstream_trust *trust,
                                     SSL_CTX **context, struct error *err)
{
    *context = new_context(arena, TLS_client_method());
    SSL_CTX_set_verify(*context, trust->verifies ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    int loaded = trust->ca_file ? SSL_CTX_load_verify_file(*context, trust->ca_file)
                                : SSL_CTX_set_default_verify_paths(*context);
    return loaded == 1
               ? ST_OK
               : tls_error(trust->ca_file ? trust->ca_file : "the system's certificates", err);
}

SSL *endpoint_new_tls(const struct endpoint *endpoint)
{
    SSL *tls = SSL_new(endpoint->tls);
    SSL_set_connect_state(tls);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), endpoint->host) != 1) {
        SSL_set1_host(tls, endpoint->host);
        SSL_set_tlsext_host_name(tls, endpoint->host);
    }
    return tls;
}

void endpoint_resolve(struct arena *arena, struct endpoint *endpoint)
{
    struct addresses found = {0};
    struct error err;
    if (!endpoint->name ||
        address_resolve(endpoint->name, endpoint->default_port, &found, &err) != ST_OK)
        return;
    const struct addresses *known = atomic_load(&endpoint->addresses);
    size_t kept = 0;
    for (size_t i = 0; i < known->count; i++)
        kept += memmem(found.items, sizeof found.items, &known->items[i], sizeof known->items[i]) !=
                NULL;
    if (kept != found.count ||
        kept != known->count) /* A connection may still be reading the old ones. */
        atomic_store(&endpoint->addresses,
                     memcpy(arena_alloc(arena, sizeof found), &found, sizeof found));
}

static enum status open_endpoint(struct arena *arena, struct network *network, const char *url,
                                 const char *schemes, struct endpoint *endpoint, struct error *err)
{
    struct url_parts parts;
    if (!url_split(arena, url, &parts) || !string_in(parts.scheme, schemes) || parts.userinfo ||
        strlen(parts.path) > 1)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "An upstream must look like http://HOST:PORT or https://HOST:PORT, and a "
                         "native one like "
                         "HOST:PORT or tls://HOST:PORT, with no login or path");
    const char *host = parts.host + (*parts.host == '[');
    struct addresses *addresses = ARENA_NEW(arena, struct addresses);
    endpoint->name = parts.host;
    endpoint->host = arena_copy(arena, host, strcspn(host, host == parts.host ? ":" : "]"));
    endpoint->default_port = string_equal(parts.scheme, "http")    ? "80"
                             : string_equal(parts.scheme, "https") ? "443"
                                                                   : NULL;
    endpoint->addresses = addresses;
    /* A name that does not resolve yet is an upstream that is down. */
    if (address_resolve(endpoint->name, endpoint->default_port, addresses, err) == ST_FAILED)
        return ST_FAILED;
    return string_in(parts.scheme, "https tls")
               ? open_upstream_tls(arena, &network->trust, &endpoint->tls, err)
               : ST_OK;
}

static struct strings split_list(struct arena *arena, const char *list)
{
    return list ? string_split(arena, string_replace(arena, list, " ", ""), ',')
                : (struct strings){0};
}

static struct upstream *find_upstream(struct network *network, const char *url)
{
    EACH (upstream, network->upstreams)
        if (string_equal(upstream->url, url))
            return upstream;
    return NULL;
}

enum status network_open(struct arena *arena, const struct settings *settings,
                         const struct network *previous, struct network **out, struct error *err)
{
    struct network *network = *out = ARENA_NEW(arena, struct network);
    struct strings natives = split_list(arena, settings->upstream_native);
    network->urls = split_list(arena, settings->upstream_http);
    network->trust = (struct upstream_trust){settings->upstream_ca, settings->upstream_verify};
    if (natives.count && natives.count != network->urls.count)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "upstream_native must list one address for each of upstream_http");
    TRY(open_listener_tls(arena, settings, &network->listener_tls, err));
    network->upstreams.items = ARENA_ARRAY(arena, struct upstream, network->urls.count);
    for (size_t i = 0; i < network->urls.count; i++, network->upstreams.count++) {
        struct upstream *upstream = &network->upstreams.items[i];
        upstream->url = network->urls.items[i];
        upstream->healthy = true;
        TRY(open_endpoint(arena, network, upstream->url, "http https", &upstream->http, err));
        if (natives.count)
            TRY(open_endpoint(arena, network,
                              arena_printf(arena, "%s%s",
                                           strstr(natives.items[i], "://") ? "" : "tcp://",
                                           natives.items[i]),
                              "tcp tls", &upstream->native, err));
    }
    struct upstream *kept =
        previous ? find_upstream(network, atomic_load(&previous->current)->url) : NULL;
    network->current = kept ? kept : network->upstreams.items;
    network->sessions = previous ? previous->sessions : NULL;
    if (!network->sessions && network->urls.count > 1) {
        network->sessions = ARENA_NEW(arena, struct session_table);
        pthread_mutex_init(&network->sessions->mutex, NULL);
    }
    http_trust_upstreams(&network->trust);
    return ST_OK;
}

struct upstream *network_current(struct network *network)
{
    struct upstream *current = atomic_load(&network->current);
    if (atomic_load(&current->healthy))
        return current;
    EACH (other, network->upstreams) {
        if (!atomic_load(&other->healthy))
            continue;
        if (atomic_compare_exchange_strong(&network->current, &current, other))
            log_warning("failover", "New requests go to %s", other->http.name);
        break;
    }
    return atomic_load(&network->current);
}

struct upstream *network_fail_over(struct network *network, struct upstream *failed)
{
    atomic_store(&failed->healthy, false);
    struct upstream *current = network_current(network);
    return current != failed && atomic_load(&current->healthy) ? current : NULL;
}

static uint64_t hash_of(struct span text)
{
    uint64_t hash = 14695981039346656037ULL; /* FNV-1a */
    for (size_t i = 0; i < text.size; i++)
        hash = (hash ^ (unsigned char)text.data[i]) * 1099511628211ULL;
    return hash;
}

struct upstream *network_for_session(struct network *network, struct span session_id,
                                     double timeout_seconds)
{
    struct session_table *table = network->sessions;
    uint64_t hash = hash_of(session_id);
    double now = clock_steady();
    pthread_mutex_lock(&table->mutex);
    struct session_slot *slot = &table->slots[hash % SESSION_SLOTS];
    for (uint64_t i = 1; i < SESSION_PROBES && slot->hash != hash; i++) {
        struct session_slot *next = &table->slots[(hash + i) % SESSION_SLOTS];
        slot = next->hash == hash || next->expires < slot->expires ? next : slot;
    }
    struct upstream *upstream =
        slot->hash == hash && now < slot->expires ? find_upstream(network, slot->url) : NULL;
    if (!upstream || atomic_load(&upstream->healthy)) {
        upstream = upstream ? upstream : network_current(network);
        *slot = (struct session_slot){
            hash, now + (timeout_seconds > 0 ? timeout_seconds : DEFAULT_SESSION_SECONDS),
            upstream->url};
    }
    pthread_mutex_unlock(&table->mutex);
    return upstream;
}
