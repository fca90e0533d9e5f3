#include "proxy/health.h"

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "proxy/network.h"

/* Long, since a busy server must not be taken for a dead one; a refusal shows at once anyway. */
#define PING_SECONDS 10

static void check(struct health *health, struct arena *arena, struct upstream *upstream)
{
    endpoint_resolve(health->addresses, &upstream->http);
    endpoint_resolve(health->addresses, &upstream->native);
    const char *slash = string_ends_with(upstream->url, "/") ? "" : "/";
    struct http_request ping = {.method = "GET",
                                .url = arena_printf(arena, "%s%sping", upstream->url, slash),
                                .to_upstream = true,
                                .timeout_seconds = PING_SECONDS,
                                .stop = &health->stop};
    struct http_response response;
    struct error err = {.message = "it does not answer /ping with 200"};
    enum status st = http_send(http_client_new(arena), &ping, &response, &err);
    bool healthy = st == ST_OK && response.status == 200;
    if (st != ST_STOPPED && atomic_exchange(&upstream->healthy, healthy) != healthy)
        log_line(healthy ? "info" : "warning", "upstream", "%s is %s%s", upstream->http.name,
                 healthy ? "up" : "down: ", healthy ? "" : err.message);
}

static void *run(void *argument)
{
    struct health *health = argument;
    struct arena *arena = arena_new();
    struct error stopped;
    while (stop_sleep(&health->stop, (double)health->proxy->settings->health_seconds, &stopped) ==
           ST_OK) {
        struct network *network = atomic_load(&health->proxy->network);
        EACH (upstream, network->upstreams)
            check(health, arena, upstream);
        arena_reset(arena);
    }
    arena_free(arena);
    return NULL;
}

enum status health_start(struct health *health, struct proxy *proxy, struct error *err)
{
    health->proxy = proxy;
    health->addresses = arena_new();
    if (pthread_create(&health->thread, NULL, run, health) == 0)
        return ST_OK;
    health->proxy = NULL;
    return error_set(err, CH_SYSTEM_ERROR, "Cannot start a thread");
}

void health_stop(struct health *health)
{
    stop_request(&health->stop);
    if (health->proxy)
        pthread_join(health->thread, NULL);
    arena_free(health->addresses);
}
