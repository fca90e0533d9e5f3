#include "proxy/listener.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"

#include <errno.h>
#include <stdlib.h>

#define ACCEPTS_PER_CALL 256

struct arrival {
    struct loop *loop;
    serve_fn *serve;
    int fd;
    union address peer;
};

enum status listener_open(struct listener *listener, const char *address, serve_fn *serve,
                          struct error *err)
{
    struct addresses resolved;
    TRY(address_resolve(address, NULL, &resolved, err));
    const union address *own = &resolved.items[0];
    int fd = socket(own->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    *listener = (struct listener){.fd = fd, .serve = serve};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, &own->any, address_size(own)) != 0 || listen(fd, SOMAXCONN) != 0)
        return error_set(err, CH_NETWORK_ERROR, "Cannot listen on %s: %s", address,
                         strerror(errno));
    socket_tune(fd); /* Accepted sockets inherit it. */
    return ST_OK;
}

static void on_arrival(void *argument)
{
    struct arrival *arrival = argument;
    arrival->serve(arrival->loop, arrival->fd, &arrival->peer);
    free(arrival);
}

void listener_accept(struct listener *listener, struct loop *loops, size_t loop_count)
{
    for (int i = 0; i < ACCEPTS_PER_CALL; i++) {
        struct arrival arrival = {&loops[listener->dealt % loop_count], listener->serve, -1, {{0}}};
        socklen_t size = sizeof arrival.peer;
        arrival.fd = accept4(listener->fd, &arrival.peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (arrival.fd < 0 && (errno == EMFILE || errno == ENFILE)) {
            log_error("accept", "%s", strerror(errno));
            clock_sleep(0.2); /* The socket stays readable, and this thread would spin. */
        }
        if (arrival.fd < 0)
            return;
        listener->dealt++;
        loop_post(arrival.loop, on_arrival,
                  memcpy(memory_alloc(sizeof arrival), &arrival, sizeof arrival));
    }
}
