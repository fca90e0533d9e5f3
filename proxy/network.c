#include "proxy/network.h"

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/url.h"
#include "proxy/affinity.h"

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
    /* A copy, since a connection may still be reading the old ones. */
    if (kept != found.count || kept != known->count)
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
                         "upstream_http takes http://HOST:PORT or https://HOST:PORT, and "
                         "upstream_native HOST:PORT or tls://HOST:PORT, with no login or path");
    struct host_port parsed;
    host_port_parse(parts.host, &parsed); /* address_resolve reports a bad one. */
    struct addresses *addresses = ARENA_NEW(arena, struct addresses);
    endpoint->name = parts.host;
    endpoint->host = arena_copy(arena, parsed.host.data, parsed.host.size);
    endpoint->default_port = string_equal(parts.scheme, "http")    ? "80"
                             : string_equal(parts.scheme, "https") ? "443"
                                                                   : NULL;
    endpoint->addresses = addresses;
    /* A name that does not resolve yet is an upstream that is down. */
    if (address_resolve(endpoint->name, endpoint->default_port, addresses, err) == ST_FAILED)
        return ST_FAILED;
    return string_in(parts.scheme, "https tls")
               ? tls_for_upstream(arena, &network->trust, &endpoint->tls, err)
               : ST_OK;
}

static struct strings split_list(struct arena *arena, const char *list)
{
    return list ? string_split(arena, string_replace(arena, list, " ", ""), ',')
                : (struct strings){0};
}

static struct upstream *find_upstream(const struct network *network, const char *url)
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
    TRY(tls_for_listeners(arena, settings, &network->listener_tls, err));
    network->upstreams.items = ARENA_ARRAY(arena, struct upstream, network->urls.count);
    for (size_t i = 0; i < network->urls.count; i++, network->upstreams.count++) {
        struct upstream *upstream = &network->upstreams.items[i];
        upstream->url = network->urls.items[i];
        const struct upstream *known = previous ? find_upstream(previous, upstream->url) : NULL;
        upstream->healthy = !known || atomic_load(&known->healthy);
        TRY(open_endpoint(arena, network, upstream->url, "http https", &upstream->http, err));
        if (!natives.count)
            continue;
        const char *native = natives.items[i];
        native = strstr(native, "://") ? native : arena_printf(arena, "tcp://%s", native);
        TRY(open_endpoint(arena, network, native, "tcp tls", &upstream->native, err));
    }
    struct upstream *kept =
        previous ? find_upstream(network, atomic_load(&previous->current)->url) : NULL;
    network->current = kept ? kept : network->upstreams.items;
    network->sessions = previous ? previous->sessions : NULL;
    if (!network->sessions && network->urls.count > 1)
        network->sessions = affinity_new(arena);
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
    if (atomic_exchange(&failed->healthy, false))
        log_warning("upstream", "%s is down: a request could not connect", failed->http.name);
    struct upstream *current = network_current(network);
    return current != failed && atomic_load(&current->healthy) ? current : NULL;
}

struct upstream *network_for_session(struct network *network, struct span session_id,
                                     double timeout_seconds)
{
    struct upstream *upstream =
        find_upstream(network, affinity_find(network->sessions, session_id));
    if (!upstream)
        upstream = network_current(network);
    else if (!atomic_load(&upstream->healthy))
        return upstream; /* Tries that fail must not keep the session alive. */
    affinity_keep(network->sessions, session_id, upstream->url, timeout_seconds);
    return upstream;
}
